"""Score: ask the checker, or else the speaker, how well each caption fits its trial's images."""

from dataclasses import replace

from rsa_caption.pipeline.draft import Draft
from rsa_caption.pipeline.workspace import Workspace


def score(drafts: list[Draft], work: Workspace) -> list[Draft]:
    """Fill in `scores` for the drafts whose caption is new."""
    jobs = [draft.job(draft.compared, draft.text) for draft in drafts if not draft.scores]
    scores = iter(work.listen(jobs))
    return [draft if draft.scores else replace(draft, scores=next(scores)) for draft in drafts]
