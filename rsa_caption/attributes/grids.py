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


class Grid(NamedTuple):
    """A table with one column that names the rows."""

    corner: str  # that column's heading
    headings: list[str]  # the others'
    rows: list[tuple[int, str, list[str]]]  # line, name, the other cells


def read_grid(path: Path, corners: Sequence[str]) -> Grid:
    """`corners` are what the naming column may be headed, best first; "" allows a blank."""
    file = read_list(path)
    named = {"corner": [corner for corner in corners if corner]}
    for blank in (False, True)[: 1 + ("" in corners)]:
        for header, body in possible_headers(file):
            key = find_columns(header, named).get("corner")
            if blank and not header[0]:
                key = next(n for n, heading in enumerate(header) if heading) - 1
            if key is not None and sum(map(bool, header)) > (not blank):
                return _grid(header, key, list(body), path)
    raise InputError(
        f"{path} has no header row with a column {corners[0]!r} and at least one more beside it"
    )


def _grid(header: list[str], key: int, body: list[tuple[int, list[str]]], path: Path) -> Grid:
    kept = [n for n, heading in enumerate(header) if heading and n != key]
    # What stands left of the first heading is a margin, or the row numbers of a data frame.
    unheaded = [n for n in range(min(key, *kept), len(header)) if not header[n] and n != key]
    _refuse_repeats([(str(path), heading) for heading in header if heading], "column")
    for line, cells in body:
        if not cells[key]:
            raise InputError(f"{path}, line {line}: the row has no name")
        if folded(cells[key]) in ("total", "totals", "grand total"):
            raise InputError(f"{path}, line {line} is a row of totals: remove it, or rename it")
        if stray := [cells[n] for n in unheaded if cells[n]]:
            raise InputError(f"{path}, line {line}: {stray[0]!r} is in a column with no heading")
    if not body:
        raise InputError(f"{path} has no rows under its header")
    _refuse_repeats([(f"{path}, line {line}", cells[key]) for line, cells in body], "row")
    rows = [(line, cells[key], [cells[n] for n in kept]) for line, cells in body]
    return Grid(header[key], [header[n] for n in kept], rows)


def _refuse_repeats(names: list[tuple[str, str]], what: str) -> None:
    seen = set()
    for where, name in names:
        if folded(name) in seen:
            raise InputError(f"{where}: a second {what} is named {name!r}")
        seen.add(folded(name))
