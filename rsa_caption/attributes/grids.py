"""Tables whose columns the user names, and attributes however they are capitalised or spaced."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from rsa_caption.errors import InputError
from rsa_caption.io.lists import read_list
from rsa_caption.io.tables import caseless, find_columns, possible_headers


def folded(text: str) -> str:
    """Equal for texts that differ only in letter case, spacing, Unicode form or a full stop."""
    return " ".join(caseless(text).split()).removesuffix(".")


class Spellings:
    """Gives every variant of a text the spelling that came first."""

    def __init__(self) -> None:
        self.first: dict[str, str] = {}

    def __call__(self, text: str) -> str:
        return self.first.setdefault(folded(text), " ".join(text.split()))

    def attribute(self, text: str) -> str:
        """The type and the value are each respelt."""
        name, colon, value = text.partition(":")
        return self(f"{self(name)}{colon}{value.strip()}")


class GridRow(NamedTuple):
    line: int  # in the file
    name: str
    cells: list[str]  # one under each of the grid's `headings`


class Grid(NamedTuple):
    """A table with one column that names the rows."""

    corner: str  # that column's heading
    headings: list[str]  # the other columns'
    rows: list[GridRow]


def read_grid(path: Path, corners: Sequence[str]) -> Grid:
    """`corners` are what the naming column may be headed, best first; "" allows a blank."""
    file = read_list(path)
    wanted = {"corner": [corner for corner in corners if corner]}
    for _, header, _, body in possible_headers(file):
        name_column = find_columns(header, wanted).get("corner")
        headings = [heading for heading in header if heading]
        if name_column is not None and len(headings) > 1:
            return _grid(header, name_column, list(body), path)
    if "" in corners:
        for _, header, _, body in possible_headers(file):
            if header[0]:
                name_column = find_columns(header, wanted).get("corner")
            else:  # a blank corner: the names stand just left of the first heading
                name_column = next(n for n, heading in enumerate(header) if heading) - 1
            if name_column is not None:
                return _grid(header, name_column, list(body), path)
    raise InputError(
        f"{path} has no header row with a column {corners[0]!r} and at least one more beside it"
    )


def _grid(
    header: list[str], name_column: int, body: list[tuple[int, list[str]]], path: Path
) -> Grid:
    others = [n for n in range(len(header)) if n != name_column]
    kept = [n for n in others if header[n]]
    # Columns left of these are a margin, or the row numbers of a data frame, and are ignored.
    first_used = min([name_column, *kept])
    unheaded = [n for n in others if n > first_used and not header[n]]
    _refuse_repeats([(str(path), heading) for heading in header if heading], "column")
    for line, cells in body:
        if not cells[name_column]:
            raise InputError(f"{path}, line {line}: the row has no name")
        if folded(cells[name_column]) in ("total", "totals", "grand total"):
            raise InputError(f"{path}, line {line} is a row of totals: remove it, or rename it")
        if stray := [cells[n] for n in unheaded if cells[n]]:
            raise InputError(f"{path}, line {line}: {stray[0]!r} is in a column with no heading")
    if not body:
        raise InputError(f"{path} has no rows under its header")
    rows = [GridRow(line, cells[name_column], [cells[n] for n in kept]) for line, cells in body]
    _refuse_repeats([(f"{path}, line {row.line}", row.name) for row in rows], "row")
    return Grid(header[name_column], [header[n] for n in kept], rows)


def _refuse_repeats(names: list[tuple[str, str]], what: str) -> None:
    seen = set()
    for where, name in names:
        if folded(name) in seen:
            raise InputError(f"{where}: a second {what} is named {name!r}")
        seen.add(folded(name))
