"""From a finished beam to ranked captions."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from rsa_caption.decoding.repeats import before_a_repeat
from rsa_caption.options import Options
from rsa_caption.rsa import truthful_speaker
from rsa_caption.speakers.vocabulary import Vocabulary

LONG_WORD = 4  # characters; shorter words are mostly grammar, which may repeat


@dataclass(frozen=True)
class Hypothesis:
    """A caption that the search found.

    Attributes:
        text: The caption.
        score: The sum of its symbols' scores (log S1, or log S0), less any repeat penalty, over
            `length ** length_penalty`. The length counts the end symbol and not the prefix.
            The listener's and the lexicon's verdicts on the whole caption are added, where the
            options ask for them.
        truncated: It had not ended at `max_length`, and was cut at a word boundary. Its score
            is that of all the symbols searched. Or no natural ending fitted `max_characters`,
            or it was cut before a repeat that `block_repeats` forbids.
    """

    text: str
    score: float
    truncated: bool


class BeamEntry(NamedTuple):
    """One place of a beam, copied to the host."""

    symbols: list[int]  # padded with the end symbol
    ended: bool  # by itself, and not at a limit
    score: float  # summed over the symbols
    log_l0: float  # of the target, given all of the symbols
    log_truth: float  # by the lexicon, or 0 without one


def rank_hypotheses(
    beam: Iterable[BeamEntry],
    endings: Iterable[BeamEntry],
    vocabulary: Vocabulary,
    options: Options,
    prefix_length: int,
) -> list[Hypothesis]:
    """Captions, best first, from the final beam.

    If the best does not end within `max_characters`, the earlier `endings` compete too.
    """

    def finish(entry: BeamEntry) -> Hypothesis:
        return _hypothesis(entry, vocabulary, options, prefix_length)

    ranked = best_first(list(map(finish, beam)))
    limit = options.max_characters
    if ranked and limit:
        if ranked[0].truncated or len(ranked[0].text) > limit:
            ranked += map(finish, endings)
        ranked = best_first([each for each in ranked if len(each.text) <= limit])
    return ranked


def _hypothesis(
    entry: BeamEntry, vocabulary: Vocabulary, options: Options, prefix_length: int
) -> Hypothesis:
    symbols = entry.symbols
    if vocabulary.end in symbols:
        length = symbols.index(vocabulary.end) + 1
        text = vocabulary.decode(symbols[: length - 1])
    else:
        length = len(symbols)
        text = _cut(symbols, vocabulary)
    prefix = vocabulary.decode(symbols[:prefix_length])
    if len(prefix) > len(text):  # a prefix is never cut
        text = prefix
    kept = before_a_repeat(text, prefix) if options.block_repeats else text
    is_whole = entry.ended and kept == text

    long_words = [word for word in text.split() if len(word) >= LONG_WORD]
    repeats = len(long_words) - len(set(long_words))
    # The length penalty does not thin out the lexicon's share: every word is a further risk.
    total = entry.score - options.lexicon_weight * entry.log_truth
    total -= options.repeat_penalty * repeats
    free_length = max(1, length - prefix_length)  # a caption to extend may fill `max_length`
    score = total / free_length**options.length_penalty
    score += options.final_alpha * entry.log_l0
    score = truthful_speaker(score, entry.log_truth, options.lexicon_weight)
    return Hypothesis(kept, score, truncated=not is_whole)


def best_first(hypotheses: list[Hypothesis]) -> list[Hypothesis]:
    """The different captions: whole ones first, then by score."""
    best: dict[str, Hypothesis] = {}
    for hypothesis in sorted(hypotheses, key=lambda h: (h.truncated, -h.score)):
        best.setdefault(hypothesis.text, hypothesis)
    return list(best.values())


def _cut(symbols: list[int], vocabulary: Vocabulary) -> str:
    """The whole words within the limit. The one symbol past it shows whether the last is whole."""
    within = vocabulary.decode(symbols[:-1])
    beyond = vocabulary.decode(symbols)
    if beyond[len(within) :].startswith(" "):
        return within
    return within.rpartition(" ")[0] or within
