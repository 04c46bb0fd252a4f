"""What a hypothesis may say next, whatever the method."""

import math

import torch
from torch import Tensor

from rsa_caption.errors import InputError
from rsa_caption.options import Options
from rsa_caption.speakers.vocabulary import AFTER_WORD, BEFORE_WORD, FORBIDDEN, Vocabulary


class Guards:
    """The vocabulary's spelling automaton, with states added to force the prefix; and the cutoff.

    Each hypothesis carries its state of the automaton, starting from `first`.
    """

    def __init__(self, vocabulary: Vocabulary, options: Options, device: torch.device) -> None:
        self.prefix = encode_prefix(vocabulary, options)
        spelling = vocabulary.transitions(options.known_words)
        prefix_states = _prefix_states(self.prefix, len(spelling), len(vocabulary))
        self.first = len(spelling) if self.prefix else BEFORE_WORD
        self._next = torch.cat([spelling, prefix_states]).to(device)  # [state, symbol]
        self._permits = self._next != FORBIDDEN
        self._stops = torch.tensor(vocabulary.stops, device=device)
        self._end = vocabulary.end
        self._cutoff = options.cutoff
        self._symbols_are_words = vocabulary.level != "char"

    def apply(self, state: Tensor, s0: Tensor) -> Tensor:
        """Log S0 [..., symbol], with -inf for each symbol that may not follow the states [...]."""
        s0 = s0.where(self._permits[state], -math.inf)
        if self._cutoff:
            top = s0.amax(dim=-1, keepdim=True)
            s0 = s0.where(s0 >= top + math.log(self._cutoff), -math.inf)
        return s0

    def at_word_start(self, state: Tensor) -> Tensor:
        """Whether the symbol that follows these states begins a word."""
        return (state == BEFORE_WORD) | self._symbols_are_words

    def may_end(self, state: Tensor) -> Tensor:
        """Whether a caption is well formed if it ends in these states."""
        return self._permits[state, self._end]

    def is_stop(self, symbol: Tensor) -> Tensor:
        """Whether the symbols end a caption."""
        return (symbol.unsqueeze(-1) == self._stops).any(dim=-1)

    def advance(self, state: Tensor, symbol: Tensor) -> Tensor:
        """The states after saying the symbols. Ended and dead hypotheses get any valid state."""
        return self._next[state, symbol].clamp(min=0)


def _prefix_states(prefix: list[int], first: int, symbols: int) -> Tensor:
    """A chain of states, numbered from `first`, that each allow only the prefix's next symbol."""
    states = torch.full((len(prefix), symbols), FORBIDDEN)
    for position, symbol in enumerate(prefix):
        is_last = position == len(prefix) - 1
        states[position, symbol] = AFTER_WORD if is_last else first + position + 1
    return states


def encode_prefix(vocabulary: Vocabulary, options: Options) -> list[int]:
    """The ids of the prefix's symbols, all of which the vocabulary must know."""
    ids = vocabulary.encode_known(" ".join(options.prefix.split()))
    if len(ids) > options.max_length:
        raise InputError(f"prefix has {len(ids)} symbols, but max_length is {options.max_length}")
    return ids
