"""The Python interface: `Captioner` holds the models and the settings, and `load` makes one."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch
from PIL.Image import Image
from torch import Tensor

from rsa_caption.decoding.decode import check_guide, check_options
from rsa_caption.devices import choose_device
from rsa_caption.digests import digest_of
from rsa_caption.errors import InputError, check_range, needing_extra
from rsa_caption.features.encode import encode_all
from rsa_caption.features.timm_encoder import TimmEncoder
from rsa_caption.images.pictures import ImageLike
from rsa_caption.images.regions import identity
from rsa_caption.listeners.loading import load_listener
from rsa_caption.listeners.protocol import HasPrecision, Listener
from rsa_caption.listeners.speaker import SpeakerListener
from rsa_caption.options import DEFAULT_DISTRACTORS, MAX_DISTRACTORS, MAX_LENGTH, Options
from rsa_caption.pipeline.caption import Caption, with_photos
from rsa_caption.pipeline.context import GroupIndices
from rsa_caption.pipeline.image_set import ImageSet, read_images
from rsa_caption.pipeline.languages import ENGLISH, Language, language_named
from rsa_caption.pipeline.run import Run
from rsa_caption.pipeline.runner import Stored
from rsa_caption.pipeline.sequence import caption_drafts
from rsa_caption.pipeline.signature import Signature, option_settings
from rsa_caption.presets import (
    CHAT_STAGES,
    CHECKED_STAGES,
    CHECKER,
    DEFAULT_CONCURRENCY,
    DEFAULT_MODEL,
    DEFAULT_TIMEOUT,
    PRESETS,
    Stages,
    preset_name,
)
from rsa_caption.prompts import ONE_SENTENCE
from rsa_caption.speakers.abilities import (
    AnySpeaker,
    asked,
    encoder_of,
    prompt_of,
    settings_of,
    writes_only_english,
)
from rsa_caption.speakers.loading import load_model
from rsa_caption.speakers.whole import WholeSpeaker

ListenerLike = str | os.PathLike[str] | Listener

LENGTH_LIMITS = ("max_length", "max_characters")
LONGER_THAN_ENGLISH = 2  # how many times the tokens that a caption in another language may take


@dataclass(frozen=True, kw_only=True)
class Captioner:
    """A speaker with all of its settings. `load` gives one, or make one for your own speaker.

    Attributes:
        speaker: S0.
        options: The defaults for `caption`.
        cache_dir: A folder in which a loaded model keeps image files' features.
        exact: Whether listeners that are given by name are loaded with their approximations off.
        int8: Whether those listeners read texts in 8-bit integers.
        stages: Which stages `caption` runs by default.
        distractors: How many of its most similar images each target is told from.
        guide: The listener that reranks, if it is not the speaker itself.
        language: Of the captions. The speaker's prompt asks for it already.
        search_only: Give what the search finds, and do not separate twins.
        one_for_each: Give each target its own caption, even if the method can describe a set.
    """

    speaker: AnySpeaker
    options: Options = field(default_factory=Options)
    cache_dir: Path | None = None
    exact: bool = False
    int8: bool = False
    stages: Stages = field(default_factory=Stages)
    distractors: int = DEFAULT_DISTRACTORS
    guide: Listener | None = None
    language: Language = ENGLISH
    search_only: bool = False
    one_for_each: bool = False
    _listeners: dict[str, Listener] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )

    def caption(
        self,
        images: Iterable[ImageLike],
        *,
        targets: Sequence[int] | None = None,
        distractors: int = DEFAULT_DISTRACTORS,
        guide: ListenerLike | None = None,
        **options: Any,
    ) -> list[Caption]:
        """Caption the images of one group. A notebook shows each caption beside its photo.

        Args:
            images: Paths, PIL images or uint8 arrays. A path that is listed twice counts once.
            targets: The positions of the images to caption, in the order wanted. By default, all.
                With the method "issue", they share one caption.
            distractors: How many of its most similar images each target is told from.
            guide: A `Listener`, or the name of one, to rerank with.
            options: Fields of `Options` to change; `cautious`, `tidy`, `checker` and
                `merge_copies`, which set the stages; and `language`, a tag such as "de".
        """
        captioner = self.configured(distractors=distractors, guide=guide, **options)
        images = _as_list(images)
        if targets is None:
            targets = range(len(images))
        for target in targets:
            check_range("each of targets", target, 0, len(images) - 1, whole=True)
        first_listed = _first_listed(images)
        group = GroupIndices(
            images=sorted(set(first_listed)),
            targets=sorted({first_listed[target] for target in targets}),
        )
        (captions,) = captioner.run(self.read(images), [group])
        return with_photos([(n, captions[first_listed[n]]) for n in targets], images)

    def encode(self, images: Iterable[ImageLike]) -> Tensor:
        """The features [image, ...] that `decode` takes, on the model's device.

        For a speaker of whole captions they are the checker's.
        """
        if isinstance(self.speaker, WholeSpeaker):
            return self._listener(self.stages.checker or CHECKER).encode(_as_list(images))
        return encode_all(encoder_of(self.speaker), _as_list(images), self.cache_dir)

    def options_with(self, **changes: Any) -> Options:
        """The model's options with some fields changed, checked against what it can do."""
        names = list(vars(self.options))
        if unknown := changes.keys() - names:
            raise InputError(f"{min(unknown)} is not an option; they are {', '.join(names)}")
        options = replace(self.options, **changes)
        if isinstance(self.speaker, WholeSpeaker):
            self.speaker.check_options(options)
        else:
            check_options(self.speaker, options)
        return options

    def configured(
        self,
        *,
        distractors: int = DEFAULT_DISTRACTORS,
        guide: ListenerLike | None = None,
        language: str | None = None,
        **changes: Any,
    ) -> "Captioner":
        """A copy that is ready to `run`: its settings are checked, and its listeners loaded.

        The arguments are those of `caption`.
        """
        check_range("distractors", distractors, 0, MAX_DISTRACTORS, whole=True)
        wanted = language_named(language)
        speaker = self.speaker
        if not wanted.is_english:
            if writes_only_english(speaker):
                raise InputError(
                    f"this model writes only English, or what it was trained on: for {wanted.name},"
                    " use a chat model that knows it, such as Qwen3-VL or Gemma 3"
                )
            speaker = asked(speaker, wanted.asking(str(prompt_of(speaker))))
            longer = min(LONGER_THAN_ENGLISH * self.options.max_length, MAX_LENGTH)
            changes.setdefault("max_length", longer)
        stage_changes = {name: changes.pop(name) for name in vars(self.stages) if name in changes}
        options = self.options_with(**changes)
        check_guide(options, guide is not None)  # before the guide is loaded

        # The literal method is the fair baseline, so it has only the stages that are asked for.
        stages = replace(Stages() if options.is_literal else self.stages, **stage_changes)
        return replace(
            self,
            speaker=speaker,
            options=options,
            stages=replace(stages, checker=self._checker(stages.checker, wanted)),
            distractors=distractors,
            guide=None if guide is None else self._listener(guide),
            language=wanted,
        )

    def without_stages(self, merge_copies: bool) -> "Captioner":
        """A configured captioner with its stages off. Whole captions still need their checker."""
        checker = self.stages.checker if isinstance(self.speaker, WholeSpeaker) else None
        return replace(self, stages=Stages(checker=checker, merge_copies=merge_copies))

    def read(self, images: Sequence[ImageLike], progress: bool = False) -> ImageSet:
        """All of the images, ready for `run`. An unreadable one is an error."""
        image_set, errors, _ = read_images(self.speaker, images, self.cache_dir, progress)
        if errors:
            raise InputError(errors[min(errors)])
        return image_set

    def run(
        self,
        images: ImageSet,
        groups: Sequence[GroupIndices],
        stored: Stored | None = None,
        progress: bool = False,
    ) -> list[dict[int, Caption]]:
        """For each group, its targets' captions by image. The arguments are those of `Run`."""
        captions: list[dict[int, Caption]] = [{} for _ in groups]
        for draft in caption_drafts(Run(self, images, groups, stored, progress)):
            captions[draft.group] |= draft.captions
        return captions

    @property
    def describes_sets(self) -> bool:
        """Whether a group's targets share one caption."""
        options = self.options
        return options.describes_sets and options.listens_while_searching and not self.one_for_each

    @property
    def listeners(self) -> list[Listener]:
        """The models beside the speaker that shape the captions."""
        return [listener for listener in (self.guide, self.stages.checker) if listener]

    @property
    def signature(self) -> Signature:
        """Everything that decides the captions, including all of `Options` and `Stages`."""
        settings = {
            "model": _name_of(self.speaker),
            "exact": self.exact,
            **settings_of(self.speaker),
            "distractors": self.distractors,
            "guide": self.guide and _name_of(self.guide),
            **option_settings(self.options),
            **vars(self.stages),
            "checker": self.stages.checker and _name_of(self.stages.checker),
            "search_only": self.search_only,
        }
        if not self.language.is_english:
            settings["language"] = self.language.tag
        has_digests = all(digest_of(model) for model in (self.speaker, *self.listeners))
        return Signature(
            settings,
            self.speaker.precision if isinstance(self.speaker, HasPrecision) else "unknown",
            is_complete=has_digests and isinstance(self.options.method, str),
        )

    def _checker(self, wanted: ListenerLike | None, language: Language) -> Listener | None:
        """Load the checker. A speaker of whole captions cannot listen, so it always has one."""
        is_declined = isinstance(wanted, str) and wanted.lower() == "none"
        if isinstance(self.speaker, WholeSpeaker):
            if is_declined:
                self.speaker.refuse("checker none")
            wanted = wanted or self.stages.checker or CHECKER
        checker = self._listener(wanted) if wanted and not is_declined else None
        is_english = isinstance(checker, SpeakerListener) and writes_only_english(checker.speaker)
        if is_english and not language.is_english:
            raise InputError(f"the checker cannot read {language.name}: use one such as {CHECKER}")
        return checker

    def _listener(self, listener: ListenerLike) -> Listener:
        """Load a listener that is given by name, once, and on the speaker's device."""
        if not isinstance(listener, str | os.PathLike):
            return listener
        name = os.fspath(listener)
        if name not in self._listeners:
            speaker = self.speaker
            placed = speaker if isinstance(speaker, WholeSpeaker) else encoder_of(speaker)
            folder = placed.folder if isinstance(placed, TimmEncoder) else None
            self._listeners[name] = load_listener(
                name, placed.device, folder, self.cache_dir, self.exact, self.int8
            )
        return self._listeners[name]


def load(
    model: str | os.PathLike[str] = DEFAULT_MODEL,
    *,
    device: str | torch.device | None = None,
    encoder: str | os.PathLike[str] | None = None,
    cache_dir: str | os.PathLike[str] | None = None,
    exact: bool = False,
    prompt: str | None = None,
    compile: bool = False,
    preset: str | None = None,
    float16: bool = False,
    int8: bool = False,
    server: str | None = None,
    concurrency: int = DEFAULT_CONCURRENCY,
    timeout: float = DEFAULT_TIMEOUT,
    api_key_env: str | None = None,
) -> Captioner:
    """Load a model.

    Args:
        model: "char", "word" or the path of a checkpoint; or "smolvlm", or the hub id or folder
            of another image-to-text model.
        device: By default CUDA where there is one, else the CPU.
        encoder: A folder with the encoder's safetensors file. By default it comes from the hub.
        cache_dir: A folder in which to keep image files' features, and a server's replies. By
            default none are kept.
        exact: Use float32 throughout, and follow every distractor to the end.
        prompt: What a chat model is asked. The default asks for one short sentence.
        compile: Run the search through `torch.compile`. It is meant for long runs on a GPU.
        preset: "alt-text" for captions that people read, or "dataset" for long ones to train on.
            It chooses the model and the prompt, unless you do.
        float16: Load a pretrained model in float16, which halves its memory where there is no
            bfloat16.
        int8: Run SmolVLM and its checker in 8-bit integers. They are then faster and take less
            memory, but the captions are a little less often true.
        server: The URL of an OpenAI-compatible chat endpoint. `model` is then its name there.
        concurrency: Most requests to the server at once.
        timeout: Most seconds that each may take.
        api_key_env: The environment variable that holds the server's key. By default none is
            sent, except that OpenAI's own host gets `OPENAI_API_KEY`.
    """
    chosen = None if preset is None else PRESETS[preset_name(preset)]
    speaker: AnySpeaker
    if server is not None:
        if model is DEFAULT_MODEL or not str(model).strip():
            raise InputError("a server needs a model: give the name that it serves it under")
        if encoder or compile or float16 or int8:
            raise InputError("encoder, compile, float16 and int8 are for a local model")
        with needing_extra("a server"):
            from rsa_caption.speakers.served.endpoint import Endpoint
            from rsa_caption.speakers.served.speaker import ServedSpeaker

        endpoint = Endpoint(server, api_key_env)
        served = ServedSpeaker(str(model), choose_device(device), endpoint, concurrency, timeout)
        speaker, options = served.under(prompt)
    else:
        if (concurrency, timeout, api_key_env) != (DEFAULT_CONCURRENCY, DEFAULT_TIMEOUT, None):
            raise InputError("concurrency, timeout and api_key_env are for a server")
        if chosen and model is DEFAULT_MODEL:
            with needing_extra(f"the preset {preset}"):
                import transformers  # noqa: F401
            model = chosen.model
        name = model if isinstance(model, str) else Path(model)
        encoder_folder = Path(encoder) if encoder else None
        speaker, options = load_model(
            name, choose_device(device), encoder_folder, exact, prompt, compile, float16, int8
        )
    is_whole, is_chat = isinstance(speaker, WholeSpeaker), prompt_of(speaker) is not None
    stages = CHAT_STAGES if is_chat else Stages()
    if is_whole or chosen:
        stages = CHECKED_STAGES
    if chosen:
        if is_chat and prompt is None:
            speaker = asked(speaker, chosen.prompt)
            options = replace(options, one_sentence=chosen.prompt == ONE_SENTENCE)
        changes = dict(chosen.options)
        if is_whole:  # the preset's other options steer a search, which it lacks
            changes = {name: changes[name] for name in changes if name in LENGTH_LIMITS}
        options = replace(options, **changes)
    elif prompt is not None:  # which may ask for the very text that `tidy` would cut
        stages = replace(stages, tidy=False)
    if exact:
        options = replace(options, drop_below=0)
    cache = Path(cache_dir) if cache_dir else None
    return Captioner(
        speaker=speaker, options=options, cache_dir=cache, exact=exact, int8=int8, stages=stages
    )


def _name_of(model: object) -> str:
    return digest_of(model) or type(model).__name__


def _first_listed(images: Sequence[ImageLike]) -> list[int]:
    """For each position, the first one that names the same file."""
    first: dict[str | int, int] = {}
    positions = []
    for position, image in enumerate(images):
        key = identity(image) if isinstance(image, str | os.PathLike) else position
        positions.append(first.setdefault(key, position))
    return positions


def _as_list(images: Iterable[ImageLike]) -> list[ImageLike]:
    is_one_array = getattr(images, "ndim", 4) != 4  # a batch of pictures has four axes
    if is_one_array or isinstance(images, str | os.PathLike | Image):
        raise InputError("images must be a list: put a single image in brackets")
    if not (listed := list(images)):
        raise InputError("images is empty")
    return listed
