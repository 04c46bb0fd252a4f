"""A step's log S0 [row, symbol]: a tensor, or a table that is computed only where it is read."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

BLOCK = 64  # rows that go through the output layer at a time


@dataclass(frozen=True)
class DeferredScores:
    """Log S0 over a large vocabulary, held as the hidden states before the output layer."""

    hidden: Tensor  # [row, feature]
    head: Callable[[Tensor], Tensor]  # from rows of `hidden` to their log S0

    def __getitem__(self, rows: Tensor) -> Tensor:
        wanted, places = rows.unique(return_inverse=True)
        return self.head(self.hidden[wanted])[places]

    def pick(self, rows: Tensor, symbols: Tensor) -> Tensor:
        """As `table[rows, symbols]`, with no more than a block of the table at any time."""
        wanted, places = symbols.unique(return_inverse=True)
        columns = torch.cat([self.head(block)[:, wanted] for block in self.hidden.split(BLOCK)])
        return columns[rows, places]


def pick(scores: Tensor | DeferredScores, rows: Tensor, symbols: Tensor) -> Tensor:
    """The entries `[rows, symbols]` of a step's scores, in float32."""
    if isinstance(scores, DeferredScores):
        return scores.pick(rows, symbols)
    return scores[rows, symbols].float()
