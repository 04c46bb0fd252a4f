"""Each target's most similar other images. A photo and its copies count as one image."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

from rsa_caption.collection.copies import find_originals
from rsa_caption.decoding.trials import Trial, check_size
from rsa_caption.errors import InputError

BLOCK = 256  # targets at a time, which keeps memory linear in the size of the group


class Task(NamedTuple):
    """A group, as rows of the features."""

    images: list[int]
    targets: list[int]


class Plan(NamedTuple):
    """One caption to write."""

    trial: Trial  # of originals, with the most similar distractor first
    targets: list[int]  # the images that get the caption
    copies: list[int]  # all the images of the group that show these photos, if any has a copy


def plan(
    task: Task,
    vectors: Tensor,
    fingerprints: Tensor,
    keys: Sequence[str],
    count: int,
    together: bool,
) -> list[Plan]:
    """Each target, or all of them `together`, against the `count` nearest other photos.

    `vectors`, `fingerprints` and `keys` have a row for every image that a task may name.
    """
    if not task.targets:
        return []
    found = find_originals(fingerprints[task.images], [keys[row] for row in task.images])
    original = {row: task.images[place] for row, place in zip(task.images, found, strict=True)}
    copies, targets = defaultdict(list), defaultdict(list)
    for row in task.images:
        copies[original[row]].append(row)
    for row in task.targets:
        targets[original[row]].append(row)
    photos = sorted(copies, key=keys.__getitem__)  # so that ties fall alike in any order
    place = {row: index for index, row in enumerate(photos)}
    units, places = normalize(vectors[photos].float(), dim=1), [place[row] for row in targets]
    if not together:
        return [
            Plan(
                Trial((row,), tuple(photos[n] for n in near)),
                targets[row],
                _if_several(copies[row]),
            )
            for row, near in zip(targets, nearest(units, places, count), strict=True)
        ]
    if len(task.targets) == len(task.images) > 1:
        raise InputError("the method 'issue' needs some images as targets, and others to contrast")
    distractors = tuple(photos[n] for n in _nearest_to_any(units, places, count))
    outside = {row for photo in targets for row in copies[photo]}.difference(task.targets)
    return [Plan(Trial(tuple(targets), distractors), task.targets, sorted(outside))]


def nearest(units: Tensor, rows: Sequence[int], count: int) -> Iterator[list[int]]:
    """For each of the rows, the `count` other unit vectors with the highest cosine, in order."""
    for block in torch.tensor(rows, dtype=torch.long, device=units.device).split(BLOCK):
        similarity = (units[block] @ units.T).scatter_(1, block.unsqueeze(1), -math.inf)
        yield from similarity.topk(min(count, len(units) - 1)).indices.tolist()


def _nearest_to_any(units: Tensor, rows: Sequence[int], count: int) -> list[int]:
    check_size(1, len(rows))
    index = torch.tensor(rows, device=units.device)
    best = [(units[block] @ units.T).amax(dim=0) for block in index.split(BLOCK)]
    similarity = torch.stack(best).amax(dim=0).index_fill(0, index, -math.inf)
    return similarity.topk(min(count, len(units) - len(rows))).indices.tolist()


def _if_several(rows: list[int]) -> list[int]:
    return rows if len(rows) > 1 else []
