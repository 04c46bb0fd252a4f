"""Reading a list file: a text table, a workbook or JSON. The content decides which it is."""

from pathlib import Path
from typing import NamedTuple

from rsa_caption.errors import InputError
from rsa_caption.io.files import MEGABYTE, decode, read_bytes

# These limits lie well above real use.
MAX_LIST_BYTES = 250 * MEGABYTE
MAX_LINES = 5_000_000
MAX_LINE_LENGTH = 1_000_000  # characters
MAX_CELLS = 50_000_000
HEADER_WITHIN = 50  # rows that hold something

ZIP_START = b"PK\x03\x04"
OLD_OFFICE_START = b"\xd0\xcf\x11\xe0"
JSON_BY_SUFFIX = {".json": True, ".jsonl": True, ".csv": False, ".tsv": False}


class RawRow(NamedTuple):
    """One row as it was read, with its cells trimmed."""

    line: int  # where it starts
    cells: list[str]
    fault: str | None = None  # why the cells cannot be trusted
    doubt: str | None = None  # why they may not be what was meant


Sheets = dict[str, list[RawRow]]  # a workbook's rows that are not blank, by their sheet's name


class ListFile(NamedTuple):
    """A list file's text and encoding or, for a workbook, its sheets."""

    path: Path
    text: str = ""
    codec: str = "utf-8"
    sheets: Sheets | None = None
    content: bytes = b""  # as the file holds it

    @property
    def holds_json(self) -> bool:
        if self.sheets is not None:
            return False
        starts_as_json = self.text.lstrip().startswith(("{", "["))
        return JSON_BY_SUFFIX.get(self.path.suffix.lower(), starts_as_json)


def read_list(path: Path) -> ListFile:
    """Read the file, unless it is past a limit."""
    return parse_list(read_bytes(path, MAX_LIST_BYTES), path)


def parse_list(content: bytes, path: Path) -> ListFile:
    """Parse a list file whose bytes are already in memory."""
    if content.startswith(OLD_OFFICE_START):
        raise InputError(f"{path} is an .xls file, or has a password: save it as .xlsx or as CSV")
    if content.startswith(ZIP_START):
        from rsa_caption.io.workbooks import read_sheets  # openpyxl is slow to import

        return ListFile(path, sheets=read_sheets(content, path), content=content)
    file = ListFile(path, *decode(content, path), content=content)
    is_one_document = path.suffix.lower() == ".json"  # which may be indented over many lines
    if not is_one_document:
        check_lines(max(file.text.count("\n"), file.text.count("\r")), path)
    return file


def check_lines(count: int, path: Path) -> None:
    """Refuse a file with too many lines."""
    if count > MAX_LINES:
        raise InputError(f"{path} has more than {MAX_LINES:,} lines: split it")


def check_cells(count: int, path: Path) -> None:
    """Refuse a table with too many cells."""
    if count > MAX_CELLS:
        raise InputError(f"{path} has more than {MAX_CELLS:,} cells: split it")
