"""Judge: say whether each caption singles its image out."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice

import torch

from rsa_caption.pipeline.draft import Draft, Verdict
from rsa_caption.pipeline.run import Run
from rsa_caption.pipeline.scales import Scale
from rsa_caption.speakers.abilities import unfamiliar_of

MOST_COPIES = 1_000  # that are counted; with more, the probability rounds to 0 anyway

COPY = "copy"
SAME_CAPTION = "same caption"
FITS_A_RIVAL = "fits a rival"
UNFAMILIAR = "unfamiliar"
REASONS = (COPY, SAME_CAPTION, FITS_A_RIVAL, UNFAMILIAR)


def judge(drafts: list[Draft], run: Run) -> list[Draft]:
    """Fill in `verdicts`, from the drafts' scores."""
    twins = run.twins(drafts)
    unfamiliar = unfamiliar_of(run.speaker, run.images.features[[d.photo for d in drafts]])
    judged = []
    for position, draft in enumerate(drafts):
        own = [score for n, score in draft.scores.items() if n in draft.trial.targets]
        others = {n: score for n, score in draft.scores.items() if n not in draft.trial.targets}
        twin = twins[position][0] if position in twins else None
        verdicts = {}
        for image in draft.recipients:
            copies = list(islice(_copies_with_its_text(image, draft, run), MOST_COPIES))
            verdicts[image] = verdict(own, others, copies, twin, run.scale)
            if unfamiliar[position]:
                verdicts[image] = _of_an_unfamiliar_photo(verdicts[image])
        judged.append(replace(draft, verdicts=verdicts))
    return judged


def _of_an_unfamiliar_photo(found: Verdict) -> Verdict:
    """An unfamiliar photo's caption is a guess, however well it seems to single the photo out."""
    return found._replace(reason=found.reason or UNFAMILIAR, review=(UNFAMILIAR, *found.review))


def _copies_with_its_text(image: int, draft: Draft, run: Run) -> Iterator[int]:
    frames = run.context(draft.group, image).frames
    for copy in draft.copies:
        if copy != image and not frames.isdisjoint(run.context(draft.group, copy).frames):
            yield copy


def verdict(
    own: Sequence[float],
    others: Mapping[int, float],
    copies: Sequence[int],
    twin: int | None,
    scale: Scale,
) -> Verdict:
    """Judge a caption by its scores under its `own` targets, and under the `others`, by image.

    `copies` are other images of the same photo, and `twin` is another photo with this caption.
    """
    copy_scores = [own[0] for _ in copies]
    shares = (scale.sharpness * torch.tensor([*own, *copy_scores, *others.values()])).softmax(dim=0)
    probability = round(shares[: len(own)].sum().nan_to_num().item(), 3)
    if copies:
        return Verdict(COPY, probability, copies[0], review=(COPY,))
    if twin is not None:
        return Verdict(SAME_CAPTION, probability, twin, review=(SAME_CAPTION,))
    rival = max(others, key=others.__getitem__, default=None)
    lead = math.inf if rival is None else min(own) - others[rival]
    if lead >= scale.margin:
        return Verdict(None, probability, rival)
    review = () if lead > scale.review_margin else (FITS_A_RIVAL,)
    return Verdict(FITS_A_RIVAL, probability, rival, review)
