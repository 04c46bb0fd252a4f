"""Intervals and paired tests. The unit is the cluster, since its items are not independent.

Both are read from one list: the score on each subset of the clusters (Hartigan's subsample
method). So a difference has a p of at most 0.05 exactly when its 95% interval leaves out zero.

For a mean, this is the paired randomisation test, and the interval holds the differences that the
test does not reject. Swapping two systems on some clusters makes their total difference no smaller
just when the difference on those clusters is at most zero. For BLEU, or where two systems are
scored on different items, the test is approximate.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from rsa_caption.ngrams import Floats

SUBSETS = 2**12  # at most, which is all of them for up to 12 clusters
TAIL = 0.025  # on each side of an interval
DECIMALS = 9  # scores are rounded, so that equal ones tie


class Estimate(NamedTuple):
    """A value with its 95% interval, which fewer than six clusters cannot give."""

    value: float
    low: float | None = None
    high: float | None = None
    p: float | None = None  # for a difference: two-sided, against there being none


def mean(sums: Floats) -> Floats:
    """From summed (value, 1) pairs [..., 2]. It is NaN where no item has a value."""
    with np.errstate(invalid="ignore"):
        return sums[..., 0] / sums[..., 1]


@dataclass(frozen=True)
class Measure:
    """A corpus score, as a function of counts that add up over clusters."""

    counts: Floats  # [cluster, count]
    score: Callable[[Floats], Floats]
    scale: float

    @classmethod
    def of(
        cls,
        clusters: Sequence[int],
        counts: Sequence[Sequence[float]],
        score: Callable[[Floats], Floats] = mean,
        scale: float = 100,
    ) -> "Measure":
        """From each item's cluster and counts."""
        sums = np.zeros((max(clusters) + 1, len(counts[0])))
        np.add.at(sums, list(clusters), np.asarray(counts, dtype=float))
        return cls(sums, score, scale)

    def estimate(self) -> Estimate:
        """The score, with its interval."""
        return _summary(self._value, self._by_subset)._replace(p=None)

    def minus(self, other: "Measure") -> Estimate:
        """The paired difference, with its interval and p."""
        return _summary(self._value - other._value, self._by_subset - other._by_subset)

    @property
    def _value(self) -> float:
        return self.scale * float(self.score(self.counts.sum(axis=0)))

    @cached_property
    def _by_subset(self) -> Floats:
        """The score on each subset of the clusters. It is NaN where the subset has no items."""
        sums = np.stack([np.dot(subset, self.counts) for subset in _subsets(len(self.counts))])
        return np.where(sums.any(axis=1), self.scale * self.score(sums), np.nan)


def _subsets(clusters: int) -> Iterator[ArrayLike]:
    """Masks [cluster], the same for every system: all of them, or the empty one and a sample."""
    if 2**clusters <= SUBSETS:
        yield from itertools.product((0, 1), repeat=clusters)
        return
    yield np.zeros(clusters)
    rng = np.random.default_rng(0)
    for _ in range(SUBSETS - 1):
        yield rng.integers(2, size=clusters)


def _summary(value: float, by_subset: Floats) -> Estimate:
    value = round(value, DECIMALS)
    by_subset = by_subset.round(DECIMALS)
    # A subset with no score could lie anywhere, so it counts in both tails.
    rising = np.sort(np.nan_to_num(by_subset, nan=-np.inf))
    falling = np.sort(np.nan_to_num(by_subset, nan=np.inf))[::-1]
    in_smaller_tail = int(min((rising <= 0).sum(), (falling >= 0).sum()))
    p = min(1.0, 2 * in_smaller_tail / len(by_subset))

    left_out = int(TAIL * len(by_subset))
    if np.isnan(by_subset).sum() > left_out:
        return Estimate(value, p=p)
    return Estimate(value, float(rising[left_out]), float(falling[left_out]), p)
