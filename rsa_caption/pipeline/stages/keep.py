"""Keep: give an image back its caption from the last run, unless a new image makes it ambiguous."""

from collections import defaultdict
from dataclasses import replace

from rsa_caption.decoding.hypotheses import Hypothesis
from rsa_caption.pipeline.draft import Draft
from rsa_caption.pipeline.stages.score import score
from rsa_caption.pipeline.wording import words_of
from rsa_caption.pipeline.workspace import Workspace


def keep_earlier(drafts: list[Draft], work: Workspace) -> list[Draft]:
    """Copies whose earlier captions differ each get a draft of their own, so the list may grow."""
    of_new_photos = {d.caption_key for d in drafts if work.is_new(d.group, d.photo)}
    earlier = [_earlier_drafts(draft, work) for draft in drafts]
    scored = iter(score([each for some in earlier for each in some], work))
    result = []
    for draft, some in zip(drafts, earlier, strict=True):
        kept = []
        for old in [next(scored) for _ in some]:
            is_final = any(work.context(old.group, image).is_final for image in old.recipients)
            is_ambiguous = old.caption_key in of_new_photos or _fits_a_new_image(old, work)
            if is_final or not is_ambiguous:
                kept.append(old)
        served = {image for old in kept for image in old.recipients}
        if rest := tuple(image for image in draft.recipients if image not in served):
            result.append(replace(draft, recipients=rest))
        result += kept
    return result


def _earlier_drafts(draft: Draft, work: Workspace) -> list[Draft]:
    """One for each earlier caption of its recipients that is not the draft's own."""
    recipients = defaultdict(list)
    for image in draft.recipients:
        earlier = work.context(draft.group, image).earlier
        if earlier is not None and words_of(earlier) != words_of(draft.text):
            recipients[earlier].append(image)
    return [
        replace(
            draft.with_hypotheses([Hypothesis(text, score=0.0, truncated=False)]),
            recipients=tuple(images),
            is_kept=True,
            plain=None,
        )
        for text, images in recipients.items()
    ]


def _fits_a_new_image(draft: Draft, work: Workspace) -> bool:
    close = draft.close_rivals(work.scale.margin)
    return any(work.is_new(draft.group, image) for image in close)
