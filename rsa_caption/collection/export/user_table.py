"""The user's table as it lies in its file, so that a copy can differ in a few cells alone."""

from collections.abc import Sequence
from pathlib import Path

from rsa_caption.collection.export import text_cells
from rsa_caption.collection.export.text_cells import Changes
from rsa_caption.datasets.photo_table import column_number
from rsa_caption.errors import InputError
from rsa_caption.io.files import read_bytes
from rsa_caption.io.lists import parse_list
from rsa_caption.io.records import FORMULA_STARTS
from rsa_caption.io.rows import MAX_LIST_BYTES
from rsa_caption.io.tables import header_candidates


class UserTable:
    """Found by the headings that it must have.

    Attributes:
        header: The row with those headings.
        body: The rows under it that hold something.
    """

    def __init__(self, path: Path, headings: Sequence[str]) -> None:
        self.path = path
        self._content = read_bytes(path, MAX_LIST_BYTES)
        self._file = parse_list(self._content, path)
        for row, reading in header_candidates(self._file):
            if all(column_number(row.cells, name) is not None for name in headings):
                self._reading = reading.name
                self.header = row
                self.body = list(reading.rows)
                return
        raise InputError(f"{path} has no header row with {', '.join(headings)}")

    @property
    def is_workbook(self) -> bool:
        return self._file.sheets is not None

    def changed(self, changes: Changes) -> bytes:
        """The file's content with these cells. None of them is a formula."""
        if self.is_workbook:
            from rsa_caption.collection.export import workbook_cells  # openpyxl is slow to import

            return workbook_cells.with_cells(self._content, self._reading, changes)
        guarded = {
            line: {column: _no_formula(text) for column, text in cells.items()}
            for line, cells in changes.items()
        }
        return self._encoded(text_cells.with_cells(self._file.text, self._reading, guarded))

    def _encoded(self, text: str) -> bytes:
        codec, mark = self._file.encoding
        if (mark + self._file.text).encode(codec, errors="replace") != self._content:
            raise InputError(f"{self.path} mixes encodings: save it as UTF-8, and export again")
        try:
            return (mark + text).encode(codec)
        except UnicodeEncodeError as error:
            raise InputError(
                f"{self.path} is in the encoding {codec}, which lacks the character "
                f"{error.object[error.start]!r}: save it as UTF-8, and export again"
            ) from None


def _no_formula(text: str) -> str:
    """The apostrophe stops a spreadsheet from running it."""
    return f"'{text}" if text.startswith(FORMULA_STARTS) else text
