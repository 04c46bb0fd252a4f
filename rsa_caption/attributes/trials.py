"""What a speaker faces: a target among distractors, each a set of attributes."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from rsa_caption.errors import InputError

Referent = frozenset[str]
Message = tuple[str, ...]

MAX_WORDS = 64
MAX_MESSAGES = 20_000


def type_of(attribute: str) -> str:
    """The part before the colon. An attribute without one is its own type."""
    return attribute.partition(":")[0]


def attributes_in(values: Iterable[str]) -> Message:
    """The values as a tuple, checked to be attributes and not the letters of one."""
    if not isinstance(values, str | dict):
        attributes = tuple(values)
        if all(isinstance(attribute, str) for attribute in attributes):
            return attributes
    raise InputError(f"give attributes as a list or set such as ['colour:red'], not {values!r}")


def as_referent(values: Iterable[str]) -> Referent:
    """The values as a set of attributes."""
    return values if isinstance(values, frozenset) else frozenset(attributes_in(values))


@dataclass(frozen=True, init=False)
class Trial:
    """One act of reference. `description` is what was said, and is read only in training.

    Messages are subsets of `words`, which are the target's attributes unless given.
    """

    target: Referent
    distractors: tuple[Referent, ...]
    description: Message | None
    speaker: str | None
    words: Message

    def __init__(
        self,
        target: Iterable[str],
        distractors: Iterable[Iterable[str]] = (),
        description: Iterable[str] | None = None,
        speaker: str | None = None,
        words: Iterable[str] | None = None,
    ) -> None:
        target = as_referent(target)
        self.__dict__.update(
            target=target,
            distractors=tuple(map(as_referent, distractors)),
            description=None if description is None else attributes_in(description),
            speaker=speaker,
            words=tuple(sorted(target if words is None else set(attributes_in(words)))),
        )


class Context(NamedTuple):
    """What a feature function may know of a trial. It does not tell which is the target."""

    referents: tuple[Referent, ...]
    speaker: str | None


def count_subsets(words: int, smallest: int, largest: int, what: str = "an object") -> int:
    """How many messages the words make. Refuses too many, before any is built."""
    if words > MAX_WORDS:
        raise InputError(f"{what} has {words} attributes, and the limit is {MAX_WORDS}")
    count = sum(math.comb(words, size) for size in range(smallest, min(largest, words) + 1))
    if count > MAX_MESSAGES:
        advice = ", or lower the maximum size" if largest < words else ""
        raise InputError(
            f"{what} has {words} attributes, which make {count:,} messages, and the limit is "
            f"{MAX_MESSAGES:,}: leave some out{advice}"
        )
    return count
