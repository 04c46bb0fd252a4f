"""The one sequence of stages: plan, propose, edit, score, contrast, separate twins, and judge."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace

from rsa_caption.errors import InputError
from rsa_caption.pipeline.draft import Draft
from rsa_caption.pipeline.plan import Planner
from rsa_caption.pipeline.run import Run
from rsa_caption.pipeline.runner import CAPTIONING
from rsa_caption.pipeline.stages.doubt import doubt
from rsa_caption.pipeline.stages.edit import edit, punctuate
from rsa_caption.pipeline.stages.judge import judge
from rsa_caption.pipeline.stages.score import score
from rsa_caption.pipeline.stages.weigh import weigh
from rsa_caption.pipeline.writers.protocol import Writer
from rsa_caption.pipeline.writers.search import SearchWriter
from rsa_caption.speakers.whole import WholeSpeaker

OnDraft = Callable[[Draft], None]


def refuse_a_failure(draft: Draft) -> None:
    """Make a photo that got no caption an error."""
    if draft.error is not None:
        raise InputError(draft.error)


def caption_drafts(run: Run, on_draft: OnDraft = refuse_a_failure) -> list[Draft]:
    """The finished drafts of the run's targets.

    `on_draft` is told of each photo's first caption, which may still change, and of each photo
    that fails. The draft of such a photo has an `error`, and is not returned.
    """
    writer = _writer_of(run)
    stages = _Stages(run, writer, on_draft)
    planned = _plan(run)
    try:
        drafts = stages.write(planned)
        reopened = _with_ambiguous_texts_cleared(drafts, run)
        if reopened != drafts:
            drafts = stages.write(reopened)
    finally:
        writer.report_cost()
    return [draft for draft in stages.close(drafts) if draft.recipients]


@dataclass(frozen=True)
class _Stages:
    run: Run
    writer: Writer
    on_draft: OnDraft

    def write(self, drafts: list[Draft]) -> list[Draft]:
        """Write a caption for each empty draft. The others' texts are there to be told from."""
        run = self.run
        has_listener = run.options.has_listener
        written = [draft for draft in drafts if draft.hypotheses]
        empty = [draft for draft in drafts if not draft.hypotheses]
        for some in run.runner.in_rounds(CAPTIONING, empty):
            some = self._without_failures(self.writer.propose(some))
            some = score(edit(some, run), run)
            if has_listener:
                some = self._without_failures(self.writer.contrast(some))
            # Closing a draft may run the speaker, which is cheap while it still holds the photo's
            # KV cache. The last `close` then finds that work done.
            for draft in self.close(some):
                self.on_draft(draft)
            written += some
        if empty and has_listener and run.captioner.distractors and not run.captioner.search_only:
            twins = {n: each for n, each in run.twins(written).items() if not written[n].is_kept}
            written = self._without_failures(self.writer.separate(written, twins))
        return written

    def close(self, drafts: list[Draft]) -> list[Draft]:
        """Judge the captions. These stages change no caption's words."""
        run = self.run
        drafts = [
            replace(each, hypotheses=each.hypotheses[: run.options.n_best]) for each in drafts
        ]
        drafts = doubt(weigh(judge(score(drafts, run), run), run), run)
        return (
            punctuate(drafts, run) if run.stages.tidy and self.writer.writes_sentences else drafts
        )

    def _without_failures(self, drafts: list[Draft]) -> list[Draft]:
        for draft in drafts:
            if draft.error is not None:
                self._report_failure(draft)
        return [draft for draft in drafts if draft.error is None]

    def _report_failure(self, draft: Draft) -> None:
        for image in draft.recipients:
            source = self.run.images.sources[image]
            name = source if isinstance(source, str | os.PathLike) else f"image {image}"
            error = f"no caption for {name}: {draft.error}"
            self.on_draft(replace(draft, recipients=(image,), error=error))


def _writer_of(run: Run) -> Writer:
    if not isinstance(run.speaker, WholeSpeaker):
        return SearchWriter(run)
    from rsa_caption.pipeline.writers.whole import WholeWriter  # slow to import

    return WholeWriter(run, run.speaker)


def _plan(run: Run) -> list[Draft]:
    captioner = run.captioner
    drafts = []
    for number, group in enumerate(run.groups):
        if group.targets:
            planner = Planner(number, group, run.images, run.embeddings, run.stages.merge_copies)
            plan = planner.one_for_all if captioner.describes_sets else planner.one_for_each
            drafts += plan(captioner.distractors)
    return drafts


def _with_ambiguous_texts_cleared(drafts: list[Draft], run: Run) -> list[Draft]:
    """Empty each draft whose kept machine caption fits a new photo too, or is a new photo's."""

    def has_a_new_one(draft: Draft, images: list[int]) -> bool:
        return any(run.context(draft.group, image).earlier is None for image in images)

    drafts = list(drafts)
    at_risk = [n for n, draft in enumerate(drafts) if draft.is_kept and not draft.context.is_final]
    twins = run.twins(drafts) if at_risk else {}
    for position, draft in zip(at_risk, score([drafts[n] for n in at_risk], run), strict=True):
        if has_a_new_one(draft, draft.close_rivals(run.scale.margin) + twins.get(position, [])):
            drafts[position] = replace(draft.with_hypotheses([]), is_kept=False)
    return drafts
