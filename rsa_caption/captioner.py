"""The Python interface: load a model, and caption a group of images."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import torch
from PIL.Image import Image
from torch import Tensor

from rsa_caption.collection.describe import Describer
from rsa_caption.collection.features import encode_all, encode_images
from rsa_caption.collection.lookalikes import Task
from rsa_caption.decoding.decode import check_guide, one_prompt_speaker
from rsa_caption.decoding.guards import encode_prefix
from rsa_caption.decoding.hypotheses import Hypothesis
from rsa_caption.decoding.options import (
    DEFAULT_DISTRACTORS,
    MAX_DISTRACTORS,
    ONE_PROMPT,
    Options,
    check_range,
)
from rsa_caption.devices import choose_device
from rsa_caption.errors import InputError
from rsa_caption.evaluation.listeners import Listener, load_listener
from rsa_caption.images import ImageLike
from rsa_caption.regions import identity
from rsa_caption.speakers.loading import load_model
from rsa_caption.speakers.protocol import Model


@dataclass(frozen=True, kw_only=True)
class Caption:
    """One image's caption; `str()` gives its text.

    Attributes:
        text: The best caption.
        literal: What the same search finds with no listener.
        distractors: Positions in the input of the images it was told from, most similar first.
        distinct: Whether the caption singles the image out, by the model's own judgement.
        hypotheses: The `n_best` captions with their scores, `text` first.
        reason: Why it is not distinct: "copy", "same caption" or "fits a rival".
        probability: The listener's, of this image among it and its rivals.
        rival: The position of the copy, or else of the other image that the caption fits best.
    """

    text: str
    literal: str
    distractors: tuple[int, ...]
    distinct: bool
    hypotheses: tuple[Hypothesis, ...]
    reason: str | None = None
    probability: float = 1.0
    rival: int | None = None

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True, kw_only=True)
class Captioner:
    """A loaded model, as `load` gives it: its speaker, and the options that suit it."""

    speaker: Model
    options: Options
    cache_dir: Path | None = None
    exact: bool = False

    def caption(
        self,
        images: Iterable[ImageLike],
        *,
        targets: Sequence[int] | None = None,
        distractors: int = DEFAULT_DISTRACTORS,
        guide: str | None = None,
        **options: Any,
    ) -> list[Caption]:
        """Caption each image of a group, or those at the positions `targets`, in that order.

        Each is told from the `distractors` most similar others. `options` are fields of
        `Options`, and `guide` names a listener for the reranking methods. With the method
        "issue", the targets share one caption. A path that is listed twice counts as one image.
        """
        settings = self.options_with(**options)
        check_range("distractors", distractors, 0, MAX_DISTRACTORS, whole=True)
        images = _as_list(images)
        targets = range(len(images)) if targets is None else targets
        for target in targets:
            check_range("each of targets", target, 0, len(images) - 1, whole=True)
        first: dict[object, int] = {}
        rows = [
            first.setdefault(identity(i) if isinstance(i, str | os.PathLike) else row, row)
            for row, i in enumerate(images)
        ]
        task = Task(list(first.values()), sorted({rows[target] for target in targets}))
        scorer = guide_scorer(self, guide, images, settings)
        encoder = self.speaker.encoder
        encoded = encode_images(encoder, images, self.cache_dir, fingerprints=True).check()
        describer = Describer(self.speaker, encoded.album(encoder.device), settings, scorer)
        (found,) = describer.describe([task], distractors)
        return [
            Caption(
                text=d.hypotheses[0].text,
                literal=d.literal,
                distractors=d.distractors,
                distinct=d.verdict.reason is None,
                hypotheses=tuple(d.hypotheses),
                **d.verdict._asdict(),
            )
            for d in (found[rows[target]] for target in targets)
        ]

    def encode(self, images: Iterable[ImageLike]) -> Tensor:
        """The features [image, ...] that `decode` takes, on the model's device."""
        return encode_all(self.speaker.encoder, _as_list(images), self.cache_dir)

    def options_with(self, **changes: Any) -> Options:
        """The model's options with some fields changed, checked against what it can do."""
        names = [field.name for field in fields(Options)]
        if unknown := changes.keys() - names:
            raise InputError(f"{min(unknown)} is not an option; they are {', '.join(names)}")
        options = replace(self.options, **changes)
        encode_prefix(self.speaker.vocabulary, options)
        if options.method == ONE_PROMPT:
            one_prompt_speaker(self.speaker, torch.empty(0), [])
        return options


def load(
    model: str | os.PathLike[str] = "char",
    *,
    device: str | torch.device | None = None,
    encoder: str | os.PathLike[str] | None = None,
    cache_dir: str | os.PathLike[str] | None = None,
    exact: bool = False,
    prompt: str | None = None,
    compile: bool = False,
) -> Captioner:
    """Load a model.

    Args:
        model: "char", "word" or the path of a checkpoint; or "smolvlm", or the hub id or folder
            of another image-to-text model.
        device: By default CUDA where there is one, else the CPU.
        encoder: A folder with the encoder's model.safetensors. By default it comes from the hub.
        cache_dir: A folder in which to keep image files' features. By default none are kept.
        exact: Use float32 throughout, and follow every distractor to the end.
        prompt: What a chat model is asked. The default asks for one short sentence.
        compile: Run the search through `torch.compile`. It is meant for long runs on a GPU.
    """
    name = model if isinstance(model, str) else Path(model)
    folder, cache = (Path(path) if path else None for path in (encoder, cache_dir))
    speaker, options = load_model(name, choose_device(device), folder, exact, prompt, compile)
    options = replace(options, drop_below=0) if exact else options
    return Captioner(speaker=speaker, options=options, cache_dir=cache, exact=exact)


@dataclass(frozen=True)
class Guide:
    """A listener with its features of some images: the `Scorer` of the reranking methods."""

    listener: Listener
    features: Tensor

    def __call__(self, groups: Sequence[Sequence[int]], captions: Sequence[str]) -> list[Tensor]:
        return self.listener.score(self.features, groups, captions)


def guide_scorer(
    captioner: Captioner, guide: str | None, images: Sequence[ImageLike], options: Options
) -> Guide | None:
    """The named listener, ready to score captions against rows of `images`."""
    check_guide(options, guide is not None)
    if guide is None:
        return None
    encoder = captioner.speaker.encoder
    folder = getattr(encoder, "folder", None)
    listener = load_listener(guide, encoder.device, folder, captioner.cache_dir, captioner.exact)
    return Guide(listener, listener.encode(images))


def _as_list(images: Iterable[ImageLike]) -> list[ImageLike]:
    one_array = getattr(images, "ndim", 4) != 4
    if one_array or isinstance(images, str | os.PathLike | Image):
        raise InputError("images must be a list: put a single image in brackets")
    if not (listed := list(images)):
        raise InputError("images is empty")
    return listed
