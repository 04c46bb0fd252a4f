"""Propose: search for each photo's candidate captions."""

from dataclasses import replace

from rsa_caption.pipeline.draft import Draft
from rsa_caption.pipeline.workspace import Workspace

CAPTIONING = "captioning"


def propose(drafts: list[Draft], work: Workspace) -> list[Draft]:
    """Give each draft the method's best captions, and the literal one beside them."""
    trials = [draft.trial for draft in drafts]
    found = work.search(CAPTIONING, trials, work.options)
    if work.options.is_literal:
        literal = found
    else:
        literal = work.search("literal", trials, work.options.baseline())
    return [
        replace(draft.with_hypotheses(hypotheses, draft.trial), literal=plain[0].text)
        for draft, hypotheses, plain in zip(drafts, found, literal, strict=True)
    ]
