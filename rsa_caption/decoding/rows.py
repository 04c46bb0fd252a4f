"""Which rows the speaker runs at a step. A row is one caption so far under one image.

Both functions take each hypothesis's rows of the last state [..., image], its latest symbol [...]
and whether it is alive [...]. They give the new rows' parents [row] and symbols [row], and each
hypothesis's places among the new rows [..., image].
"""

import torch
from torch import Tensor

SYMBOL_BITS = 24


def all_rows(rows: Tensor, latest: Tensor, alive: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """A row for every entry. No shape depends on a value, which suits a GPU."""
    places = torch.arange(rows.numel(), device=rows.device).view(rows.shape)
    return rows.flatten(), latest.unsqueeze(-1).expand_as(rows).flatten(), places


def shared_rows(rows: Tensor, latest: Tensor, alive: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """One row for each different (parent, symbol) among the living.

    By induction that is one for each (caption so far, image), whichever targets reached it.
    Hypotheses that are not alive get any row.
    """
    keys = (rows << SYMBOL_BITS | latest.unsqueeze(-1)) * alive.unsqueeze(-1)
    different, places = keys.where(alive.unsqueeze(-1), keys.max()).unique(return_inverse=True)
    return different >> SYMBOL_BITS, different % (1 << SYMBOL_BITS), places
