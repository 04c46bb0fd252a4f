"""One run of the pipeline: its images, its stored work, and how stages use the models."""

import sys
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from torch import Tensor

from rsa_caption.decoding.decode import Guide
from rsa_caption.decoding.likelihood import log_likelihoods
from rsa_caption.decoding.trials import Trial, rows_at_once
from rsa_caption.decoding.words import Word, weigh_words
from rsa_caption.digests import digest_of
from rsa_caption.features.neighbours import nearest
from rsa_caption.listeners.protocol import Listener, listener_signature
from rsa_caption.listeners.speaker import SpeakerListener
from rsa_caption.pipeline.context import GroupIndices
from rsa_caption.pipeline.draft import Draft
from rsa_caption.pipeline.image_set import ImageSet
from rsa_caption.pipeline.runner import Job, Runner, Stored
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
        self.ask_again = ask_again
        checker = self.stages.checker
        is_a_speaker = checker is None or isinstance(checker, SpeakerListener)
        self.scale = LIKELIHOODS if is_a_speaker else SIMILARITIES  # of what `listen` gives
        self.prompt = settings_of(speaker).get("prompt", "")

        if isinstance(speaker, WholeSpeaker):
            chunk = 10 * speaker.concurrency
        else:
            chunk = 10 * max(1, rows_at_once(speaker, images.features) // ROWS_FOR_TEN_TRIALS)
        stored = stored if captioner.signature.is_complete else None
        self.runner = Runner(stored, images.keys, chunk, progress)

    @cached_property
    def embeddings(self) -> Tensor:
        """Vectors [image, feature] whose cosines say how alike the images are."""
        if not isinstance(self.speaker, WholeSpeaker):
            return embeddings_of(self.speaker, self.images.features)
        checker = self.stages.checker
        owner = checker.speaker if isinstance(checker, SpeakerListener) else self.speaker
        return embeddings_of(owner, self.images.features_of(checker))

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
        checker = self.stages.checker
        if checker:
            jobs = [job._replace(prompt=None) for job in jobs]  # a checker reads no prompt

        def work(jobs: Sequence[Job]) -> list[list[float]]:
            images, texts = [job.trial.images for job in jobs], [job.text for job in jobs]
            if checker:
                found = self.scorer(checker)(images, texts)
            else:
                found = log_likelihoods(self.speaker_for(jobs), self.images.features, images, texts)
            return [[round(logit, 4) for logit in logits.tolist()] for logits in found]

        key = listener_signature(checker) if checker else self.speaker_key
        results = self.runner.run("scoring", ["listen", key], jobs, work, list[float])
        return [
            dict(zip(self.runner.in_order(job.trial).images, logits, strict=True))
            for job, logits in zip(jobs, results, strict=True)
        ]

    def weigh(self, drafts: Iterable[Draft]) -> list[list[Word]]:
        """Ask the lexicon how likely each word of each caption is to be true, the prefix aside."""

        def work(jobs: Sequence[Job]) -> list[list[Word]]:
            images, texts = [job.trial.targets[0] for job in jobs], [job.text for job in jobs]
            return weigh_words(self.speaker_for(jobs), self.images.features, images, texts)

        # Whether the speaker would stop at the full stop says nothing of the words before it.
        jobs = [d.job(Trial((d.photo,)), self.language.without_full_stop(d.text)) for d in drafts]
        found = self.runner.run("weighing", ["weigh", self.speaker_key], jobs, work, list[Word])
        return [words[len(self.options.prefix.split()) :] for words in found]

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

    def speaker_for(self, jobs: Sequence[Job]) -> Speaker[Any]:
        """The speaker that runs these jobs a token at a time, under the prompt that they share."""
        return by_tokens(self.speaker_asked(jobs[0].prompt), "searching")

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
