"""What a hypothesis may say next, whatever the method."""

import math

import torch
from torch import Tensor

from rsa_caption.decoding.options import Options
from rsa_caption.errors import InputError
from rsa_caption.speakers.vocabulary import AFTER_WORD, BEFORE_WORD, FORBIDDEN, Vocabulary


class Guards:
    """The vocabulary's spelling automaton, with states added to force the prefix; and the cutoff.

    Each hypothesis carries its state of the automaton, starting from `first`.
    """

    def __init__(self, vocabulary: Vocabulary, options: Options, device: torch.device) -> None:
        self.prefix = encode_prefix(vocabulary, options)
        spelling = vocabulary.transitions(options.known_words)
        chain = torch.full((len(self.prefix), len(vocabulary)), FORBIDDEN)
        for position, symbol in enumerate(self.prefix):
            last = position == len(self.prefix) - 1
            chain[position, symbol] = AFTER_WORD if last else len(spelling) + position + 1
        self.first = len(spelling) if self.prefix else BEFORE_WORD
        self._next = torch.cat([spelling, chain]).to(device)
        self._permits = self._next != FORBIDDEN
        self._stops = torch.tensor(vocabulary.stops, device=device)
        self._end, self._cutoff = vocabulary.end, options.cutoff
        self._whole_words = vocabulary.level != "char"

    def apply(self, state: Tensor, s0: Tensor) -> tuple[Tensor, Tensor]:
        """Log S0 [..., symbol] with -inf for what may not follow the states [...], and whether
        those states are at the start of a word."""
        s0 = s0.where(self._permits[state], -math.inf)
        if self._cutoff:
            top = s0.amax(dim=-1, keepdim=True)
            s0 = s0.where(s0 >= top + math.log(self._cutoff), -math.inf)
        return s0, (state == BEFORE_WORD) | self._whole_words

    def may_end(self, state: Tensor) -> Tensor:
        """Whether a caption is well formed if it ends in these states."""
        return self._permits[state, self._end]

    def is_stop(self, symbol: Tensor) -> Tensor:
        """Whether the symbols end a caption."""
        return (symbol.unsqueeze(-1) == self._stops).any(dim=-1)

    def advance(self, state: Tensor, symbol: Tensor) -> Tensor:
        """The states after saying the symbols. Ended and dead hypotheses get any valid state."""
        return self._next[state, symbol].clamp(min=0)


def encode_prefix(vocabulary: Vocabulary, options: Options) -> list[int]:
    """The ids of the prefix's symbols, all of which the vocabulary must know."""
    ids = vocabulary.encode_known(" ".join(options.prefix.split()))
    if len(ids) > options.max_length:
        raise InputError(f"prefix has {len(ids)} symbols, but max_length is {options.max_length}")
    return ids
