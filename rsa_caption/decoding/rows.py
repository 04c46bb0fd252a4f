"""Which rows the speaker runs at a step. A row is one caption so far under one image.

Both functions take each hypothesis's rows in the last state [..., image], its latest symbol [...]
and whether it is alive [...].
"""

from typing import NamedTuple

import torch
from torch import Tensor

SYMBOL_BITS = 24  # a (parent, symbol) pair is packed into one integer, to find equal pairs


class NextRows(NamedTuple):
    """The rows of the speaker's next state."""

    parents: Tensor  # [row], the row of the last state that each continues
    symbols: Tensor  # [row], the symbol that each is fed
    places: Tensor  # [..., image], the new row of each hypothesis under each image


def all_rows(rows: Tensor, latest: Tensor, alive: Tensor) -> NextRows:
    """A row for every entry. No shape depends on a value, which suits a GPU."""
    return NextRows(
        parents=rows.flatten(),
        symbols=latest.unsqueeze(-1).expand_as(rows).flatten(),
        places=torch.arange(rows.numel(), device=rows.device).view(rows.shape),
    )


def shared_rows(rows: Tensor, latest: Tensor, alive: Tensor) -> NextRows:
    """One row for each different (parent, symbol) among the living hypotheses.

    By induction that is one for each (caption so far, image), whichever targets reached it.
    """
    alive = alive.unsqueeze(-1)
    pairs = rows << SYMBOL_BITS | latest.unsqueeze(-1)
    # The other hypotheses' scores are never used, so they borrow a living one's row.
    any_living_pair = pairs.where(alive, 0).max()
    different, places = pairs.where(alive, any_living_pair).unique(return_inverse=True)
    return NextRows(different >> SYMBOL_BITS, different % (1 << SYMBOL_BITS), places)
