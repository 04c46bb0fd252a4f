"""Tables as people save them: the header may lie under a title, and blank rows anywhere."""

import itertools
import logging
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from rsa_caption.errors import InputError
from rsa_caption.io.delimited import delimited_rows
from rsa_caption.io.lists import HEADER_WITHIN, ListFile, RawRow, check_cells
from rsa_caption.io.records import as_typed

SEPARATORS = ",;\t|"
MAX_NORMALISED = 1_000  # characters: normalising a run of accents takes quadratic time
IMAGE_HEADINGS = (
    *("image", "images", "image path", "image file", "image name"),
    *("file name", "filename", "file", "path", "photo"),
)
CAPTION_HEADINGS = ("caption", "captions", "alt text", "alt", "text", "description", "comment")
OUR_HEADINGS = {"distinct", "version"}  # every table of results that we write has these

Headings = Mapping[str, Sequence[str]]  # a column's name -> what it may be headed, best first
Columns = tuple[tuple[str, str], ...]  # cells, each after its heading
Body = Iterator[tuple[int, list[str]]]  # line numbers, and a cell for each of the header's

log = logging.getLogger(__name__)


class TableRow(NamedTuple):
    """A row under the header."""

    line: int
    cells: dict[str, str]  # of the wanted columns, by their names
    others: Columns  # of the other columns that have a heading


class Header(NamedTuple):
    """A row that may be a table's header, with the rows under it."""

    line: int
    cells: list[str]
    reading: str  # how the file was read: the sheet's name, or the separator
    body: Body  # can be read once, and only until the next header is asked for


def read_table(
    file: ListFile, required: Headings, optional: Headings | None = None
) -> Iterator[TableRow]:
    """The rows under the first header that has the required columns."""
    for header in possible_headers(file):
        if len(find_columns(header.cells, required)) == len(required):
            return _table_rows(header.cells, header.body, {**required, **(optional or {})})
    names = " and ".join(repr(name) for name in required)
    raise InputError(f"{file.path} has no header row with the columns {names}")


def possible_headers(file: ListFile) -> Iterator[Header]:
    """Each of the first rows of every sheet, or of the text under every separator."""
    if file.sheets is None:
        readings = {each: delimited_rows(file.text, each, file.path) for each in SEPARATORS}
    else:
        readings = {name: iter(rows) for name, rows in file.sheets.items()}
    first_faults: dict[str, str] = {}  # by reading
    for reading, rows in readings.items():
        for row in itertools.islice(rows, HEADER_WITHIN):
            if row.fault:
                first_faults.setdefault(reading, f"{file.path}, line {row.line}: {row.fault}")
            else:
                yield Header(row.line, row.cells, reading, _body(rows, row.cells, reading, file))
    if readings and len(first_faults) == len(readings):  # a title's quote swallowed the header
        raise InputError(first_faults[next(iter(readings))])


def find_columns(header: list[str], wanted: Headings) -> dict[str, int]:
    """The place of each wanted column that the header has."""
    headings = [heading_of(cell) for cell in header]
    columns = {}
    for name, aliases in wanted.items():
        found = [headings.index(alias) for alias in aliases if alias in headings]
        if found:
            columns[name] = found[0]
    return columns


def heading_of(cell: str) -> str:
    """A heading in lower case, with single spaces between its words."""
    return re.sub(r"[\s_-]+", " ", caseless(cell)).strip(" :.")


def caseless(text: str) -> str:
    """A key that is the same for texts that differ only in letter case or Unicode form."""
    if len(text) <= MAX_NORMALISED:
        text = unicodedata.normalize("NFKC", text)
    return text.casefold()


def _body(rows: Iterator[RawRow], header: list[str], reading: str, file: ListFile) -> Body:
    """The rest of the rows, each with a cell for each of the header's."""
    path = file.path
    if file.sheets and len(file.sheets) > 1:
        log.warning("note: %s has several sheets, and only %r is read", path, reading)
    headings = _without_empty_end(header)
    is_our_own = OUR_HEADINGS.issubset(header)
    for count, row in enumerate(rows, start=1):
        check_cells(count * len(header), path)
        if row.fault:
            raise InputError(f"{path}, line {row.line}: {row.fault}")
        if row.doubt:
            log.warning("note: %s, line %d: %s", path, row.line, row.doubt)
        cells = _without_empty_end(row.cells)
        if len(cells) > len(header):
            raise InputError(
                f"{path}, line {row.line} has more cells than the header: give each column a "
                "heading, and put quotes around a value that holds the separator"
            )
        if cells == headings:  # tables joined end to end repeat it
            continue
        if is_our_own:
            cells = [as_typed(cell) for cell in cells]
        yield row.line, cells + [""] * (len(header) - len(cells))


def _table_rows(header: list[str], body: Body, wanted: Headings) -> Iterator[TableRow]:
    columns = find_columns(header, wanted)
    other_columns = [n for n, heading in enumerate(header) if heading and n not in columns.values()]
    for line, cells in body:
        named = {name: cells[n] for name, n in columns.items()}
        others = tuple((header[n], cells[n]) for n in other_columns)
        yield TableRow(line, named, others)


def _without_empty_end(cells: list[str]) -> list[str]:
    end = len(cells)
    while end and not cells[end - 1]:
        end -= 1
    return cells[:end]
