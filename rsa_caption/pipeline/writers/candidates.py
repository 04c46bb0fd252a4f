"""Candidate captions from a speaker of whole captions, and when to give up on it."""

from collections.abc import Sequence
from dataclasses import replace

from rsa_caption.decoding.hypotheses import Hypothesis
from rsa_caption.decoding.repeats import before_a_repeat
from rsa_caption.decoding.trials import Trial
from rsa_caption.errors import InputError
from rsa_caption.pipeline.draft import Draft
from rsa_caption.pipeline.fit import fits
from rsa_caption.pipeline.run import Run
from rsa_caption.pipeline.runner import CAPTIONING, Job
from rsa_caption.pipeline.stages.doubt import is_in_another_language
from rsa_caption.pipeline.stages.edit import different
from rsa_caption.pipeline.writers import replies
from rsa_caption.pipeline.writers.asking import Answer, Asker, is_unfinished
from rsa_caption.prompts import AGAINST_A_RIVAL
from rsa_caption.speakers.abilities import prompt_of
from rsa_caption.speakers.whole import Rejected

# Photos in a row without a caption, at which the run ends.
FAILURES_AT_FIRST = 3  # if the model has not captioned any
FAILURES_IN_A_ROW = 30
FIRST_PHOTOS = 4  # that are asked about at a time until one has a caption, or the concurrency

REFUSED = "the model refused to describe it"
NO_DESCRIPTION = "no reply describes it"


class Candidates:
    """Fills drafts with the captions in the speaker's replies."""

    def __init__(self, run: Run, asker: Asker, concurrency: int) -> None:
        self._run = run
        self._asker = asker
        self._first_photos = max(FIRST_PHOTOS, concurrency)
        self._has_succeeded = False
        self._failures: list[str] = []  # the reasons, since the last success
        # A rerun asks only about the photos that failed, which says little of the model.
        contexts = (each for group in run.groups for each in group.contexts.values())
        self._is_a_rerun = any(each.earlier and not each.is_final for each in contexts)

    def of_photos(self, drafts: list[Draft]) -> list[Draft]:
        """Give each draft the greedy caption and, if there is a choice to make, some samples."""
        drafts = list(drafts)
        # In the order of their keys, the first photos are not all of one kind.
        waiting = sorted(range(len(drafts)), key=lambda n: self._run.images.keys[drafts[n].photo])
        while waiting:
            count = len(waiting) if self._has_succeeded else self._first_photos
            some, waiting = waiting[:count], waiting[count:]
            for position, draft in zip(some, self._filled([drafts[n] for n in some]), strict=True):
                drafts[position] = draft
                self._has_succeeded |= draft.error is None
                self._failures = [] if draft.error is None else [*self._failures, draft.error]
            self._stop_if_hopeless()
        return drafts

    def against(self, drafts: list[Draft], rivals: Sequence[int]) -> list[Draft]:
        """Give each draft only the captions that the speaker writes on seeing its rival too."""
        jobs = list(map(self._job, drafts, rivals))
        answers = self._asker.ask(jobs, [self._run.options.beam - 1] * len(jobs))
        proposed = []
        for draft, job, answer in zip(drafts, jobs, answers, strict=True):
            draft = draft.with_hypotheses(self._captions(draft, job, answer))
            # A model that takes only one picture keeps its first candidates.
            has_failed = answer.failure and not isinstance(answer.failure, Rejected)
            proposed.append(replace(draft, error=str(answer.failure)) if has_failed else draft)
        return proposed

    def _filled(self, drafts: list[Draft]) -> list[Draft]:
        options = self._run.options
        jobs = [self._job(draft) for draft in drafts]
        has_a_choice = [options.has_listener and draft.compared.distractors for draft in drafts]
        samples = [(options.beam if each else options.n_best) - 1 for each in has_a_choice]
        answers = self._asker.ask(jobs, samples)
        self._run.runner.computed[CAPTIONING] += sum(bool(answer.new) for answer in answers)
        filled = []
        for draft, job, answer in zip(drafts, jobs, answers, strict=True):
            captions = self._captions(draft, job, answer)
            if not (captions or answer.failure) and len(answer.replies) == 1:  # a sample may do
                (answer,) = self._asker.ask([job], [options.beam - 1])
                captions = self._captions(draft, job, answer)
            if captions:
                draft = draft.with_hypotheses(different(captions), draft.trial)
                filled.append(replace(draft, literal=draft.text))
            elif answer.failure:
                filled.append(replace(draft, error=str(answer.failure)))
            else:
                for key in answer.keys:  # so that the next run asks again
                    self._asker.stored.forget(key)
                filled.append(replace(draft, error=_why_none_is_a_caption(answer)))
        return filled

    def _job(self, draft: Draft, rival: int | None = None) -> Job:
        prompt = prompt_of(self._run.speaker_asked(draft.context.prompt))
        if rival is None:
            return Job(Trial((draft.photo,)), prompt=prompt and prompt.rstrip())
        return Job(Trial((draft.photo,), (rival,)), prompt=f"{prompt} {AGAINST_A_RIVAL}")

    def _captions(self, draft: Draft, job: Job, answer: Answer) -> list[Hypothesis]:
        """The caption in each reply that has one. Those in the right language, if there are any."""
        run = self._run
        finished = [] if answer.failure else [r for r in answer.replies if not is_unfinished(r)]
        saw_a_rival = bool(job.trial.distractors)
        parts = [replies.sentences_of(reply, run.language, saw_a_rival) for reply in finished]
        texts = [text for sentences in parts for each in sentences for text in each.readings]
        fit = dict(zip(texts, fits(run, [(draft.photo, text) for text in texts]), strict=True))
        if run.options.one_sentence:
            found = [replies.best_sentence(sentences, fit) for sentences in parts]
        else:
            found = [replies.all_but_the_chat(sentences, fit, run.language) for sentences in parts]
        captions = [self._within_limits(caption) for caption in found if caption]
        return [c for c in captions if not is_in_another_language(c.text, draft, run)] or captions

    def _within_limits(self, caption: Hypothesis) -> Hypothesis:
        """Cut a caption at a repeat, or at `max_length` if it used up its room to reason."""
        options = self._run.options
        kept = " ".join(caption.text.split(" ")[: options.max_length])
        kept = before_a_repeat(kept) if options.block_repeats else kept
        return caption if kept == caption.text else Hypothesis(kept, caption.score, truncated=True)

    def _stop_if_hopeless(self) -> None:
        count = len(self._failures)
        is_untried = not (self._has_succeeded or self._is_a_rerun)
        if count < (FAILURES_AT_FIRST if is_untried else FAILURES_IN_A_ROW):
            return
        reason = self._failures[-1]
        if all(each.startswith((NO_DESCRIPTION, REFUSED)) for each in self._failures):
            raise InputError(
                f"the model seems not to get the pictures: {count} photos in a row got no caption "
                f"({reason}). Check that it is a vision model, and is served as one"
            )
        raise InputError(f"the model keeps failing, on {count} photos in a row: {reason}")


def _why_none_is_a_caption(answer: Answer) -> str:
    if any(map(is_unfinished, answer.replies)):
        return "the model was still reasoning when its reply reached the limit"
    if any(map(replies.is_refusal, answer.replies)):
        return REFUSED
    if text := next(filter(None, map(replies.said, answer.replies)), None):
        return f"{NO_DESCRIPTION}: {' '.join(text.split())[:80]!r}"
    return "the model's replies were empty"
