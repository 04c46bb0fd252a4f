"""What a hypothesis may say next, whatever the method."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import embedding

from rsa_caption.errors import InputError
from rsa_caption.options import Options
from rsa_caption.speakers.vocabulary import AFTER_WORD, BEFORE_WORD, FORBIDDEN, Vocabulary

SENTENCE_ENDS = (".", "!", "?", "。", '."')


class Start(NamedTuple):
    """Where a trial's hypotheses begin."""

    state: int  # of the automaton
    forced: int  # how many symbols they must say first


class Guards:
    """The vocabulary's spelling automaton, with states added for the options; and the cutoff.

    Each hypothesis carries its state of the automaton. `extending` gives each trial of a batch a
    caption that it must repeat and then add to, in place of the options' prefix.
    """

    def __init__(
        self,
        vocabulary: Vocabulary,
        options: Options,
        device: torch.device,
        extending: Sequence[str] = (),
    ) -> None:
        automaton = _Automaton(vocabulary, options.known_words)
        if options.one_sentence:
            automaton.end_with_the_sentence()
        self._start = automaton.force(encode_prefix(vocabulary, options), then=AFTER_WORD)
        self._own_starts: list[Start] = []
        if extending:
            going_on = automaton.add_state_that_goes_on()
            for caption in extending:
                self._own_starts.append(automaton.force(vocabulary.encode(caption), going_on))
        self._next = torch.cat(automaton.blocks).to(device)  # [state, symbol]
        self._log_permit = torch.where(self._next == FORBIDDEN, -math.inf, 0.0)
        self._stops = torch.tensor(vocabulary.stops, device=device)
        self._end = vocabulary.end
        self._cutoff = options.cutoff
        self._symbols_are_words = vocabulary.level != "char"

    def starts(self, trials: int) -> list[Start]:
        """One for each trial of a batch."""
        return self._own_starts or [self._start] * trials

    def apply(self, state: Tensor, s0: Tensor) -> Tensor:
        """Log S0 [..., symbol], with -inf for each symbol that may not follow the states [...]."""
        s0, least = self._well_spelt(state, s0)
        return s0.where(s0 >= least, -math.inf) if self._cutoff else s0

    def shortlist(self, state: Tensor, s0: Tensor, alive: Tensor) -> tuple[Tensor, Tensor]:
        """As `apply`, for only the symbols that the living may say: their log S0, and their ids.

        The last axis is as long as the longest list, and the others are padded with -inf.
        """
        s0, least = self._well_spelt(state, s0)
        is_allowed = s0 >= least.where(alive.unsqueeze(-1), math.inf)
        hypothesis, symbol = is_allowed.flatten(0, -2).nonzero(as_tuple=True)
        lengths = hypothesis.bincount(minlength=alive.numel()).view(*alive.shape, 1)
        is_listed = torch.arange(max(1, int(lengths.max())), device=s0.device) < lengths
        ids = symbol.new_zeros(is_listed.shape).masked_scatter_(is_listed, symbol)
        return s0.gather(-1, ids).where(is_listed, -math.inf), ids

    def at_word_start(self, state: Tensor) -> Tensor:
        """Whether the symbol that follows these states begins a word."""
        return (state == BEFORE_WORD) | self._symbols_are_words

    def may_end(self, state: Tensor) -> Tensor:
        """Whether a caption is well formed if it ends in these states."""
        return self._next[state, self._end] != FORBIDDEN

    def is_stop(self, symbol: Tensor) -> Tensor:
        """Whether the symbols end a caption."""
        return (symbol.unsqueeze(-1) == self._stops).any(dim=-1)

    def advance(self, state: Tensor, symbol: Tensor) -> Tensor:
        """The states after saying the symbols. Ended and dead hypotheses get any valid state."""
        return self._next[state, symbol].clamp(min=0)

    def _well_spelt(self, state: Tensor, s0: Tensor) -> tuple[Tensor, Tensor]:
        """Log S0 under the automaton alone, and the least [..., 1] that passes the cutoff."""
        s0 = embedding(state, self._log_permit).add_(s0)
        log_cutoff = math.log(self._cutoff) if self._cutoff else -math.inf
        return s0, s0.amax(dim=-1, keepdim=True) + log_cutoff


class _Automaton:
    """A table of next states [state, symbol], which grows by a block of states at a time."""

    def __init__(self, vocabulary: Vocabulary, known_words: bool) -> None:
        self._vocabulary = vocabulary
        self.blocks = [vocabulary.transitions(known_words)]

    def force(self, symbols: Sequence[int], then: int) -> Start:
        """Add a chain of states that each allow only the next of these symbols."""
        if not symbols:
            return Start(BEFORE_WORD, 0)
        first = self._size
        chain = torch.full((len(symbols), len(self._vocabulary)), FORBIDDEN)
        for position, symbol in enumerate(symbols):
            is_last = position == len(symbols) - 1
            chain[position, symbol] = then if is_last else first + position + 1
        return Start(self._add(chain), len(symbols))

    def end_with_the_sentence(self) -> None:
        """Lead each symbol that closes a sentence to a state in which the caption must end."""
        must_end = torch.full((1, len(self._vocabulary)), FORBIDDEN)
        must_end[0, self._vocabulary.stops] = AFTER_WORD
        spelling = self.blocks[0]
        closing = self._closes_a_sentence() & (spelling != FORBIDDEN)
        self.blocks[0] = spelling.masked_fill(closing, self._add(must_end))

    def add_state_that_goes_on(self) -> int:
        """As AFTER_WORD, but neither the caption nor the sentence may end."""
        going_on = self.blocks[0][AFTER_WORD].masked_fill(self._closes_a_sentence(), FORBIDDEN)
        going_on[list(self._vocabulary.stops)] = FORBIDDEN
        return self._add(going_on.unsqueeze(0))

    @property
    def _size(self) -> int:
        return sum(len(block) for block in self.blocks)

    def _add(self, block: Tensor) -> int:
        first = self._size
        self.blocks.append(block)
        return first

    def _closes_a_sentence(self) -> Tensor:
        symbols = self._vocabulary.symbols
        return torch.tensor([symbol.rstrip().endswith(SENTENCE_ENDS) for symbol in symbols])


def encode_prefix(vocabulary: Vocabulary, options: Options) -> list[int]:
    """The ids of the prefix's symbols, all of which the vocabulary must know."""
    ids = vocabulary.encode_known(" ".join(options.prefix.split()))
    if len(ids) > options.max_length:
        raise InputError(f"prefix has {len(ids)} symbols, but max_length is {options.max_length}")
    return ids
