"""Each target's most similar other images."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

from rsa_caption.decoding.trials import Trial, check_size
from rsa_caption.errors import InputError

BLOCK = 256  # targets at a time, which keeps memory linear in the size of the group
SAME_PHOTO = 0.95  # the cosine from which two images count as copies


class Task(NamedTuple):
    """A group, as rows of the features."""

    images: list[int]
    targets: list[int]


class Plan(NamedTuple):
    """A trial with its distractors, most similar first."""

    trial: Trial
    has_copy: bool  # another image of the group is the same photo


def plan_each(task: Task, vectors: Tensor, count: int) -> Iterator[Plan]:
    """Each target against the `count` others nearest to it by the cosine of `vectors`.

    `vectors` [image, feature] are in the order of `task.images`.
    """
    vectors = normalize(vectors, dim=1)
    for rows in _positions(task, vectors.device).split(BLOCK):
        similarity = (vectors[rows] @ vectors.T).scatter_(1, rows.unsqueeze(1), -math.inf)
        for row, its_similarity in zip(rows.tolist(), similarity.cpu(), strict=True):
            yield _plan(task, (task.images[row],), its_similarity, count)


def plan_together(task: Task, vectors: Tensor, count: int) -> Iterator[Plan]:
    """All the targets as one set, against the `count` others nearest to any of them."""
    if len(task.targets) == len(task.images) > 1:
        raise InputError("the method 'issue' needs some images as targets, and others to contrast")
    if task.targets:
        check_size(1, len(task.targets))
        vectors, rows = normalize(vectors, dim=1), _positions(task, vectors.device)
        nearest = [(vectors[block] @ vectors.T).amax(dim=0) for block in rows.split(BLOCK)]
        similarity = torch.stack(nearest).amax(dim=0).index_fill(0, rows, -math.inf)
        yield _plan(task, tuple(task.targets), similarity, count)


def _positions(task: Task, device: torch.device) -> Tensor:
    position = {row: index for index, row in enumerate(task.images)}
    return torch.tensor([position[row] for row in task.targets], dtype=torch.long, device=device)


def _plan(task: Task, targets: tuple[int, ...], similarity: Tensor, count: int) -> Plan:
    nearest = similarity.topk(min(count, len(task.images) - len(targets))).indices
    distractors = tuple(task.images[index] for index in nearest.tolist())
    return Plan(Trial(targets, distractors), has_copy=bool(similarity.max() >= SAME_PHOTO))
