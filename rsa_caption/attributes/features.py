"""The built-in features.

A function here yields `(name, term, value)`: the named feature gains `value` for every message of
which the term holds (see `Terms`). So a referent's features are listed once, not once a message.
"""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache

import numpy as np

from rsa_caption.attributes.messages import Messages, Numbers, Truths, terms_for, types_in
from rsa_caption.attributes.trials import Context, Message, Referent, type_of

FAMILIES = ("basic", "generation", "context", "speaker")

Entries = Iterator[tuple[str, int, float]]
FeatureFunction = Callable[[Referent, frozenset[str], Context], Mapping[str, float]]


def basic(attribute: str, words: Message) -> Entries:
    """One of the referent's attributes, with each word of the message."""
    for number, word in enumerate(words):
        yield f"is {attribute}, says {word}", number, 1


def generation(own_types: frozenset[str], word_types: Message) -> Entries:
    """The types that are mentioned, alone and in pairs, and the size.

    A type of the referent's that is not mentioned counts as omitted. With x and y for two types'
    mentions, the pairs are xy, x(1 - y) and (1 - x)(1 - y), less constants, which S0 cancels.
    """
    terms = terms_for(word_types)
    for size, term in enumerate(terms.size):
        yield f"size {size}", term, 1
    for name, term in terms.mention.items():
        yield f"mentions {name}", term, 1
    names = sorted(own_types.union(word_types), key=lambda name: (name.casefold(), name))
    for a, b in itertools.combinations(names, 2):
        x = terms.mention.get(a)
        y = terms.mention.get(b)
        xy = terms.pair.get((a, b), terms.pair.get((b, a)))
        sums = {f"mentions {a} and {b}": [(xy, 1)]}
        if b in own_types:
            sums[f"mentions {a}, omits {b}"] = [(x, 1), (xy, -1)]
        if a in own_types:
            sums[f"mentions {b}, omits {a}"] = [(y, 1), (xy, -1)]
        if a in own_types and b in own_types:
            sums[f"omits {a} and {b}"] = [(x, -1), (y, -1), (xy, 1)]
        for name, parts in sums.items():
            yield from ((name, part, sign) for part, sign in parts if part is not None)


def rules_out(word: str, referent: Referent) -> bool:
    """Whether the word is known to be false: "size:small" is not, of a thing with no size given."""
    if word in referent:
        return False
    return ":" not in word or type_of(word) in types_of(referent)


@lru_cache(maxsize=2**16)
def types_of(referent: Referent) -> frozenset[str]:
    """The types that a referent has a value for."""
    return frozenset(types_in(tuple(referent)))


def context(referent: Referent, others: tuple[Referent, ...], words: Message) -> Entries:
    """Whether each word is true, and how many of the other referents it rules out."""
    excluded = {
        word: {n for n, other in enumerate(others) if rules_out(word, other)}
        for word in words
        if word in referent
    }
    for number, (word, name) in enumerate(zip(words, types_in(words), strict=True)):
        if word not in referent:
            fault = "false word" if rules_out(word, referent) else "word of a missing type"
            yield fault, number, 1
            continue
        yield f"true {name}", number, 1
        if others:
            yield f"word rules out {len(excluded[word])}", number, 1
            yield f"share that {name} rules out", number, len(excluded[word]) / len(others)
        by_other_words = [out for other, out in excluded.items() if other != word]
        if excluded[word].difference(*by_other_words):  # it alone rules some referent out
            yield "word is needed", number, 1
            yield f"{name} is needed", number, 1


def singles_out(referents: Sequence[Referent], words: Message, messages: Messages) -> Truths:
    """[referent, message]: whether the message rules out every referent but this one."""
    allowed = [[not rules_out(word, referent) for word in words] for referent in referents]
    left = messages.true_of(np.array(allowed, dtype=bool))
    return np.asarray(left & (left.sum(axis=0) == 1))


def singling_out(messages: Numbers) -> Entries:
    """For the messages that `singles_out` finds. Its columns are whole messages, not terms."""
    return (("singles out", message, 1) for message in messages)


def knows(speaker: str, feature_names: Sequence[str]) -> bool:
    """Whether a model has learned this speaker's habits."""
    return _word_cost_name(speaker).casefold() in map(str.casefold, feature_names)


def _word_cost_name(speaker: str) -> str:
    return f"cost of a word to {speaker}"


def habits(speaker: str, word_types: Message) -> Entries:
    """What a word, and each type, costs this speaker beyond what it costs anyone."""
    for number in range(len(word_types)):
        yield _word_cost_name(speaker), number, 1
    for name, term in terms_for(word_types).mention.items():
        yield f"cost of {name} to {speaker}", term, 1


def costs(word_types: Message) -> Entries:
    """What each type, each pair of types and each size of message costs."""
    terms = terms_for(word_types)
    for name, term in terms.mention.items():
        yield f"cost of {name}", term, 1
    for pair, term in terms.pair.items():
        yield f"cost of {' with '.join(sorted(pair, key=str.casefold))}", term, 1
    for size, term in enumerate(terms.size):
        yield f"cost of size {size}", term, 1


def salience(referent: Referent) -> Entries:
    """What each attribute adds to a referent's log prior."""
    for attribute in sorted(referent):
        yield f"prior of {attribute}", 0, 1
