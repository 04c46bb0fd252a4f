"""The one sequence of stages: plan, propose, edit, score, contrast, separate twins, and judge."""

import os
from collections.abc import Callable
from dataclasses import replace

from rsa_caption.errors import InputError
from rsa_caption.pipeline.draft import Draft
from rsa_caption.pipeline.plan import plan
from rsa_caption.pipeline.run import Run
from rsa_caption.pipeline.runner import CAPTIONING
from rsa_caption.pipeline.stages.doubt import doubt, weigh
from rsa_caption.pipeline.stages.edit import edit, punctuate
from rsa_caption.pipeline.stages.judge import judge
from rsa_caption.pipeline.stages.score import score
from rsa_caption.pipeline.writers.cautious import CautiousWriter
from rsa_caption.pipeline.writers.search import SearchWriter
from rsa_caption.pipeline.writers.writer import Writer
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
    try:
        drafts = write(plan(run), run, writer, on_draft)
        reopened = _with_ambiguous_texts_cleared(drafts, run)
        if reopened != drafts:
            drafts = write(reopened, run, writer, on_draft)
    finally:
        writer.report_cost()
    return [draft for draft in close(drafts, run) if draft.recipients]


def write(drafts: list[Draft], run: Run, writer: Writer, on_draft: OnDraft) -> list[Draft]:
    """Write a caption for each empty draft. The others' texts are there to be told from."""
    has_listener = run.options.has_listener
    written = [draft for draft in drafts if draft.hypotheses]
    empty = [draft for draft in drafts if not draft.hypotheses]
    for some in run.runner.in_rounds(CAPTIONING, empty):
        some = _without_failures(writer.propose(some), run, on_draft)
        some = score(edit(some, run), run)
        if has_listener:
            some = _without_failures(writer.contrast(some), run, on_draft)
        # Closing a draft may run the speaker, which is cheap while it still holds the photo's
        # KV cache. The last `close` then finds that work done.
        for draft in close(some, run):
            on_draft(draft)
        written += some
    if empty and has_listener and run.captioner.distractors and not run.captioner.search_only:
        twins = {n: each for n, each in run.twins(written).items() if not written[n].is_kept}
        written = _without_failures(writer.separate(written, twins), run, on_draft)
    return written


def close(drafts: list[Draft], run: Run) -> list[Draft]:
    """Judge the captions. These stages change no caption's words."""
    drafts = [replace(each, hypotheses=each.hypotheses[: run.options.n_best]) for each in drafts]
    for stage in (score, judge, weigh, doubt, punctuate):
        drafts = stage(drafts, run)
    return drafts


def _without_failures(drafts: list[Draft], run: Run, on_draft: OnDraft) -> list[Draft]:
    """Drop the drafts that have an error, and report it for each of their images."""
    for draft in drafts:
        if draft.error is not None:
            for image in draft.recipients:
                source = run.images.sources[image]
                name = source if isinstance(source, str | os.PathLike) else f"image {image}"
                error = f"no caption for {name}: {draft.error}"
                on_draft(replace(draft, recipients=(image,), error=error))
    return [draft for draft in drafts if draft.error is None]


def _writer_of(run: Run) -> Writer:
    if isinstance(run.speaker, WholeSpeaker):
        from rsa_caption.pipeline.writers.whole import WholeWriter  # slow to import

        return WholeWriter(run, run.speaker)
    can_contrast = run.options.has_listener and not run.captioner.describes_sets
    return CautiousWriter(run) if run.stages.cautious and can_contrast else SearchWriter(run)


def _with_ambiguous_texts_cleared(drafts: list[Draft], run: Run) -> list[Draft]:
    """Clear each earlier machine caption that a new photo shares, or that fits one as well."""
    drafts = list(drafts)
    at_risk = [n for n, draft in enumerate(drafts) if draft.is_kept and not draft.context.is_final]
    twins = run.twins(drafts) if at_risk else {}
    for position, draft in zip(at_risk, score([drafts[n] for n in at_risk], run), strict=True):
        rivals = draft.close_rivals(run.scale.margin) + twins.get(position, [])
        if any(run.groups[draft.group].context(image).earlier is None for image in rivals):
            drafts[position] = replace(draft.with_hypotheses([]), is_kept=False)
    return drafts
