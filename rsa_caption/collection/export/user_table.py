"""The user's table as it lies in its file, so that a copy can differ in a few cells alone."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

import chardetng_py  # type: ignore[import-untyped]

from rsa_caption.collection.export import text_cells
from rsa_caption.collection.export.text_cells import Changes
from rsa_caption.datasets.photo_table import column_number
from rsa_caption.errors import InputError
from rsa_caption.io.delimited import delimited_rows
from rsa_caption.io.files import PYTHON_CODECS, WESTERN_DOMAIN, read_bytes
from rsa_caption.io.lists import parse_list
from rsa_caption.io.records import BYTE_ORDER_MARK, FORMULA_STARTS
from rsa_caption.io.rows import HEADER_WITHIN, MAX_LIST_BYTES, Row
from rsa_caption.io.tables import SEPARATORS

UNICODE = ("utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be")


class UserTable:
    """Found by the headings that it must have.

    Attributes:
        header: The row with those headings.
        body: The rows under it that hold something.
    """

    def __init__(self, path: Path, headings: Sequence[str]) -> None:
        self._path = path
        self._content = read_bytes(path, MAX_LIST_BYTES)
        self._file = parse_list(self._content, path)
        for reading, rows in self._readings():
            for row in islice(rows, HEADER_WITHIN):
                if all(column_number(row.cells, name) is not None for name in headings):
                    self._reading = reading
                    self.header = row
                    self.body = list(rows)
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

    def _readings(self) -> Iterator[tuple[str, Iterator[Row]]]:
        """The rows under each separator, or of each sheet after its name."""
        if self._file.sheets is None:
            for separator in SEPARATORS:
                yield separator, delimited_rows(self._file.text, separator, self._path)
        else:
            for sheet in self._file.sheets:
                yield sheet.name, iter(sheet.rows)

    def _encoded(self, text: str) -> bytes:
        mark, encoding = self._encoding()
        try:
            return (mark + text).encode(encoding)
        except UnicodeEncodeError as error:
            raise InputError(
                f"{self._path} is in the encoding {encoding}, which lacks the character "
                f"{error.object[error.start]!r}: save it as UTF-8, and export again"
            ) from None

    def _encoding(self) -> tuple[str, str]:
        """The byte order mark, if any, and the encoding that give back the file's very bytes."""
        guess = chardetng_py.detect(self._content, tld=WESTERN_DOMAIN)
        for encoding in (*UNICODE, PYTHON_CODECS.get(guess, guess)):
            for mark in ("", BYTE_ORDER_MARK):
                with suppress(UnicodeEncodeError, LookupError):
                    if (mark + self._file.text).encode(encoding) == self._content:
                        return mark, encoding
        raise InputError(f"{self._path} mixes encodings: save it as UTF-8, and export again")


def _no_formula(text: str) -> str:
    """The apostrophe stops a spreadsheet from running it."""
    return f"'{text}" if text.startswith(FORMULA_STARTS) else text
