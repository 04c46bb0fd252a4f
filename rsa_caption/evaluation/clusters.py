"""Seeded clusters of images that are hard to tell apart. Clusters may share images.

Each maker yields its clusters in a fixed order, so asking for fewer gives the first
of the same ones.
"""

import heapq
import os
import random
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from torch import Tensor
from torch.nn.functional import normalize

from rsa_caption.datasets.groups import VERSION, read_groups
from rsa_caption.errors import InputError, check_range
from rsa_caption.evaluation.data import Data
from rsa_caption.evaluation.objects import objects_named
from rsa_caption.evaluation.testset import TestSet
from rsa_caption.io.ownership import save
from rsa_caption.io.records import as_json_records
from rsa_caption.options import MAX_DISTRACTORS

Cluster = list[Path]

KINDS = ("ts1", "ts2", "neighbours", "random")
MAX_CLUSTERS = 100_000
FUNCTION_WORDS = frozenset(
    "a an the and or of in on at to by for from with into onto over under up down out off near "  # noqa: SIM905
    "next is are was be being has have his her its their it he she they this that there some "
    "while as who through along around".split()
)


def draw_clusters(
    data: Data, kind: str, count: int, size: int, seed: int, embed: Callable[[list[Path]], Tensor]
) -> TestSet:
    """Draw clusters of a kind. `embed` gives images' embeddings, and only neighbours need it."""
    images = list(data.captions)
    check_range("count", count, 1, MAX_CLUSTERS, whole=True)
    check_range("size", size, 2, min(len(images), MAX_DISTRACTORS), whole=True)
    origin = f"{kind},size {size},seed {seed}"
    if kind == "random":
        clusters = at_random(images, size, seed)
    elif kind == "neighbours":
        clusters = by_features(images, embed(images), size, seed)
    elif kind == "ts1" and data.objects:
        clusters = by_object(data.objects, size, seed)
        origin += f",objects from the labels in {data.objects_file}"
    elif not any(data.captions.values()):
        raise InputError(
            f"{kind} clusters need reference captions, which {data.name} lacks: "
            "use neighbours, random or a groups file"
        )
    elif kind == "ts1":
        objects = {image: objects_named(texts) for image, texts in data.captions.items()}
        clusters = by_object(objects, size, seed)
        origin += ",objects from the captions' nouns"
    else:
        clusters = by_caption(data.captions, size, seed)
    ids: list[str | int] = [str(n) for n in range(1, count + 1)]
    return TestSet(data, first_different(clusters, count), ids, origin)


def read_clusters(data: Data, path: Path) -> TestSet:
    """Take the clusters of a groups file."""
    if not path.exists():
        raise InputError(f"clusters must be one of {', '.join(KINDS)} or a groups file, not {path}")
    groups = read_groups(path)
    clusters = [[Path(member.identity) for member in group.members] for group in groups]
    for group, cluster in zip(groups, clusters, strict=True):
        if len(cluster) < 2:
            raise InputError(f"{path}: the group {group.id!r} has one image, so it has no rival")
        if unknown := [image for image in cluster if image not in data.captions]:
            raise InputError(f"{path}: {unknown[0]} is not an image of {data.name}")
    return TestSet(data, clusters, [group.id for group in groups], f"from {path.name}")


def by_object(objects: Mapping[Path, set[str]], size: int, seed: int) -> Iterator[Cluster]:
    """TS1: random images that share an object, going round the objects from the commonest."""
    holders = defaultdict(list)
    for image, names in objects.items():
        for name in names:
            holders[name].append(image)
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
    for first in _shuffled(images, seed):
        rows = (vectors @ vectors[images.index(first)]).topk(size).indices.tolist()
        yield [first, *(images[row] for row in rows if images[row] != first)][:size]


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
    groups = (
        {"id": name, "images": [_relative(image, folder) for image in cluster], "version": VERSION}
        for name, cluster in zip(ids, clusters, strict=True)
    )
    save(path, as_json_records(groups, "jsonl"), "clusters")


def _relative(image: Path, folder: Path) -> str:
    """The way from a folder to an image; on another drive, the image's whole path."""
    path = Path(os.path.relpath(image, folder)) if image.drive == folder.drive else image
    return path.as_posix()


def _shuffled(images: Iterable[Path], seed: int) -> list[Path]:
    order = list(images)
    random.Random(seed).shuffle(order)
    return order
