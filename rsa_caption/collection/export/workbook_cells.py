"""Changing cells of a workbook.

Only that sheet's XML is written again, as it is read, so its size does not matter. A workbook that
openpyxl loads and saves loses its shapes, parts of its charts, and the value that each formula last
showed, which is what an importer reads.
"""

import io
import zipfile
from typing import Any
from xml.sax.saxutils import XMLGenerator

from defusedxml import sax
from openpyxl.reader.excel import ExcelReader
from openpyxl.utils import coordinate_to_tuple, get_column_letter

from rsa_caption.collection.export.text_cells import Changes
from rsa_caption.errors import InputError
from rsa_caption.io.lists import ListFile
from rsa_caption.io.text import escaped
from rsa_caption.io.workbooks import EXCEL_COLUMNS, NOT_IN_XML


def with_cells(file: ListFile, sheet: str, changes: Changes) -> bytes:
    """The texts are stored as text. A new cell takes the style of the one to its left."""
    assert file.sheets
    rows = file.sheets[sheet]
    widths = (max(cells) + 1 for cells in changes.values())
    last_cell = _place(max([len(rows[0].cells), *widths]) - 1, rows[-1].line)
    copy = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(file.content)) as old, zipfile.ZipFile(copy, "w") as new:
        sheet_part = _part_of(sheet, file.content)
        for part in old.infolist():
            if part.filename != sheet_part:
                new.writestr(part, old.read(part))
                continue
            with (
                old.open(part) as xml,
                io.TextIOWrapper(new.open(part, "w"), "utf-8", newline="") as out,
            ):
                sax.parse(xml, _SheetEditor(out, changes, last_cell))
    return copy.getvalue()


def _part_of(sheet: str, content: bytes) -> str:
    """The name of the sheet's file in the archive."""
    reader = ExcelReader(io.BytesIO(content), keep_links=False)
    reader.read_manifest()
    reader.read_workbook()
    return next(
        str(link.target) for each, link in reader.parser.find_sheets() if each.name == sheet
    )


class _SheetEditor(XMLGenerator):
    """Passes a sheet's XML through, with its prefixes as they are, which Excel needs."""

    def __init__(self, out: io.TextIOBase, changes: Changes, last_cell: str) -> None:
        super().__init__(out, "utf-8", short_empty_elements=True)
        self._changes = changes
        self._last_cell = last_cell
        self._line = 0
        self._column = -1  # of the last old cell, while its row has changes to come
        self._style: str | None = None  # of that cell
        self._pending: dict[int, str] = {}  # the row's changes that are still to be written
        self._is_dropping = False  # within a cell that was replaced

    def startElement(self, name: str, attrs: Any) -> None:
        tag = name.rpartition(":")[2]
        if self._is_dropping:
            if tag == "f":
                place = _place(self._column, self._line)
                raise InputError(f"cell {place} holds a formula: name another --column")
            return
        if tag == "dimension":  # some programs read no further than it says
            attrs = {"ref": f"A1:{self._last_cell}"}
        elif tag == "row":
            self._line = int(attrs.get("r", self._line + 1))
            self._column, self._style = -1, None
            self._pending = dict(self._changes.get(self._line, {}))
            attrs = {key: value for key, value in attrs.items() if key != "spans"}  # its old width
        elif tag == "c" and self._pending:
            self._meet_cell(name.removesuffix(tag), attrs)
        if not self._is_dropping:
            super().startElement(name, attrs)

    def endElement(self, name: str) -> None:
        tag = name.rpartition(":")[2]
        if self._is_dropping:
            self._is_dropping = tag != "c"
            return
        if tag == "row":
            self._write_cells(name.removesuffix(tag), before=EXCEL_COLUMNS)
        super().endElement(name)

    def characters(self, content: str) -> None:
        if not self._is_dropping:
            super().characters(content)

    def _meet_cell(self, prefix: str, attrs: Any) -> None:
        """Write the new cells that come before this old one, or in its place."""
        place = attrs.get("r")  # a cell need not say where it is
        self._column = coordinate_to_tuple(place)[1] - 1 if place else self._column + 1
        self._write_cells(prefix, before=self._column)
        self._style = attrs.get("s")
        if self._column in self._pending:
            self._write_cells(prefix, before=self._column + 1)
            self._is_dropping = True

    def _write_cells(self, prefix: str, before: int) -> None:
        for column in sorted(each for each in self._pending if each < before):
            cell = {"r": _place(column, self._line), "t": "inlineStr"}
            cell |= {"s": self._style} if self._style else {}
            nested: dict[str, Any] = {"c": cell, "is": {}, "t": {"xml:space": "preserve"}}
            for tag, attrs in nested.items():
                super().startElement(prefix + tag, attrs)
            super().characters(NOT_IN_XML.sub(escaped, self._pending.pop(column)))
            for tag in reversed(nested):
                super().endElement(prefix + tag)


def _place(column: int, row: int) -> str:
    return f"{get_column_letter(column + 1)}{row}"
