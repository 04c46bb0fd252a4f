"""From a finished beam to ranked captions."""

import math
from dataclasses import dataclass

from rsa_caption.decoding.options import Options
from rsa_caption.errors import InputError
from rsa_caption.speakers.vocabulary import Vocabulary


@dataclass(frozen=True)
class Hypothesis:
    """A caption that the search found.

    Attributes:
        text: The caption.
        score: The sum of its symbols' scores (log S1, or log S0), divided by
            `length ** length_penalty`. The length counts the end symbol and not the prefix.
        truncated: It had not ended at `max_length`, and was cut at a word boundary. Its score
            is that of all the symbols searched.
    """

    text: str
    score: float
    truncated: bool


def rank_hypotheses(
    rows: list[list[int]], sums: list[float], vocabulary: Vocabulary, options: Options, forced: int
) -> list[Hypothesis]:
    """A beam's captions, best first."""
    hypotheses = []
    for symbols, total in zip(rows, sums, strict=True):
        if total > -math.inf:
            ended = vocabulary.end in symbols
            length = symbols.index(vocabulary.end) + 1 if ended else len(symbols)
            text = vocabulary.decode(symbols[: length - 1]) if ended else _cut(symbols, vocabulary)
            score = total / (length - forced) ** options.length_penalty
            hypotheses.append(Hypothesis(text, score, truncated=not ended))
    if not hypotheses:
        raise InputError("no caption that the options allow has a finite score")
    return best_first(hypotheses)


def best_first(hypotheses: list[Hypothesis]) -> list[Hypothesis]:
    """The different captions: whole ones first, then by score."""
    best: dict[str, Hypothesis] = {}
    for hypothesis in sorted(hypotheses, key=lambda h: (h.truncated, -h.score)):
        best.setdefault(hypothesis.text, hypothesis)
    return list(best.values())


def _cut(symbols: list[int], vocabulary: Vocabulary) -> str:
    """The whole words within the limit. The one symbol past it shows whether the last is whole."""
    within, beyond = vocabulary.decode(symbols[:-1]), vocabulary.decode(symbols)
    if beyond[len(within) :].startswith(" "):
        return within
    return within.rpartition(" ")[0] or within
