"""Judge: say whether each caption singles its image out."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

import torch

from rsa_caption.pipeline.caption import Caption
from rsa_caption.pipeline.draft import Draft
from rsa_caption.pipeline.reasons import COPY, FITS_A_RIVAL, SAME_CAPTION, UNFAMILIAR
from rsa_caption.pipeline.run import Run
from rsa_caption.pipeline.scales import Scale
from rsa_caption.speakers.abilities import unfamiliar_of

MOST_COPIES = 1_000  # that are counted; with more, the probability rounds to 0 anyway


def judge(drafts: list[Draft], run: Run) -> list[Draft]:
    """Fill in `captions`, from the drafts' scores."""
    twins = run.twins(drafts)
    unfamiliar = unfamiliar_of(run.speaker, run.images.features[[d.photo for d in drafts]])
    judged = []
    for position, draft in enumerate(drafts):
        twin = twins[position][0] if position in twins else None
        context = run.groups[draft.group].context
        captions = {}
        for image in draft.recipients:
            frames = context(image).frames
            alike = (n for n in draft.copies if n != image and frames & context(n).frames)
            copies = list(islice(alike, MOST_COPIES))
            captions[image] = verdict(draft, copies, twin, run.scale, unfamiliar[position])
        judged.append(replace(draft, captions=captions))
    return judged


def verdict(
    draft: Draft, copies: Sequence[int], twin: int | None, scale: Scale, is_unfamiliar: bool = False
) -> Caption:
    """Judge a scored draft's caption.

    `copies` are other images of the same photo, and `twin` is another photo with this caption.
    """
    own = [score for n, score in draft.scores.items() if n in draft.trial.targets]
    others = {n: score for n, score in draft.scores.items() if n not in draft.trial.targets}
    copy_scores = [own[0] for _ in copies]
    shares = (scale.sharpness * torch.tensor([*own, *copy_scores, *others.values()])).softmax(dim=0)

    rival = max(others, key=others.__getitem__, default=None)
    lead = math.inf if rival is None else min(own) - others[rival]
    reason = None if lead >= scale.margin else FITS_A_RIVAL
    review: tuple[str, ...] = (reason,) if reason and not lead > scale.review_margin else ()
    if copies or twin is not None:
        reason, rival = (COPY, copies[0]) if copies else (SAME_CAPTION, twin)
        review = (reason,)
    if is_unfamiliar:  # its caption is a guess, however well it seems to single the photo out
        reason, review = reason or UNFAMILIAR, (UNFAMILIAR, *review)
    return Caption(
        text=draft.text,
        literal=draft.literal,
        distractors=draft.trial.distractors,
        distinct=reason is None,
        hypotheses=draft.hypotheses,
        reason=reason,
        probability=round(shares[: len(own)].sum().nan_to_num().item(), 3),
        rival=rival,
        review=review,
    )
