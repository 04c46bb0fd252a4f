"""Choosing the attributes that single out each object of a catalogue."""

import logging
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rsa_caption.attributes.catalogue import Catalogue
from rsa_caption.attributes.features import knows
from rsa_caption.attributes.learned import LearnedRSA
from rsa_caption.attributes.messages import Messages, Truths, messages_over
from rsa_caption.attributes.tabular import MAX_SCALE
from rsa_caption.attributes.trials import Message, count_subsets
from rsa_caption.errors import InputError, check_range

MAX_SIZE = 4
MAX_COMPARISONS = 10**11  # of a message with an object
PATTERNS_AT_ONCE = 512

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Selection:
    """What to say of one object."""

    name: str
    attributes: Message
    confusable: int  # how many others of its group have all these attributes

    @property
    def distinct(self) -> bool:
        """Whether the attributes single the object out."""
        return self.confusable == 0


def select(
    catalogue: Catalogue,
    model: LearnedRSA | None = None,
    *,
    max_size: int | None = None,
    cost: float = 0.1,
    speaker: str | None = None,
) -> list[Selection]:
    """For each object, at most `max_size` of its attributes: by default 4, or the model's limit.

    Without a model they are tabular s1's choice, at `cost` an attribute. With one, they are what it
    expects `speaker` to say, of the messages that leave the fewest other objects.
    """
    settings = None if model is None else model.settings
    if max_size is None:
        max_size = settings.max_size if settings else MAX_SIZE
    check_range("max_size", max_size, settings.min_size if settings else 1, 64, whole=True)
    check_range("cost", cost, 0, MAX_SCALE)
    _check_work(catalogue, settings.max_size if settings else max_size)
    if speaker is not None and (model is None or not knows(speaker, model.feature_names)):
        log.warning("note: there are no learned habits of the speaker %r", speaker)

    learned = {} if model is None else dict(_learned(catalogue, model, max_size, speaker))
    return [
        learned.get(name) or _tabular(catalogue, name, max_size, cost) for name in catalogue.objects
    ]


def _tabular(catalogue: Catalogue, name: str, max_size: int, cost: float) -> Selection:
    """s1's best message. Ties go to the shortest, and then to the one of commonest attributes."""
    words = tuple(sorted(catalogue.objects[name]))
    holds = catalogue.overlap(name)
    messages = messages_over(words, min(1, len(words)), max_size)
    matches = _matches(holds, messages)
    sizes = messages.said.sum(axis=1)
    l0 = -np.log(matches)  # a literal listener picks any object that fits
    s1 = l0 - cost * sizes  # not normalised
    tied = np.flatnonzero(s1 >= s1.max() - 1e-9)
    commonness = messages.said[tied] @ holds.sum(axis=0)
    best = tied[_least(sizes[tied], -commonness)]
    return Selection(name, messages.spell(best, words), confusable=int(matches[best]) - 1)


def _learned(
    catalogue: Catalogue, model: LearnedRSA, max_size: int, speaker: str | None
) -> Iterator[tuple[str, Selection]]:
    """The model's choice by name, for each object with enough attributes to make a message."""
    min_size = model.settings.min_size
    names = [name for name, attributes in catalogue.objects.items() if len(attributes) >= min_size]
    trials = [catalogue.trial(name, speaker=speaker) for name in names]
    for number, messages, probs in model.distributions(trials):
        name = names[number]
        matches = _matches(catalogue.overlap(name), messages)
        too_long = messages.said.sum(axis=1) > max_size
        best = _least(too_long, matches, -probs.numpy(force=True))
        attributes = messages.spell(best, trials[number].words)
        yield name, Selection(name, attributes, confusable=int(matches[best]) - 1)


def _least(*keys: NDArray[Any]) -> int:
    """The index of the least first key. Each later key breaks the ties that are left."""
    return int(np.lexsort(keys[::-1])[0])


def _check_work(catalogue: Catalogue, max_size: int) -> None:
    group_sizes = Counter(catalogue.groups.values())
    work = 0
    for name, attributes in catalogue.objects.items():
        patterns = min(group_sizes[catalogue.groups[name]], 2 ** len(attributes))  # see `_matches`
        work += count_subsets(len(attributes), 1, max_size, repr(name)) * patterns
    if work > MAX_COMPARISONS:
        raise InputError(
            f"this catalogue needs {work:.1e} comparisons of a message with an object, and the "
            f"limit is {MAX_COMPARISONS:.0e}: add a column 'group', lower the maximum size, "
            "or leave attributes out"
        )


def _matches(holds: Truths, messages: Messages) -> NDArray[np.int64]:
    """How many objects each message is true of, from the words that hold [object, word]."""
    # Objects with the same pattern of words are compared once. Bit masks make them quick to find.
    bits = np.uint64(1) << np.arange(holds.shape[1], dtype=np.uint64)
    masks, counts = np.unique(holds @ bits, return_counts=True)
    patterns = (masks[:, None] & bits) > 0  # [pattern, word]
    matches = np.zeros(len(messages), dtype=np.float32)
    for start in range(0, len(counts), PATTERNS_AT_ONCE):
        some = slice(start, start + PATTERNS_AT_ONCE)
        matches += counts[some].astype(np.float32) @ messages.true_of(patterns[some])
    return matches.astype(np.int64)
