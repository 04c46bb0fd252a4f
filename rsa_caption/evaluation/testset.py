"""A test set: clusters of a data set's images, each of which is the target once."""

import hashlib
import json
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from rsa_caption.evaluation.data import Data
from rsa_caption.evaluation.statistics import Measure


class TestSet:
    """The clusters. `targets`, `names` and `cluster_of` have an entry for each caption to write."""

    def __init__(
        self, data: Data, clusters: list[list[Path]], ids: list[str | int], origin: str
    ) -> None:
        self.data = data
        self.clusters = clusters
        self.ids = ids
        self.origin = origin  # how the clusters were made
        self.targets = [image for cluster in clusters for image in cluster]
        self.names = [data.names[image] for image in self.targets]
        self.cluster_of = [number for number, cluster in enumerate(clusters) for _ in cluster]
        self.images = list(dict.fromkeys(self.targets))
        index = {image: index for index, image in enumerate(self.images)}
        self.groups = [[index[image] for image in cluster] for cluster in clusters]  # of `images`

    @cached_property
    def first_targets(self) -> list[int]:
        """For each image, its first place among the targets. Labels count only these."""
        first: dict[Path, int] = {}
        for number, image in enumerate(self.targets):
            first.setdefault(image, number)
        return list(first.values())

    def mean(self, values: Iterable[float | None], scale: float = 100) -> Measure:
        """From a value for each target, the mean of those that are not None, as a percentage."""
        counts = [(0, 0) if value is None else (value, 1) for value in values]
        return Measure.of(self.cluster_of, counts, scale=scale)

    @property
    def signature(self) -> str:
        """Its `set` is a digest of the references and clusters, wherever the files lie."""
        names = self.data.names
        captions = [(names[image], texts) for image, texts in self.data.captions.items()]
        content = [captions, [[names[image] for image in cluster] for cluster in self.clusters]]
        digest = hashlib.sha256(json.dumps(content).encode()).hexdigest()[:8]
        return f"data={self.data.name}|clusters={len(self.clusters)},{self.origin}|set={digest}"
