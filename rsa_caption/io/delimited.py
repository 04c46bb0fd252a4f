"""The rows of a text table, under one separator. The time is linear in the text's length."""

import csv
import re
from collections.abc import Iterator
from itertools import islice, tee
from pathlib import Path

from rsa_caption.errors import InputError
from rsa_caption.images.paths import SUFFIXES
from rsa_caption.io.files import LINE
from rsa_caption.io.lists import MAX_LINE_LENGTH, RawRow, check_cells

MARKDOWN_FENCE = re.compile(r"```\w*")
OPEN_QUOTE = "a quote is left open"


def delimited_rows(text: str, separator: str, path: Path) -> Iterator[RawRow]:
    """Yield the rows that are not blank, stopping at one that the csv module cannot read."""
    check_cells(text.count(separator), path)
    lines, lines_again = tee(_lines(text, path))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    first_line = 1
    try:
        for cells in reader:
            written = list(islice(lines_again, reader.line_num + 1 - first_line))
            row = RawRow(first_line, [cell.strip() for cell in cells])
            row = _checked(row, written, separator) if len(written) > 1 else row
            if row.fault or _has_content(row.cells):
                yield row
            first_line += len(written)
    except csv.Error as error:
        yield RawRow(first_line, [], fault=f"{error}; is a quote left open?")


def _lines(text: str, path: Path) -> Iterator[str]:
    for number, line in enumerate(LINE.finditer(text), start=1):
        if len(line[0].rstrip("\r\n")) > MAX_LINE_LENGTH:
            raise InputError(f"{path}, line {number} is longer than {MAX_LINE_LENGTH:,} characters")
        yield line[0]
    yield "\n"  # so that a quote left open in the last line joins two lines too


def _has_content(cells: list[str]) -> bool:
    """False for a blank row, a rule of dashes, and Markdown's fence."""
    text = "".join(cells)
    is_rule = "---" in text and not text.strip("-: \t")
    return bool(text) and not is_rule and not MARKDOWN_FENCE.fullmatch(text)


def _checked(row: RawRow, written: list[str], separator: str) -> RawRow:
    """Tell whether a row of several lines has a cell with line breaks, or a stray quote."""
    try:
        next(csv.reader(written, delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error:  # the quote never ends, or ends in the middle of another cell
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
