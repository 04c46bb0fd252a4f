"""Tables as spreadsheets save them: any common separator, a title above, blank rows between."""

import csv
import io
import itertools
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from rsa_caption.errors import InputError
from rsa_caption.images.regions import image_exists

SEPARATORS = ",;\t|"
END_MARK = "\uffff"  # not a character, so in no text
NO_CONTENT = re.compile(r"\s*(```\w*|(:?---+:?\s*)+)?\s*")  # blank, or Markdown's fence or rule
HEADER_WITHIN = 50  # rows
IMAGE_HEADINGS = (
    *("image", "images", "image path", "image file", "image name"),
    *("file name", "filename", "file", "path", "photo"),
)
CAPTION_HEADINGS = ("caption", "captions", "alt text", "alt", "text", "description", "comment")

Headings = Mapping[str, Sequence[str]]  # a column's name -> what it may be headed, best first
Body = Iterator[tuple[int, list[str]]]  # line numbers, and a cell for each of the header's


def read_table(
    text: str, path: Path, required: Headings, optional: Headings | None = None
) -> Iterator[tuple[int, dict[str, str]]]:
    """Yield each row's line number and its cells in the wanted columns, trimmed."""
    return ((line, cells) for line, cells, _ in read_whole_table(text, path, required, optional))


def read_whole_table(
    text: str, path: Path, required: Headings, optional: Headings | None = None
) -> Iterator[tuple[int, dict[str, str], list[tuple[str, str]]]]:
    """As `read_table`, with each row's other cells too, each after its heading."""
    for header, rows in possible_headers(text, path):
        if len(find_columns(header, required)) == len(required):
            columns = find_columns(header, {**required, **(optional or {})})
            others = [n for n, cell in enumerate(header) if cell and n not in columns.values()]
            return (
                (
                    line,
                    {name: cells[index] for name, index in columns.items()},
                    [(header[index], cells[index]) for index in others],
                )
                for line, cells in rows
            )
    names = " and ".join(repr(name) for name in required)
    raise InputError(f"{path} has no header row with the columns {names}")


def possible_headers(text: str, path: Path) -> Iterator[tuple[list[str], Body]]:
    """Each early row under each separator, with the rows that follow if it is the header."""
    for separator in SEPARATORS:
        rows = _rows(text, separator, path)
        for _, header, _ in itertools.islice(rows, HEADER_WITHIN):
            yield header, _body(rows, header, path)


def heading_of(cell: str) -> str:
    """A heading in lower case, with single spaces between its words."""
    return re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFKC", cell).casefold()).strip(" :.")


def local_path(name: str, folder: Path) -> Path:
    """The file that a table means by `name`, which may have been written on Windows."""
    path = folder / name
    return folder / name.replace("\\", "/") if "\\" in name and not image_exists(path) else path


Row = tuple[int, list[str], bool]  # first line, cells, whether the file ends inside a quote


def _rows(text: str, separator: str, path: Path) -> Iterator[Row]:
    # A quote that is never closed swallows the rest of the file, and this extra line with it.
    lines = itertools.chain(io.StringIO(text, newline=""), [END_MARK])
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            if cells != [END_MARK] and not NO_CONTENT.fullmatch("".join(cells)):
                yield line, [cell.strip() for cell in cells], cells[-1].endswith(END_MARK)
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: {error}; is a quote left open?") from None


def find_columns(header: list[str], wanted: Headings) -> dict[str, int]:
    """The place of each wanted column that the header has."""
    headings = [heading_of(cell) for cell in header]
    columns = {}
    for name, aliases in wanted.items():
        found = [headings.index(alias) for alias in aliases if alias in headings]
        if found:
            columns[name] = found[0]
    return columns


def _body(rows: Iterator[Row], header: list[str], path: Path) -> Body:
    for line, cells, unclosed in rows:
        if unclosed:
            raise InputError(f"{path}, line {line}: a quote is left open")
        if any(cells[len(header) :]):
            raise InputError(
                f"{path}, line {line} has more cells than the header: "
                "put quotes around a value that holds the separator"
            )
        if cells != header:  # tables joined end to end repeat it
            yield line, (cells + [""] * len(header))[: len(header)]
