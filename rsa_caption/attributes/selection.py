"""Choosing the attributes that single out each object of a catalogue."""

import logging
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from rsa_caption.attributes import tabular
from rsa_caption.attributes.catalogue import Catalogue
from rsa_caption.attributes.features import knows
from rsa_caption.attributes.learned import LearnedRSA
from rsa_caption.attributes.messages import Messages, Truths, count_subsets, messages_over
from rsa_caption.attributes.trials import Message
from rsa_caption.errors import InputError, check_range

MAX_SIZE = 4
MAX_COMPARISONS = 10**11  # of a message with an object
ROWS_AT_ONCE = 512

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
    largest = MAX_SIZE if model is None else model._settings.max_size
    max_size = largest if max_size is None else max_size
    check_range(
        "max_size", max_size, 1 if model is None else model._settings.min_size, 64, whole=True
    )
    check_range("cost", cost, 0, tabular.MAX_SCALE)
    _check_work(catalogue, max_size if model is None else largest)
    if speaker is not None and (model is None or not knows(speaker, model.feature_names)):
        log.warning("note: there are no learned habits of the speaker %r", speaker)
    chosen = {} if model is None else dict(_learned(catalogue, model, max_size, speaker))
    rest = [name for name in catalogue.objects if name not in chosen]
    chosen.update(_tabular(catalogue, rest, max_size, cost))
    return [chosen[name] for name in catalogue.objects]


def _tabular(
    catalogue: Catalogue, names: list[str], max_size: int, cost: float
) -> Iterator[tuple[str, Selection]]:
    """s1's best message. Ties go to the shortest, and then to the one of commonest attributes."""
    for name in names:
        words, holds = tuple(sorted(catalogue.objects[name])), catalogue._overlap(name)
        messages = messages_over(words, min(1, len(words)), max_size)
        matches, sizes = _matches(holds, messages), messages.said.sum(axis=1)
        l0 = torch.from_numpy(-np.log(matches))  # a literal listener picks any object that fits
        costs = torch.from_numpy(float(cost) * sizes)
        s1 = tabular.speaker(l0[None], costs, torch.tensor(1.0))[0].numpy()
        tied = np.flatnonzero(s1 >= s1.max() - 1e-9)
        row = tied[np.lexsort((-(messages.said[tied] @ holds.sum(axis=0)), sizes[tied]))[0]]
        yield name, Selection(name, messages.spell(row, words), int(matches[row]) - 1)


def _learned(
    catalogue: Catalogue, model: LearnedRSA, max_size: int, speaker: str | None
) -> Iterator[tuple[str, Selection]]:
    """Skips objects with too few attributes for any of the model's messages."""
    names = [n for n, own in catalogue.objects.items() if len(own) >= model._settings.min_size]
    trials = [catalogue.trial(name, speaker=speaker) for name in names]
    for number, messages, probs in model._distributions(trials):
        name, words = names[number], trials[number].words
        matches = _matches(catalogue._overlap(name), messages)
        too_long = messages.said.sum(axis=1) > max_size
        row = np.lexsort((-probs.numpy(force=True), matches, too_long))[0]
        yield name, Selection(name, messages.spell(row, words), int(matches[row]) - 1)


def _check_work(catalogue: Catalogue, max_size: int) -> None:
    sizes = Counter(catalogue.groups.values())
    work = sum(
        count_subsets(len(own), 1, max_size, repr(name))
        * min(sizes[catalogue.groups[name]], 2 ** len(own))
        for name, own in catalogue.objects.items()
    )
    if work > MAX_COMPARISONS:
        raise InputError(
            f"this catalogue needs {work:.1e} comparisons of a message with an object, and the "
            f"limit is {MAX_COMPARISONS:.0e}: add a column 'group', lower the maximum size, "
            "or leave attributes out"
        )


def _matches(holds: Truths, messages: Messages) -> NDArray[np.int64]:
    """How many objects each message is true of, from the words that hold [object, word]."""
    bits = np.uint64(1) << np.arange(holds.shape[1], dtype=np.uint64)
    patterns, counts = np.unique(holds @ bits, return_counts=True)  # objects that overlap alike
    holds, matches = (patterns[:, None] & bits) > 0, np.zeros(len(messages), dtype=np.float32)
    for start in range(0, len(counts), ROWS_AT_ONCE):
        some = slice(start, start + ROWS_AT_ONCE)
        matches += counts[some].astype(np.float32) @ messages.true_of(holds[some])
    return matches.astype(np.int64)
