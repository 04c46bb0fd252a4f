"""A test set: clusters of a data set's images, with the references to score against."""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from torch import Tensor

from rsa_caption.datasets.groups import read_groups
from rsa_caption.datasets.references import References
from rsa_caption.errors import InputError, check_range
from rsa_caption.evaluation import clusters as makers
from rsa_caption.evaluation.clusters import Cluster
from rsa_caption.evaluation.objects import Labels, objects_named
from rsa_caption.options import MAX_DISTRACTORS

KINDS = ("ts1", "ts2", "neighbours", "random")
MAX_CLUSTERS = 100_000


class Item(NamedTuple):
    """One image of one cluster as the target."""

    cluster: int
    images: list[int]  # into `TestSet.images`: the target, then the rest of its cluster


@dataclass(frozen=True)
class TestSet:
    """Every image of every cluster is the target once."""

    references: References
    clusters: list[Cluster]
    ids: list[str | int]
    origin: str  # how the clusters were made

    @cached_property
    def images(self) -> list[Path]:
        return list(dict.fromkeys(image for cluster in self.clusters for image in cluster))

    @cached_property
    def cluster_indices(self) -> list[list[int]]:
        """The clusters, as indices into `images`."""
        index = {image: index for index, image in enumerate(self.images)}
        return [[index[image] for image in cluster] for cluster in self.clusters]

    @cached_property
    def items(self) -> list[Item]:
        return [
            Item(number, [target, *(other for other in cluster if other != target)])
            for number, cluster in enumerate(self.cluster_indices)
            for target in cluster
        ]

    @cached_property
    def targets(self) -> list[Path]:
        """Each item's target."""
        return [image for cluster in self.clusters for image in cluster]

    @cached_property
    def first_items(self) -> list[int]:
        """For each image, the first item that has it as the target. Labels count only these."""
        first: dict[Path, int] = {}
        for number, image in enumerate(self.targets):
            first.setdefault(image, number)
        return list(first.values())

    @cached_property
    def digest(self) -> str:
        """Of the references and the clusters, wherever the files lie and however they were made."""
        names = self.references.names
        captions = [(names[image], texts) for image, texts in self.references.captions.items()]
        content = [captions, [[names[image] for image in cluster] for cluster in self.clusters]]
        return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:8]

    @property
    def signature(self) -> str:
        clusters = f"{len(self.clusters)},{self.origin}"
        return f"data={self.references.name}|clusters={clusters}|set={self.digest}"


def make_test_set(
    references: References,
    kind: str,
    count: int,
    size: int,
    seed: int,
    labels: Labels | None,
    embed: Callable[[Sequence[Path]], Tensor],
) -> TestSet:
    """Draw clusters of a kind. `embed` gives images' embeddings, and only neighbours need it."""
    captions, images = references.captions, list(references.captions)
    check_range("count", count, 1, MAX_CLUSTERS, whole=True)
    check_range("size", size, 2, min(len(images), MAX_DISTRACTORS), whole=True)
    origin = f"{kind},size {size},seed {seed}"
    needs_captions = kind == "ts2" or (kind == "ts1" and not labels)
    if needs_captions and not any(captions.values()):
        raise InputError(
            f"{kind} clusters need reference captions, which {references.name} lacks: "
            "use neighbours, random or a groups file"
        )
    if kind == "ts1" and labels:
        clusters = makers.by_object(labels.objects, size, seed)
        origin += f",objects from the labels in {labels.source}"
    elif kind == "ts1":
        objects = {image: objects_named(texts) for image, texts in captions.items()}
        clusters = makers.by_object(objects, size, seed)
        origin += ",objects from the captions' nouns"
    elif kind == "ts2":
        clusters = makers.by_caption(captions, size, seed)
    elif kind == "neighbours":
        clusters = makers.by_features(images, embed(images), size, seed)
    else:
        clusters = makers.at_random(images, size, seed)
    chosen = makers.first_different(clusters, count)
    return TestSet(references, chosen, [str(n) for n in range(1, count + 1)], origin)


def read_test_set(references: References, path: Path) -> TestSet:
    """Take the clusters of a groups file."""
    if not path.exists():
        raise InputError(f"clusters must be one of {', '.join(KINDS)} or a groups file, not {path}")
    groups = read_groups(path)
    clusters = [[Path(member.identity) for member in group.members] for group in groups]
    for group, cluster in zip(groups, clusters, strict=True):
        if len(cluster) < 2:
            raise InputError(
                f"{path}: the group {group.id!r} has one image, and nothing to rival it"
            )
        if unknown := [image for image in cluster if image not in references.captions]:
            raise InputError(f"{path}: {unknown[0]} is not an image of {references.name}")
    return TestSet(references, clusters, [group.id for group in groups], f"from {path.name}")
