"""The option `block_repeats`: no run of three words occurs twice in a caption.

Words are parted by spaces, and compared by their letters and digits in any case.

A symbol that repeats a run is penalised after the method has scored it. Taking it off the offer
would hand its probability to the next best word, and "a woman in a black" would become "a woman in
a red". This way the rest of the beam wins instead. If nothing else is left, the caption is cut.
"""

from functools import lru_cache
from typing import NamedTuple, Self

import torch
from torch import Tensor

from rsa_caption.speakers.vocabulary import Vocabulary

RUN = 3  # words
PENALTY = 1e4  # more than a symbol that S0 offers can lose
SYMBOL_BASE = 1_000_003  # words and runs are polynomial hashes, which may overflow
WORD_BASE = 6_364_136_223_846_793_005


class Runs(NamedTuple):
    """The runs of words in each hypothesis, as hashes. 0 stands for none."""

    words: Tensor  # [target, beam, RUN], the latest; the last may be unfinished
    said: Tensor  # [target, beam, position], the run that each symbol completed

    @classmethod
    def empty(cls, symbols: Tensor) -> Self:
        """For hypotheses [target, beam, position] that have said nothing."""
        return cls(symbols.new_zeros(*symbols.shape[:2], RUN), torch.zeros_like(symbols))


class RepeatCheck:
    """Finds the symbols that would repeat a run.

    A word or token completes a run as it is said. Characters do so with the space after them.
    """

    def __init__(self, vocabulary: Vocabulary, device: torch.device) -> None:
        self._letters, self._parts_words = (part.to(device) for part in _read_symbols(vocabulary))
        self._spells = vocabulary.level == "char"

    def penalties(self, runs: Runs, offered: Tensor) -> Tensor:
        """What each of the symbols [..., symbol] would cost, as [target, beam, symbol]."""
        words = runs.words.unsqueeze(2)
        if not self._spells:
            words = self._words_after(words, offered)
        was_said = (_hash(words).unsqueeze(-1) == runs.said.unsqueeze(2)).any(dim=-1)
        return PENALTY * (was_said & self._completes_a_run(offered))

    def advance(self, runs: Runs, symbol: Tensor, position: Tensor) -> Runs:
        """The runs once each hypothesis has said its symbol [target, beam]."""
        words = self._words_after(runs.words, symbol)
        run = _hash(runs.words if self._spells else words).where(self._completes_a_run(symbol), 0)
        return Runs(words, runs.said.index_copy(2, position, run.unsqueeze(-1)))

    def _completes_a_run(self, symbol: Tensor) -> Tensor:
        return self._parts_words[symbol] if self._spells else self._letters[symbol] != 0

    def _words_after(self, words: Tensor, symbol: Tensor) -> Tensor:
        first, second, last = words.unbind(dim=-1)
        is_new_word = self._parts_words[symbol] & (last != 0)
        first = second.where(is_new_word, first)
        second = last.where(is_new_word, second)
        last = last.masked_fill(is_new_word, 0)
        letters = self._letters[symbol]
        last = last.where(letters == 0, last * SYMBOL_BASE + letters)
        return torch.stack([first, second, last], dim=-1)


def before_a_repeat(text: str, prefix: str = "") -> str:
    """The text up to the first run that has occurred before. The prefix may repeat itself."""
    pieces = text.split()
    places = [place for place, piece in enumerate(pieces) if _letters_of(piece)]
    words = [_letters_of(pieces[place]) for place in places]
    forced = len(prefix.split())
    said = set()
    for first in range(len(words) - RUN + 1):
        run = tuple(words[first : first + RUN])
        if run in said and places[first + RUN - 1] >= forced:
            return " ".join(pieces[: max(forced, places[first])])
        said.add(run)
    return text


def _hash(words: Tensor) -> Tensor:
    first, second, last = words.unbind(dim=-1)
    return (first * WORD_BASE + second) * WORD_BASE + last


@lru_cache(maxsize=4)
def _read_symbols(vocabulary: Vocabulary) -> tuple[Tensor, Tensor]:
    """For each symbol, a number for its letters (0 for none), and whether it parts two words."""
    texts = list(vocabulary.symbols)
    for stop in vocabulary.stops:
        texts[stop] = " "
    numbers = {"": 0}
    letters = [numbers.setdefault(_letters_of(text), len(numbers)) for text in texts]
    parts_words = [vocabulary.level == "word" or any(map(str.isspace, text)) for text in texts]
    return torch.tensor(letters), torch.tensor(parts_words)


@lru_cache(maxsize=10_000)
def _letters_of(text: str) -> str:
    return "".join(filter(str.isalnum, text)).casefold()
