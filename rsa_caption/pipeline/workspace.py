"""What a stage works with: the run's images and models, and journalled ways to use them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from torch import Tensor

from rsa_caption.decoding.decode import Guide, decode_trials
from rsa_caption.decoding.hypotheses import Hypothesis, best_first
from rsa_caption.decoding.likelihood import log_likelihoods
from rsa_caption.decoding.trials import rows_at_once
from rsa_caption.digests import digest_of
from rsa_caption.errors import InputError
from rsa_caption.features.neighbours import nearest
from rsa_caption.listeners.protocol import Listener, listener_signature
from rsa_caption.listeners.speaker import SpeakerListener
from rsa_caption.options import Options
from rsa_caption.pipeline.answers import AnswerStore
from rsa_caption.pipeline.asking import Asker
from rsa_caption.pipeline.context import NO_CONTEXT, Context
from rsa_caption.pipeline.draft import Draft, sharing_a_caption
from rsa_caption.pipeline.image_set import ImageSet
from rsa_caption.pipeline.journal import Journal
from rsa_caption.pipeline.languages import ENGLISH, Language
from rsa_caption.pipeline.plan import GroupIndices
from rsa_caption.pipeline.runner import Job, Result, Runner, Task
from rsa_caption.pipeline.scales import LIKELIHOODS, SIMILARITIES, Scale
from rsa_caption.pipeline.signature import changed_options
from rsa_caption.pipeline.wording import words_of
from rsa_caption.speakers.abilities import embeddings_of, prompt_of
from rsa_caption.speakers.protocol import Loaded, Speaker, TakesPrompts
from rsa_caption.speakers.tokenless import Tokenless
from rsa_caption.stage_settings import Stages

TWINS = 3  # most that a photo is told from, among those with its caption
ROWS_FOR_TEN_TRIALS = 500  # at a usual beam and group size, so a chunk is about one batch


class Workspace:
    """One run of the pipeline."""

    def __init__(
        self,
        speaker: Speaker[Any],
        options: Options,
        stages: Stages,
        guide: Listener | None,
        images: ImageSet,
        groups: Sequence[GroupIndices],
        journal: Journal,
        progress: bool,
        language: Language = ENGLISH,
        cache_dir: Path | None = None,
    ) -> None:
        self.speaker = speaker
        self.options = options
        self.stages = stages
        self.guide = guide
        self.images = images
        self.journal = journal
        self.language = language
        self._cache_dir = cache_dir
        self._groups = groups
        if isinstance(speaker, Tokenless):
            chunk = 10 * speaker.whole.concurrency
        else:
            chunk = 10 * max(1, rows_at_once(speaker, images.features) // ROWS_FOR_TEN_TRIALS)
        self.runner = Runner(journal, images.keys, chunk, progress)

    @cached_property
    def embeddings(self) -> Tensor:
        """Vectors [image, feature] whose cosines say how alike the images are."""
        if not isinstance(self.speaker, Tokenless):
            return embeddings_of(self.speaker, self.images.features)
        checker = self.stages.checker
        owner = checker.speaker if isinstance(checker, SpeakerListener) else self.speaker
        return embeddings_of(owner, self.images.features_of(checker))

    @cached_property
    def asker(self) -> Asker:
        """The way to a speaker of whole captions."""
        assert isinstance(self.speaker, Tokenless)
        whole = self.speaker.whole
        return Asker(
            speaker=whole,
            store=AnswerStore(whole, self.journal, self._cache_dir),
            images=self.images,
            options=self.options,
            language=self.language,
        )

    def prompt_for(self, draft: Draft, addition: str = "") -> str | None:
        """All that a speaker of whole captions is asked about the photo, if it takes a prompt."""
        prompt = prompt_of(self._speaker_asked(draft.context.prompt))
        return prompt and f"{prompt} {addition}".rstrip()

    @cached_property
    def scale(self) -> Scale:
        """How to read the logits that `listen` gives."""
        checker = self.stages.checker
        is_a_speaker = checker is None or isinstance(checker, SpeakerListener)
        return LIKELIHOODS if is_a_speaker else SIMILARITIES

    def context(self, group: int, image: int) -> Context:
        """What the user's table, or an earlier run, says of an image."""
        return self._groups[group].contexts.get(image, NO_CONTEXT)

    def is_new(self, group: int, image: int) -> bool:
        """Whether the image has no caption from an earlier run."""
        return self.context(group, image).earlier is None

    def supplied(self, draft: Draft) -> frozenset[str]:
        """The words of the user's prefix, prompt and table, which the caption may repeat."""
        settings = self.speaker.settings if isinstance(self.speaker, Loaded) else {}
        texts = [self.options.prefix, settings.get("prompt", ""), draft.context.supplied]
        return frozenset(words_of(" ".join(texts)))

    def search(self, name: str, jobs: Sequence[Job], options: Options) -> list[list[Hypothesis]]:
        """Each job's best captions under these options. `name` labels the progress bar.

        If the jobs have texts, the captions go on from those.
        """
        if options.one_sentence and not self.language.is_english:
            return self._first_sentences(name, jobs, options)
        guide = self.guide if options.reranks else None
        score = self._bound(guide) if guide else None

        def work(speaker: Speaker[Any], jobs: Sequence[Job]) -> list[list[Hypothesis]]:
            trials = [job.trial for job in jobs]
            stems = [job.text for job in jobs] if any(job.text for job in jobs) else []
            return decode_trials(speaker, self.images.features, trials, options, score, stems)

        guide_key = guide and listener_signature(guide)
        settings = ["search", self._speaker_key, changed_options(options), guide_key]
        uses_distractors = options.has_listener or options.reranks
        by_prompt = partial(self._by_prompt, work)
        task = Task(name, settings, by_prompt, list[Hypothesis], uses_distractors)
        return self.runner.run(task, jobs)

    def listen(
        self, jobs: Sequence[Job], listener: Listener | None = None
    ) -> list[dict[int, float]]:
        """How well each job's text fits each image of its trial, as logits by image.

        By default the checker listens. Without one, these are the `likelihoods`.
        """
        listener = listener or self.stages.checker
        if listener is None:
            return self.likelihoods(jobs)
        key = listener_signature(listener) or id(listener)
        work = partial(_logits, self._bound(listener))
        return self._scores([job._replace(prompt=None) for job in jobs], work, key)

    def likelihoods(self, jobs: Sequence[Job], with_end: bool = True) -> list[dict[int, float]]:
        """The speaker's log-likelihood of each job's text, under each image of its trial."""

        def work(speaker: Speaker[Any], jobs: Sequence[Job]) -> list[list[float]]:
            score = partial(log_likelihoods, speaker, self.images.features, with_end=with_end)
            return _logits(score, jobs)

        key = self._speaker_key if with_end else [*self._speaker_key, "without the end"]
        return self._scores(jobs, partial(self._by_prompt, work), key)

    def twins(self, drafts: Sequence[Draft]) -> dict[int, list[int]]:
        """By a draft's position, the nearest other photos of its group that have its caption."""
        twins = {}

        def content_of(position: int) -> str:
            return self.images.keys[drafts[position].photo]

        sets = [sorted(positions, key=content_of) for positions in sharing_a_caption(drafts)]
        for positions in sorted(sets, key=lambda each: content_of(each[0])):
            photos = [drafts[position].photo for position in positions]
            neighbours = nearest(self.embeddings[photos], range(len(photos)), TWINS)
            for position, places in zip(positions, neighbours, strict=True):
                twins[position] = [photos[place] for place in places]
        return twins

    def _first_sentences(
        self, name: str, jobs: Sequence[Job], options: Options
    ) -> list[list[Hypothesis]]:
        """The search would stop at the first point, which may be an abbreviation's."""

        def cut(hypothesis: Hypothesis, job: Job) -> Hypothesis:
            text = self.language.first_sentence(hypothesis.text, len(job.text or options.prefix))
            truncated = hypothesis.truncated and text == hypothesis.text
            return replace(hypothesis, text=text, truncated=truncated)

        beams = self.search(name, jobs, replace(options, one_sentence=False))
        return [
            best_first([cut(hypothesis, job) for hypothesis in beam])
            for job, beam in zip(jobs, beams, strict=True)
        ]

    def _scores(
        self, jobs: Sequence[Job], work: Callable[[Sequence[Job]], list[list[float]]], key: object
    ) -> list[dict[int, float]]:
        results = self.runner.run(Task("scoring", ["listen", key], work, list[float]), jobs)
        return [
            dict(zip(self.runner.in_order(job.trial).images, logits, strict=True))
            for job, logits in zip(jobs, results, strict=True)
        ]

    def _by_prompt(
        self, work: Callable[[Speaker[Any], Sequence[Job]], list[Result]], jobs: Sequence[Job]
    ) -> list[Result]:
        """Each job's result. Those with one prompt are worked on together."""
        results: dict[Job, Result] = {}
        for prompt in dict.fromkeys(job.prompt for job in jobs):
            some = [job for job in jobs if job.prompt == prompt]
            results |= dict(zip(some, work(self._speaker_asked(prompt), some), strict=True))
        return [results[job] for job in jobs]

    def _speaker_asked(self, prompt: str | None) -> Speaker[Any]:
        if prompt is None:
            return self.speaker
        if not isinstance(self.speaker, TakesPrompts):
            raise InputError("prompt is for chat models, such as smolvlm")
        return self.speaker.asked(self.language.asking(prompt))

    def _bound(self, listener: Listener) -> Guide:
        return partial(listener.score, self.images.features_of(listener))

    @cached_property
    def _speaker_key(self) -> list[object]:
        key: list[object] = [digest_of(self.speaker)]
        if isinstance(self.speaker, Loaded):
            key += [self.speaker.precision, self.speaker.encoder.signature]
            key.append(dict(self.speaker.settings))
        return key


def _logits(score: Guide, jobs: Sequence[Job]) -> list[list[float]]:
    found = score([job.trial.images for job in jobs], [job.text for job in jobs])
    return [[round(logit, 4) for logit in logits.tolist()] for logits in found]


Stage = Callable[[list[Draft], Workspace], list[Draft]]
