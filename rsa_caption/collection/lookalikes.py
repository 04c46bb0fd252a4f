"""Each target's most similar other images."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

BLOCK = 256  # targets at a time, which keeps memory linear in the size of the group
SAME_PHOTO = 0.95  # the cosine from which two images count as copies


class LookAlikes(NamedTuple):
    """Rows of the other images, most similar first."""

    distractors: list[int]
    has_copy: bool


def find_lookalikes(vectors: Tensor, targets: Sequence[int], count: int) -> Iterator[LookAlikes]:
    """The `count` rows of `vectors` [image, feature] nearest to each target, by cosine."""
    vectors = normalize(vectors, dim=1)
    for rows in torch.tensor(targets, dtype=torch.long, device=vectors.device).split(BLOCK):
        similarity = (vectors[rows] @ vectors.T).scatter_(1, rows.unsqueeze(1), -math.inf)
        nearest = similarity.topk(min(count, len(vectors) - 1)).indices
        copied = similarity.amax(dim=1) >= SAME_PHOTO
        yield from map(LookAlikes, nearest.tolist(), copied.tolist())
