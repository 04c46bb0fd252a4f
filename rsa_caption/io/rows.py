"""A table's rows and sheets, and the limits on its size, which lie well above real use."""

from pathlib import Path
from typing import NamedTuple

from rsa_caption.errors import InputError
from rsa_caption.io.files import MEGABYTE

MAX_LIST_BYTES = 250 * MEGABYTE
MAX_LINES = 5_000_000
MAX_LINE_LENGTH = 1_000_000  # characters
MAX_CELLS = 50_000_000
HEADER_WITHIN = 50  # rows that hold something


class RawRow(NamedTuple):
    """One row as it was read, with its cells trimmed."""

    line: int  # where it starts
    cells: list[str]
    fault: str | None = None  # why the cells cannot be trusted
    doubt: str | None = None  # why they may not be what was meant


class Sheet(NamedTuple):
    """One sheet of a workbook, without its blank rows."""

    name: str
    rows: list[RawRow]


def check_lines(count: int, path: Path) -> None:
    """Refuse a file with too many lines."""
    if count > MAX_LINES:
        raise InputError(f"{path} has more than {MAX_LINES:,} lines: split it")


def check_cells(count: int, path: Path) -> None:
    """Refuse a table with too many cells."""
    if count > MAX_CELLS:
        raise InputError(f"{path} has more than {MAX_CELLS:,} cells: split it")
