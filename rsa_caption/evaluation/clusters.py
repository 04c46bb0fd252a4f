"""Seeded clusters of images that are hard to tell apart. Clusters may share images.

Each maker yields its clusters in a fixed order, so asking for fewer gives the first
of the same ones.
"""

import heapq
import json
import os
import random
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from torch import Tensor
from torch.nn.functional import normalize

from rsa_caption.datasets.groups import VERSION
from rsa_caption.errors import InputError
from rsa_caption.io.ownership import save

Cluster = list[Path]
Item = TypeVar("Item")

FUNCTION_WORDS = frozenset(
    "a an the and or of in on at to by for from with into onto over under up down out off near "  # noqa: SIM905
    "next is are was be being has have his her its their it he she they this that there some "
    "while as who through along around".split()
)


def by_object(objects: Mapping[Path, set[str]], size: int, seed: int) -> Iterator[Cluster]:
    """TS1: random images that share an object, going round the objects from the commonest."""
    holders: dict[str, list[Path]] = {}
    for image, names in objects.items():
        for name in names:
            holders.setdefault(name, []).append(image)
    common = sorted((-len(images), name) for name, images in holders.items() if len(images) >= size)
    rng = random.Random(seed)
    for _ in range(len(objects)):
        yield from (rng.sample(holders[name], size) for _, name in common)


def by_caption(captions: Mapping[Path, Sequence[str]], size: int, seed: int) -> Iterator[Cluster]:
    """TS2: a random image, and those whose captions' content words overlap its most (Jaccard)."""
    words = {
        image: set(" ".join(texts).split()) - FUNCTION_WORDS for image, texts in captions.items()
    }
    order = _shuffled(words, seed)  # also settles ties
    for first in order:
        own = words[first]
        overlap = {i: len(own & words[i]) / (len(own | words[i]) or 1) for i in order if i != first}
        yield [first, *heapq.nlargest(size - 1, overlap, key=overlap.__getitem__)]


def by_features(images: Sequence[Path], vectors: Tensor, size: int, seed: int) -> Iterator[Cluster]:
    """A random image, and its nearest neighbours by the cosine of `vectors` [image, feature]."""
    vectors = normalize(vectors, dim=1)
    for first in _shuffled(range(len(images)), seed):
        nearest = (vectors @ vectors[first]).topk(size).indices.tolist()
        yield [images[row] for row in dict.fromkeys([first, *nearest])][:size]


def at_random(images: Sequence[Path], size: int, seed: int) -> Iterator[Cluster]:
    """Shuffles dealt into clusters: no image comes twice before all have come once."""
    for deal in range(len(images)):
        order = _shuffled(images, seed * len(images) + deal)
        yield from (order[n : n + size] for n in range(0, len(order) - size + 1, size))


def first_different(clusters: Iterable[Cluster], count: int) -> list[Cluster]:
    """The first `count` clusters that are not the same set of images."""
    chosen: dict[frozenset[Path], Cluster] = {}
    for cluster in clusters:
        chosen.setdefault(frozenset(cluster), cluster)
        if len(chosen) == count:
            return list(chosen.values())
    raise InputError(f"the data gives only {len(chosen)} such clusters: lower the count or size")


def save_clusters(clusters: Sequence[Cluster], ids: Sequence[object], path: Path) -> None:
    """Write a file for `--groups`, with paths that start from its folder."""
    folder = path.resolve().parent
    lines = (
        {"id": name, "images": [relative(image, folder) for image in cluster], "version": VERSION}
        for name, cluster in zip(ids, clusters, strict=True)
    )
    save(path, "".join(json.dumps(line) + "\n" for line in lines).encode(), "clusters")


def relative(image: Path, folder: Path) -> str:
    """The way from a folder to an image; on another drive, the image's whole path."""
    path = Path(os.path.relpath(image, folder)) if image.drive == folder.drive else image
    return path.as_posix()


def _shuffled(items: Iterable[Item], seed: int) -> list[Item]:
    order = list(items)
    random.Random(seed).shuffle(order)
    return order
