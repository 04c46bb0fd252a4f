"""The rows of a text table, under one separator. The time is linear in the text's length."""

import csv
import re
from collections.abc import Iterator
from pathlib import Path

from rsa_caption.errors import InputError
from rsa_caption.images.paths import SUFFIXES
from rsa_caption.io.rows import MAX_LINE_LENGTH, RawRow, check_cells

# A line with its end. The bound stops the search early in a line that is too long.
LINE = re.compile(rf"[^\r\n]{{1,{MAX_LINE_LENGTH + 3}}}(?:\r\n?|\n)?|\r\n?|\n")
MARKDOWN_FENCE = re.compile(r"```\w*")
OPEN_QUOTE = "a quote is left open"


def delimited_rows(text: str, separator: str, path: Path) -> Iterator[RawRow]:
    """Yield the rows that are not blank, stopping at one that the csv module cannot read."""
    check_cells(text.count(separator), path)
    lines = _Lines(text, path)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    first_line = 1
    try:
        for cells in reader:
            written = lines.take()
            row = RawRow(first_line, [cell.strip() for cell in cells])
            if lines.ran_out:  # the reader asks past the end only from within quotes
                yield row._replace(fault=OPEN_QUOTE)
            elif _has_content(row.cells):
                yield _checked(row, written, separator) if len(written) > 1 else row
            first_line += len(written)
    except csv.Error as error:
        yield RawRow(first_line, [], fault=f"{error}; is a quote left open?")


class _Lines:
    """Iterates over a text's lines, and remembers the ones that the csv reader has consumed."""

    def __init__(self, text: str, path: Path) -> None:
        self._matches = enumerate(LINE.finditer(text), start=1)
        self._path = path
        self._read: list[str] = []
        self.ran_out = False

    def __iter__(self) -> Iterator[str]:
        for number, match in self._matches:
            line = match[0]
            if len(line.rstrip("\r\n")) > MAX_LINE_LENGTH:
                raise InputError(
                    f"{self._path}, line {number} is longer than {MAX_LINE_LENGTH:,} characters"
                )
            self._read.append(line)
            yield line
        self.ran_out = True

    def take(self) -> list[str]:
        """The lines that were read since the last call."""
        taken = self._read
        self._read = []
        return taken


def _has_content(cells: list[str]) -> bool:
    """False for a blank row, a rule of dashes, and Markdown's fence."""
    text = "".join(cells)
    is_rule = "---" in text and not text.strip("-: \t")
    return bool(text) and not is_rule and not MARKDOWN_FENCE.fullmatch(text)


def _checked(row: RawRow, written: list[str], separator: str) -> RawRow:
    """Tell whether a row of several lines has a cell with line breaks, or a stray quote."""
    try:
        next(csv.reader(written, delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error:  # the quote that ended the cell stands in the middle of another
        return row._replace(fault=OPEN_QUOTE)

    separators = len(row.cells) - 1
    lines = [line for line in written if not line.isspace()]
    if separators == 0 or any(line.count(separator) != separators for line in lines):
        return row
    # Each line would be a whole row if the quotes were text, as an inch mark is.
    quoted_lines = (line for cell in row.cells for line in cell.splitlines()[1:])
    parts = (part.strip().lower() for line in quoted_lines for part in line.split(separator))
    picture_suffixes = tuple(SUFFIXES)
    if any(part.endswith(picture_suffixes) for part in parts):
        return row._replace(fault=OPEN_QUOTE)
    return row._replace(doubt=f"quotes join {len(written)} lines into one row")
