"""Comparing chosen attributes with a person's. Both are multisets."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
from scipy.stats import wilcoxon

from rsa_caption.attributes.trials import Message, type_of


def exact(chosen: Message, said: Message) -> float:
    """1 if they are the same, in any order."""
    return 1.0 if Counter(chosen) == Counter(said) else 0.0


def dice(chosen: Message, said: Message) -> float:
    """Twice the overlap over the sum of the sizes; 1 if both are empty."""
    sizes = len(chosen) + len(said)
    return 2 * (Counter(chosen) & Counter(said)).total() / sizes if sizes else 1.0


def signed_rank_p(first: Sequence[float], second: Sequence[float]) -> float:
    """Two-sided, for paired scores."""
    gaps = np.subtract(first, second).round(12)  # equal gaps must tie, despite rounding
    return float(wilcoxon(gaps, method="approx").pvalue) if gaps.any() else 1.0


def errors_by_type(pairs: Iterable[tuple[Message, Message]]) -> tuple[Counter[str], Counter[str]]:
    """From (chosen, said): how often each type was left out, and how often it was added."""
    omitted = Counter[str]()
    added = Counter[str]()
    for chosen, said in pairs:
        omitted.update(map(type_of, set(said).difference(chosen)))
        added.update(map(type_of, set(chosen).difference(said)))
    return omitted, added
