"""Propose: search for each photo's candidate captions."""

from collections.abc import Sequence
from dataclasses import replace

from rsa_caption.decoding.hypotheses import Hypothesis
from rsa_caption.pipeline.draft import Draft
from rsa_caption.pipeline.workspace import Workspace

CAPTIONING = "captioning"

Beams = Sequence[Sequence[Hypothesis]]


def propose(drafts: list[Draft], work: Workspace) -> list[Draft]:
    """Give each draft the method's best captions, and the literal one beside them."""
    jobs = [draft.job(draft.trial) for draft in drafts]
    found = work.search(CAPTIONING, jobs, work.options)
    if work.options.is_literal:
        return _filled(drafts, found, found)
    return _filled(drafts, found, work.search("literal", jobs, work.options.baseline()))


def propose_plain(drafts: list[Draft], work: Workspace) -> list[Draft]:
    """Give each draft the literal captions, for `escalate` to add to."""
    options = replace(work.options.baseline(), n_best=work.options.n_best)
    found = work.search(CAPTIONING, [draft.job(draft.trial) for draft in drafts], options)
    return _filled(drafts, found, found)


def _filled(drafts: Sequence[Draft], found: Beams, literal: Beams) -> list[Draft]:
    return [
        replace(draft.with_hypotheses(hypotheses, draft.trial), literal=plain[0].text)
        for draft, hypotheses, plain in zip(drafts, found, literal, strict=True)
    ]
