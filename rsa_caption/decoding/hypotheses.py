"""From a finished beam to ranked captions."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

from rsa_caption.decoding.options import Options
from rsa_caption.errors import InputError
from rsa_caption.speakers.vocabulary import Vocabulary

LONG_WORD = 4  # characters; shorter words are mostly grammar, which may repeat


@dataclass(frozen=True)
class Hypothesis:
    """A caption that the search found.

    Attributes:
        text: The caption.
        score: The sum of its symbols' scores (log S1, or log S0), less any repeat penalty, over
            `length ** length_penalty`. The length counts the end symbol and not the prefix.
            The listener's verdict on the whole caption is added, where the options ask for it.
        truncated: It had not ended at `max_length`, and was cut at a word boundary. Its score
            is that of all the symbols searched. Or no natural ending fitted `max_characters`.
    """

    text: str
    score: float
    truncated: bool


Path = tuple[list[int], float, float]  # symbols, their summed score, and log L0(target)


def rank_hypotheses(
    beam: Iterable[Path],
    endings: Iterable[tuple[Path, bool]],
    vocabulary: Vocabulary,
    options: Options,
    forced: int,
) -> list[Hypothesis]:
    """Captions, best first, from the final beam.

    If the best does not end within `max_characters`, the earlier `endings` compete too. Each
    comes with whether it is natural, and the others count as truncated.
    """

    def hypotheses(paths: Iterable[Path]) -> list[Hypothesis]:
        return [_hypothesis(p, vocabulary, options, forced) for p in paths if p[1] > -math.inf]

    ranked = best_first(hypotheses(beam))
    if ranked and (most := options.max_characters):
        if ranked[0].truncated or len(ranked[0].text) > most:
            for path, natural in endings:
                ranked += [replace(h, truncated=not natural) for h in hypotheses([path])]
        ranked = best_first([hypothesis for hypothesis in ranked if len(hypothesis.text) <= most])
    if not ranked:
        raise InputError("no caption that the options allow has a finite score")
    return ranked


def _hypothesis(path: Path, vocabulary: Vocabulary, options: Options, forced: int) -> Hypothesis:
    symbols, total, l0 = path
    ended = vocabulary.end in symbols
    length = symbols.index(vocabulary.end) + 1 if ended else len(symbols)
    text = vocabulary.decode(symbols[: length - 1]) if ended else _cut(symbols, vocabulary)
    text = max(text, vocabulary.decode(symbols[:forced]), key=len)  # a prefix is never cut
    words = [word for word in text.split() if len(word) >= LONG_WORD]
    total -= options.repeat_penalty * (len(words) - len(set(words)))
    score = total / (length - forced) ** options.length_penalty + options.final_alpha * l0
    return Hypothesis(text, score, truncated=not ended)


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
