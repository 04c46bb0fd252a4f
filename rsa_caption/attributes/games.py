"""A reference game typed as a table."""

import math
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from rsa_caption.attributes.grids import folded, read_grid
from rsa_caption.errors import InputError

REFERENTS = ("referent", "referents", "object", "objects", "name", "id")
MESSAGES = ("message", "messages", "utterance", "utterances", "word", "words")
PRIOR = ("prior", "priors")
COST = ("cost", "costs")
YES = ("yes", "y", "true", "t", "x", "✓")
NO = ("no", "n", "false", "f", "-", "")


class Cell(NamedTuple):
    text: str
    where: str  # for a message about it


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
    referents = [row.name for row in grid.rows]
    messages = grid.headings
    cells = {
        (row.name, heading): Cell(text, f"{path}, line {row.line}, under {heading!r}")
        for row in grid.rows
        for heading, text in zip(grid.headings, row.cells, strict=True)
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
    referents = [name for name in referents if name != cost]
    messages = [name for name in messages if name != prior]
    if not referents or not messages:
        raise InputError(f"{path} needs at least one referent and one message")
    return TypedGame(
        lexicon=[[_truth(cells[r, m]) for m in messages] for r in referents],
        prior=None if prior is None else [_non_negative(cells[r, prior]) for r in referents],
        costs=None if cost is None else [_cost(cells[cost, m]) for m in messages],
        referents=referents,
        messages=messages,
    )


def _truth(cell: Cell) -> float:
    if folded(cell.text) in YES:
        return 1.0
    if folded(cell.text) in NO:
        return 0.0
    return _non_negative(cell)


def _non_negative(cell: Cell) -> float:
    if (value := _number(cell)) < 0:
        raise InputError(f"{cell.where}: {cell.text!r} is not a number of 0 or more")
    return value


def _cost(cell: Cell) -> float:
    return _number(cell) if cell.text else 0.0


def _number(cell: Cell) -> float:
    """A finite number, which may also be written as 0,5 or 1/2 or 50%."""
    if re.fullmatch(r"[+-]?[1-9]\d{0,2},\d{3}", cell.text):  # 1,500: thousands, or a decimal comma
        raise InputError(
            f"{cell.where}: {cell.text!r} is ambiguous; use a decimal point, or no comma"
        )
    text = folded(cell.text).replace(",", ".").replace("%", "/100")
    text = text.replace("\N{MINUS SIGN}", "-").replace("\N{FRACTION SLASH}", "/")
    numerator, slash, denominator = text.partition("/")
    with suppress(ValueError, ZeroDivisionError):
        value = float(numerator) / float(denominator) if slash else float(numerator)
        if math.isfinite(value):
            return value
    raise InputError(f"{cell.where}: {cell.text!r} is not a number")
