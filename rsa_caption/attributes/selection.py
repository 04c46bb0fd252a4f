"""Choosing the attributes that single out each object of a catalogue."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from rsa_caption.attributes import tabular
from rsa_caption.attributes.catalogue import Catalogue
from rsa_caption.attributes.learned import LearnedRSA
from rsa_caption.attributes.messages import Messages, count_subsets, messages_over
from rsa_caption.attributes.tabular import MAX_SCALE
from rsa_caption.attributes.trials import Message
from rsa_caption.decoding.options import check_range
from rsa_caption.errors import InputError

MAX_COMPARISONS = 10**11  # of a message with an object
ROWS_AT_ONCE = 512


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
    max_size: int = 4,
    cost: float = 0.1,
    speaker: str | None = None,
) -> list[Selection]:
    """For each object, at most `max_size` of its attributes.

    Without a model they are tabular s1's choice, at `cost` an attribute. With one, they are what it
    expects `speaker` to say, of the messages that leave the fewest other objects.
    """
    check_range("max_size", max_size, 1, 64, whole=True)
    check_range("cost", cost, 0, MAX_SCALE)
    _check_work(catalogue, max_size)
    shares = Counter(
        (catalogue.groups[name], word) for name, own in catalogue.objects.items() for word in own
    )
    selections = []
    for name, attributes in catalogue.objects.items():
        words = tuple(sorted(attributes))
        messages = messages_over(words, min(1, len(words)), max_size)
        matches = _matches(catalogue, name, messages)
        if model is None or not words:
            commonness = [shares[catalogue.groups[name], word] for word in words]
            row = _tabular_choice(messages, matches, cost, commonness)
        else:
            probs = model.speak(catalogue.trial(name, speaker=speaker))
            offered = np.array(
                [probs.get(messages.spell(m, words), -1) for m in range(len(matches))]
            )
            if (offered < 0).all():
                raise InputError(f"this model's messages are all longer than {max_size}")
            row = int(np.lexsort((-offered, matches, offered < 0))[0])
        selections.append(Selection(name, messages.spell(row, words), int(matches[row]) - 1))
    return selections


def _check_work(catalogue: Catalogue, max_size: int) -> None:
    sizes = Counter(catalogue.groups.values())
    work = sum(
        count_subsets(len(own), 1, max_size, repr(name)) * sizes[catalogue.groups[name]]
        for name, own in catalogue.objects.items()
    )
    if work > MAX_COMPARISONS:
        raise InputError(
            f"this catalogue needs {work:.0e} comparisons of a message with an object, and the "
            f"limit is {MAX_COMPARISONS:.0e}: add a column 'group', lower the maximum size, "
            "or leave attributes out"
        )


def _matches(catalogue: Catalogue, name: str, messages: Messages) -> NDArray[np.int64]:
    """How many objects of the group each message is true of, this one included."""
    holds = catalogue._overlap(name)
    bits = np.uint64(1) << np.arange(holds.shape[1], dtype=np.uint64)
    patterns, counts = np.unique(holds @ bits, return_counts=True)  # objects that overlap alike
    holds, matches = (patterns[:, None] & bits) > 0, np.zeros(len(messages), dtype=np.float32)
    for start in range(0, len(counts), ROWS_AT_ONCE):
        some = slice(start, start + ROWS_AT_ONCE)
        matches += counts[some].astype(np.float32) @ messages.true_of(holds[some])
    return matches.astype(np.int64)


def _tabular_choice(
    messages: Messages, matches: NDArray[np.int64], cost: float, commonness: list[int]
) -> int:
    """s1's best message. Ties go to the shortest, and then to the one of commonest attributes."""
    l0 = torch.from_numpy(-np.log(matches))  # a literal listener picks any object that fits
    sizes = messages.said.sum(axis=1)
    s1 = tabular.speaker(l0[None], torch.from_numpy(float(cost) * sizes), torch.tensor(1.0))[
        0
    ].numpy()
    tied = np.flatnonzero(s1 >= s1.max() - 1e-9)
    return int(tied[np.lexsort((-(messages.said[tied] @ commonness), sizes[tied]))[0]])
