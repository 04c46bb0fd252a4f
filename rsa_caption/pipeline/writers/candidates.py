"""Candidate captions from a speaker of whole captions, and when to give up on it."""

from collections.abc import Sequence
from dataclasses import replace

from rsa_caption.decoding.hypotheses import Hypothesis
from rsa_caption.decoding.repeats import before_a_repeat
from rsa_caption.decoding.trials import Trial
from rsa_caption.errors import InputError
from rsa_caption.pipeline.draft import Draft
from rsa_caption.pipeline.run import Run
from rsa_caption.pipeline.runner import CAPTIONING, Job
from rsa_caption.pipeline.stages.edit import different
from rsa_caption.pipeline.writers.asking import Answer, Asker
from rsa_caption.pipeline.writers.replies import caption_in, is_refusal, ran_out_while_thinking
from rsa_caption.prompts import AGAINST_A_RIVAL
from rsa_caption.speakers.abilities import prompt_of
from rsa_caption.speakers.whole import Rejected, WholeSpeaker

FAILURES_IN_A_ROW = 30  # photos, at which the run ends


class Candidates:
    """Fills drafts with the captions in the speaker's replies."""

    def __init__(self, run: Run, speaker: WholeSpeaker) -> None:
        self.asker = Asker(run, speaker)
        self._run = run
        self._failures_in_a_row = 0

    def of_photos(self, drafts: list[Draft]) -> list[Draft]:
        """Give each draft the greedy caption and, if there is a choice to make, some samples."""
        options = self._run.options
        jobs = [self._job(draft) for draft in drafts]
        has_a_choice = [options.has_listener and draft.compared.distractors for draft in drafts]
        samples = [(options.beam if each else options.n_best) - 1 for each in has_a_choice]
        answers = self.asker.ask(jobs, samples)
        self._run.runner.computed[CAPTIONING] += sum(bool(answer.new) for answer in answers)
        proposed = []
        for draft, job, answer in zip(drafts, jobs, answers, strict=True):
            if len(answer.replies) == 1 and not (answer.failure or self._captions(answer, job)):
                (answer,) = self.asker.ask([job], [options.beam - 1])
            if captions := self._captions(answer, job):
                self._failures_in_a_row = 0
                draft = draft.with_hypotheses(captions, draft.trial)
                proposed.append(replace(draft, literal=draft.text))
            else:
                proposed.append(self._failed(draft, answer))
        return proposed

    def against(self, drafts: list[Draft], rivals: Sequence[int]) -> list[Draft]:
        """Give each draft only the captions that the speaker writes on seeing its rival too."""
        jobs = list(map(self._job, drafts, rivals))
        answers = self.asker.ask(jobs, [self._run.options.beam - 1] * len(jobs))
        proposed = []
        for draft, job, answer in zip(drafts, jobs, answers, strict=True):
            draft = draft.with_hypotheses(self._captions(answer, job))
            # A model that takes only one picture keeps its first candidates.
            has_failed = answer.failure and not isinstance(answer.failure, Rejected)
            proposed.append(self._failed(draft, answer) if has_failed else draft)
        return proposed

    def _job(self, draft: Draft, rival: int | None = None) -> Job:
        prompt = prompt_of(self._run.speaker_asked(draft.context.prompt))
        if rival is None:
            return Job(Trial((draft.photo,)), prompt=prompt and prompt.rstrip())
        return Job(Trial((draft.photo,), (rival,)), prompt=f"{prompt} {AGAINST_A_RIVAL}")

    def _captions(self, answer: Answer, job: Job) -> list[Hypothesis]:
        if answer.failure:
            return []
        run = self._run
        saw_a_rival = bool(job.trial.distractors)
        found = (
            caption_in(reply, run.language, run.options.one_sentence, saw_a_rival)
            for reply in answer.replies
        )
        captions = [caption for caption in found if caption]
        if run.options.block_repeats:
            captions = [_without_a_repeat(caption) for caption in captions]
        return captions if saw_a_rival else different(captions)

    def _failed(self, draft: Draft, answer: Answer) -> Draft:
        """Replies that hold no caption are forgotten, so that the next run asks again."""
        reason = str(answer.failure or _why_none_is_a_caption(answer))
        if not answer.failure:
            for key in answer.keys:
                self._run.cache.forget_answer(key)
        self._failures_in_a_row += 1
        if self._failures_in_a_row >= FAILURES_IN_A_ROW:
            raise InputError(f"the model keeps failing ({reason})")
        return replace(draft, error=reason)


def _without_a_repeat(caption: Hypothesis) -> Hypothesis:
    kept = before_a_repeat(caption.text)
    return caption if kept == caption.text else Hypothesis(kept, caption.score, truncated=True)


def _why_none_is_a_caption(answer: Answer) -> str:
    if any(map(is_refusal, answer.replies)):
        return "the model refused to describe it"
    if any(map(ran_out_while_thinking, answer.replies)):
        return "the model was still reasoning when its reply reached the limit"
    return "the model's replies were empty"
