"""Score: ask the checker, or else the speaker, how well each caption fits its trial's images."""

from dataclasses import replace

from rsa_caption.pipeline.draft import Draft
from rsa_caption.pipeline.run import Run


def score(drafts: list[Draft], run: Run) -> list[Draft]:
    """Fill in `scores` for the drafts that lack them, unless no image is to get their caption."""
    unscored = [n for n, draft in enumerate(drafts) if draft.recipients and not draft.scores]
    jobs = [drafts[n].job(drafts[n].compared, drafts[n].text) for n in unscored]
    drafts = list(drafts)
    for position, scores in zip(unscored, run.listen(jobs), strict=True):
        drafts[position] = replace(drafts[position], scores=scores)
    return drafts
