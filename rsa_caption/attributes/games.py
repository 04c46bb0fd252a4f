"""A reference game typed as a table."""

import math
import re
from pathlib import Path
from typing import NamedTuple

from rsa_caption.attributes.grids import folded, read_grid
from rsa_caption.errors import InputError

REFERENTS = ("referent", "referents", "object", "objects", "name", "id")
MESSAGES = ("message", "messages", "utterance", "utterances", "word", "words")
PRIOR, COST = ("prior", "priors"), ("cost", "costs")
TRUTHS = dict.fromkeys(("yes", "y", "true", "t", "x", "✓"), 1.0) | dict.fromkeys(
    ("no", "n", "false", "f", "-", ""), 0.0
)


class TypedGame(NamedTuple):
    """The arguments of `solve`."""

    lexicon: list[list[float]]
    prior: list[float] | None
    costs: list[float] | None
    referents: list[str]
    messages: list[str]


def read_game(path: Path) -> TypedGame:
    """A row for each referent and a column for each message, or the reverse if the corner says so.

    The prior stands among the messages as "prior", and the costs among the referents as "cost".
    """
    grid = read_grid(path, (*REFERENTS, *MESSAGES, ""))
    referents, messages = [name for _, name, _ in grid.rows], grid.headings
    cells = {
        (name, heading): (cell, f"{path}, line {line}, under {heading!r}")
        for line, name, row in grid.rows
        for heading, cell in zip(grid.headings, row, strict=True)
    }
    if folded(grid.corner) in MESSAGES:
        referents, messages = messages, referents
        cells = {(referent, message): cell for (message, referent), cell in cells.items()}
    if any(folded(r) in PRIOR for r in referents) or any(folded(m) in COST for m in messages):
        raise InputError(
            f"{path} has its prior or costs on the wrong side: head the first column "
            "'referent' if the rows are referents, or 'message' if they are messages"
        )
    prior = next((name for name in messages if folded(name) in PRIOR), None)
    cost = next((name for name in referents if folded(name) in COST), None)
    referents, messages = [r for r in referents if r != cost], [m for m in messages if m != prior]
    if not referents or not messages:
        raise InputError(f"{path} needs at least one referent and one message")
    return TypedGame(
        [[_truth(*cells[r, m]) for m in messages] for r in referents],
        None if prior is None else [_number(*cells[r, prior], low=0) for r in referents],
        None if cost is None else [_cost(*cells[cost, m]) for m in messages],
        referents,
        messages,
    )


def _truth(cell: str, where: str) -> float:
    return TRUTHS[folded(cell)] if folded(cell) in TRUTHS else _number(cell, where, low=0)


def _cost(cell: str, where: str) -> float:
    return _number(cell or "0", where, low=-math.inf)


def _number(cell: str, where: str, low: float) -> float:
    """Also as 0,5 or 1/2 or 50%."""
    if re.fullmatch(r"[+-]?[1-9]\d{0,2},\d{3}", cell):
        raise InputError(f"{where}: {cell!r} is ambiguous; use a decimal point, or no comma")
    text = folded(cell).replace(",", ".").replace("\u2212", "-").replace("\u2044", "/")
    above, slash, below = text.replace("%", "/100").partition("/")
    try:
        value = float(above) / (float(below) if slash else 1)
    except (ValueError, ZeroDivisionError):
        value = math.nan
    if not math.isfinite(value) or value < low:
        raise InputError(f"{where}: {cell!r} is not a number{' of 0 or more' if low == 0 else ''}")
    return value
