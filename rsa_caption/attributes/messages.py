"""Candidate messages: the subsets of some words, as a truth table [message, word]."""

import itertools
from collections.abc import Sequence
from functools import cached_property, lru_cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rsa_caption.attributes.trials import Message, count_subsets, type_of

Truths = NDArray[np.bool_]
Numbers = tuple[int, ...]


@lru_cache(maxsize=64)
def subsets(words: int, smallest: int, largest: int) -> tuple[Numbers, ...]:
    """Each message as its words' numbers, shortest first."""
    count_subsets(words, smallest, largest)
    sizes = range(smallest, min(largest, words) + 1)
    return tuple(m for size in sizes for m in itertools.combinations(range(words), size))


class Terms:
    """Numbers the facts about a message that the built-in features are sums of.

    In order, they are: that a word is said, for each word; that a type is mentioned, for each type;
    that two types are both mentioned, for each pair; that the message has a size, for each size.
    """

    def __init__(self, types: Sequence[str]) -> None:
        """From the type of each word."""
        self.types = list(dict.fromkeys(types))
        self.kinds = tuple(self.types.index(name) for name in types)  # each word's type, numbered
        number = itertools.count(len(types))  # the words come first
        self.mention = {name: next(number) for name in self.types}
        self.pair = {pair: next(number) for pair in itertools.combinations(self.types, 2)}
        self.size = [next(number) for _ in range(len(types) + 1)]


@lru_cache(maxsize=1024)
def types_in(words: Message) -> Message:
    """The type of each word."""
    return tuple(map(type_of, words))


terms_for = lru_cache(maxsize=256)(Terms)


class Messages:
    """Messages over numbered words. Trials whose words have the same pattern of types share one."""

    def __init__(self, members: Sequence[Numbers], kinds: Numbers) -> None:
        self.members = members
        self.kinds = kinds
        self.said: Truths = np.zeros((len(members), len(kinds)), dtype=bool)  # [message, word]
        # For each word of each message, the message's number and the word's.
        messages = np.repeat(np.arange(len(members)), [len(member) for member in members])
        words = np.fromiter(itertools.chain(*members), dtype=int)
        self.said[messages, words] = True

    def __len__(self) -> int:
        return len(self.members)

    @cached_property
    def index(self) -> dict[Numbers, int]:
        """Each message's number."""
        return {member: number for number, member in enumerate(self.members)}

    @cached_property
    def terms(self) -> Tensor:
        """[term, message]: which of the `Terms` hold of each message."""
        kinds = np.arange(len(set(self.kinds)))
        mentions = (kinds[:, None] == np.array(self.kinds)) @ self.said.T
        first, second = np.triu_indices(len(kinds), k=1)
        sizes = np.arange(len(self.kinds) + 1)[:, None] == self.said.sum(axis=1)
        facts = [self.said.T, mentions, mentions[first] & mentions[second], sizes]
        return torch.from_numpy(np.ascontiguousarray(np.concatenate(facts), dtype=np.float32))

    def spell(self, message: int, words: Message) -> Message:
        """One of the messages, in a trial's words."""
        return tuple(words[number] for number in self.members[message])

    def true_of(self, holds: Truths) -> Truths:
        """The lexicon [referent, message], from the words that hold [referent, word]."""
        lacking = torch.from_numpy(~holds).float() @ torch.from_numpy(self.said).float().T
        return np.asarray(lacking == 0)

    def expected_dice(self, probs: Tensor) -> Tensor:
        """Each message's mean Dice with one drawn from `probs` [message].

        Dice is linear in the overlap once both sizes are fixed, so no pair of messages is formed.
        """
        said = torch.from_numpy(self.said).to(probs)
        sizes = said.sum(dim=1)
        every_size = torch.arange(said.size(1) + 1).to(probs)
        by_size = probs.where(every_size[:, None] == sizes, 0)  # [size, message]
        joint = by_size @ said  # P(the drawn message has this size and this word), [size, word]
        overlap = said @ joint.T  # [message, size]
        dice = (2 * overlap / (sizes[:, None] + every_size).clamp(min=1)).sum(dim=1)
        return dice + probs.where(sizes == 0, 0)  # the Dice of two empty messages is 1


@lru_cache(maxsize=64)
def _shared(kinds: Numbers, smallest: int, largest: int, extra: tuple[Numbers, ...]) -> Messages:
    return Messages(subsets(len(kinds), smallest, largest) + extra, kinds)


def messages_over(
    words: Message, smallest: int, largest: int, extra: tuple[Numbers, ...] = ()
) -> Messages:
    """The subsets of the words within those sizes, and then the `extra` ones."""
    subsets(len(words), smallest, largest)  # refuses too many words before their pairs are listed
    return _shared(terms_for(types_in(words)).kinds, smallest, largest, extra)
