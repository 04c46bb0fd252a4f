"""Whether a caption singles its image out."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch

SHARPNESS = 0.4  # a speaker is too sure of its own captions; this fits SigLIP's choices on dev
MARGIN = 2.0  # nats by which a distinct caption is likelier of its image than of any rival

COPY, SHARED, AMBIGUOUS = "copy", "same caption", "fits a rival"


class Verdict(NamedTuple):
    """The listener's view of one caption."""

    reason: str | None  # why the caption is not distinct, if it is not
    probability: float  # of the target, among it, its copies and its rivals
    rival: int | None  # the other image that the caption fits best


def judge(
    own: Sequence[float], rivals: Mapping[int, float], copies: Sequence[int], twin: int | None
) -> Verdict:
    """From a caption's log-likelihoods under its targets and, by row, under their rivals.

    `copies` are other images of the same photo, and `twin` is another photo with this caption.
    """
    scores = SHARPNESS * torch.tensor([*own, *[own[0]] * len(copies), *rivals.values()])
    probability = round(scores.softmax(dim=0)[: len(own)].sum().nan_to_num().item(), 3)
    closest = max(rivals, key=rivals.__getitem__, default=None)
    if copies:
        return Verdict(COPY, probability, copies[0])
    if twin is not None:
        return Verdict(SHARED, probability, twin)
    clear = closest is None or min(own) - rivals[closest] >= MARGIN
    return Verdict(None if clear else AMBIGUOUS, probability, closest)
