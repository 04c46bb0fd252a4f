"""One run of the pipeline: its images, its cache, and the ways in which stages use the models."""

import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from torch import Tensor

from rsa_caption.decoding.decode import Guide
from rsa_caption.decoding.likelihood import log_likelihoods
from rsa_caption.decoding.trials import rows_at_once
from rsa_caption.digests import digest_of
from rsa_caption.features.neighbours import nearest
from rsa_caption.listeners.protocol import Listener, listener_signature
from rsa_caption.listeners.speaker import SpeakerListener
from rsa_caption.pipeline.cache import Cache, Stored, key_of
from rsa_caption.pipeline.context import NO_CONTEXT, Context
from rsa_caption.pipeline.draft import Draft
from rsa_caption.pipeline.image_set import ImageSet
from rsa_caption.pipeline.plan import GroupIndices
from rsa_caption.pipeline.runner import Job, Result, Runner, Task
from rsa_caption.pipeline.scales import LIKELIHOODS, SIMILARITIES
from rsa_caption.pipeline.wording import words_of
from rsa_caption.speakers.abilities import (
    AnySpeaker,
    asked,
    by_tokens,
    embeddings_of,
    settings_of,
)
from rsa_caption.speakers.protocol import Loaded, Speaker
from rsa_caption.speakers.whole import WholeSpeaker

if TYPE_CHECKING:
    from rsa_caption.pipeline.captioner import Captioner

MOST_TWINS = 3  # that a photo is told from, of all the photos that share its caption
ROWS_FOR_TEN_TRIALS = 500  # at a usual beam and group size, so a chunk is about one batch


class Run:
    """What every stage is given.

    Args:
        captioner: The models and settings, from `Captioner.configured`.
        images: All the images that the groups name.
        groups: Which images to tell apart, and which of them to caption.
        stored: Where costly work is kept for later runs.
        progress: Whether to show progress.
        ask_again: Whether to replace the answers that a speaker of whole captions gave before.
    """

    def __init__(
        self,
        captioner: "Captioner",
        images: ImageSet,
        groups: Sequence[GroupIndices],
        stored: Stored | None = None,
        progress: bool = False,
        ask_again: bool = False,
    ) -> None:
        self.captioner = captioner
        self.speaker = speaker = captioner.speaker
        self.options = captioner.options
        self.stages = captioner.stages
        self.language = captioner.language
        self.images = images
        self.groups = groups
        checker = self.stages.checker
        is_a_speaker = checker is None or isinstance(checker, SpeakerListener)
        self.scale = LIKELIHOODS if is_a_speaker else SIMILARITIES  # of what `listen` gives
        self.prompt = settings_of(speaker).get("prompt", "")

        folder = None
        if isinstance(speaker, WholeSpeaker):
            chunk = 10 * speaker.concurrency
            if captioner.cache_dir:
                folder = captioner.cache_dir / "answers-v1" / key_of(speaker.address)
        else:
            chunk = 10 * max(1, rows_at_once(speaker, images.features) // ROWS_FOR_TEN_TRIALS)
        self.cache = Cache(stored if captioner.signature.is_complete else None, folder, ask_again)
        self.runner = Runner(self.cache, images.keys, chunk, progress)

    @cached_property
    def embeddings(self) -> Tensor:
        """Vectors [image, feature] whose cosines say how alike the images are."""
        if not isinstance(self.speaker, WholeSpeaker):
            return embeddings_of(self.speaker, self.images.features)
        checker = self.stages.checker
        owner = checker.speaker if isinstance(checker, SpeakerListener) else self.speaker
        return embeddings_of(owner, self.images.features_of(checker))

    def context(self, group: int, image: int) -> Context:
        """What the user's table, or an earlier run, says of an image."""
        return self.groups[group].contexts.get(image, NO_CONTEXT)

    def supplied(self, draft: Draft) -> frozenset[str]:
        """The words of the user's prefix, prompt and table, which the caption may repeat."""
        return frozenset(words_of(f"{self.options.prefix} {self.prompt} {draft.context.supplied}"))

    def room(self, draft: Draft) -> int:
        """The most characters that the draft's caption may have, beside its template's text."""
        return draft.context.room(self.options.max_characters) or sys.maxsize

    def listen(self, jobs: Sequence[Job]) -> list[dict[int, float]]:
        """How well each job's text fits each image of its trial, as logits by image.

        The checker listens. Without one, the logits are the speaker's own log-likelihoods.
        """

        def likelihoods(speaker: Speaker[Any], jobs: Sequence[Job]) -> list[list[float]]:
            return _logits(partial(log_likelihoods, speaker, self.images.features), jobs)

        if (checker := self.stages.checker) is None:
            key, work = self.speaker_key, self.by_prompt(likelihoods)
        else:
            jobs = [job._replace(prompt=None) for job in jobs]  # a checker reads no prompt
            key, work = listener_signature(checker), partial(_logits, self.scorer(checker))
        results = self.runner.run(Task("scoring", ["listen", key], work, list[float]), jobs)
        return [
            dict(zip(self.runner.in_order(job.trial).images, logits, strict=True))
            for job, logits in zip(jobs, results, strict=True)
        ]

    def twins(self, drafts: Sequence[Draft]) -> dict[int, list[int]]:
        """By a draft's position, the nearest other photos of its group that have its caption."""
        sharing = defaultdict(list)
        for position in sorted(range(len(drafts)), key=lambda n: self.images.keys[drafts[n].photo]):
            if drafts[position].text:
                sharing[drafts[position].caption_key].append(position)
        twins = {}
        for positions in sharing.values():
            photos = list(dict.fromkeys(drafts[position].photo for position in positions))
            if len(photos) > 1:
                neighbours = nearest(self.embeddings[photos], range(len(photos)), MOST_TWINS)
                places = dict(zip(photos, neighbours, strict=True))
                for position in positions:
                    twins[position] = [photos[place] for place in places[drafts[position].photo]]
        return twins

    def by_prompt(
        self, work: Callable[[Speaker[Any], Sequence[Job]], list[Result]]
    ) -> Callable[[Sequence[Job]], list[Result]]:
        """Make a task's work of a function that needs the speaker under its jobs' one prompt."""

        def for_all_prompts(jobs: Sequence[Job]) -> list[Result]:
            results: dict[Job, Result] = {}
            for prompt in dict.fromkeys(job.prompt for job in jobs):
                some = [job for job in jobs if job.prompt == prompt]
                speaker = by_tokens(self.speaker_asked(prompt), "searching")
                results |= dict(zip(some, work(speaker, some), strict=True))
            return [results[job] for job in jobs]

        return for_all_prompts

    def speaker_asked(self, prompt: str | None) -> AnySpeaker:
        """The speaker under a photo's own prompt, if it has one."""
        return self.speaker if prompt is None else asked(self.speaker, self.language.asking(prompt))

    def scorer(self, listener: Listener) -> Guide:
        """The listener's `score`, with its features of the run's images already given."""
        return partial(listener.score, self.images.features_of(listener))

    @cached_property
    def speaker_key(self) -> object:
        """All that the speaker's searches and likelihoods depend on, beside the options."""
        key: list[object] = [digest_of(self.speaker)]
        if isinstance(self.speaker, Loaded):
            key += [self.speaker.precision, self.speaker.encoder.signature]
            key.append(dict(self.speaker.settings))
        return key


def _logits(score: Guide, jobs: Sequence[Job]) -> list[list[float]]:
    found = score([job.trial.images for job in jobs], [job.text for job in jobs])
    return [[round(logit, 4) for logit in logits.tolist()] for logits in found]
