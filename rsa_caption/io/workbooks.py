"""Excel workbooks (.xlsx), read as text and written with no formula."""

import datetime
import io
import logging
import re
import tempfile
import warnings
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import openpyxl
from openpyxl.cell import WriteOnlyCell

from rsa_caption.errors import InputError
from rsa_caption.io.files import MEGABYTE, naming
from rsa_caption.io.lists import (
    HEADER_WITHIN,
    MAX_LIST_BYTES,
    RawRow,
    Sheets,
    check_cells,
    check_lines,
)
from rsa_caption.io.text import escaped

EXCEL_ROWS = 1_048_576
EXCEL_COLUMNS = 16_384
EXCEL_CELL_LENGTH = 32_767  # characters
NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
TEXT_FORMAT = "@"
SHEET_PART = re.compile(r"xl/worksheets/[^/]+\.xml")
EXTRA_PART = re.compile(r"xl/(comments|threadedComments|media|charts)")
# A formula or a link, and a cell or a word that is filled, bold, italic, underlined or struck out.
MARKUP = re.compile(rb'<(\w+:)?(f|hyperlink|b|i|u|strike)[ />]|patternType="solid"')
MARKED_PARTS = ("xl/styles.xml", "xl/sharedStrings.xml")

log = logging.getLogger(__name__)


def read_sheets(content: bytes, path: Path) -> Sheets:
    """Read the visible sheets that are not blank. A formula gives the value that it last showed."""
    try:
        _check_unpacked_size(content, path)
        with warnings.catch_warnings(action="ignore"):  # of styles and extensions that it drops
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
            sheets = _read(visible, path)
    except InputError:
        raise
    except Exception:  # openpyxl passes on whatever its zip and XML readers raise
        raise InputError(
            f"{path} is damaged, or is not an .xlsx workbook: save it as .xlsx or as CSV"
        ) from None
    return {name: rows for name, rows in sheets.items() if rows}


def has_more_than_values(content: bytes) -> bool:
    """Whether a workbook has formulas, links, highlights, comments, pictures or several sheets."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        names = archive.namelist()
        sheets = [name for name in names if SHEET_PART.fullmatch(name)]
        parts = [*sheets, *(name for name in names if name in MARKED_PARTS)]
        has_markup = any(MARKUP.search(archive.read(name)) for name in parts)
    return has_markup or len(sheets) > 1 or any(map(EXTRA_PART.match, names))


def as_workbook(rows: Sequence[Sequence[str | float | None]]) -> bytes:
    """The rows as a workbook of one sheet. Text is stored as text, whatever it looks like."""
    if len(rows) > EXCEL_ROWS:
        raise InputError(f"a workbook holds at most {EXCEL_ROWS:,} rows: write CSV instead")
    content = io.BytesIO()
    with naming(tempfile.gettempdir()):  # where openpyxl puts the sheet together
        book = openpyxl.Workbook(write_only=True)
        sheet = book.create_sheet("results")
        for row in rows:
            sheet.append([_as_text(sheet, cell) if isinstance(cell, str) else cell for cell in row])
        book.save(content)
    return content.getvalue()


def _as_text(sheet: Any, text: str) -> Any:
    text = NOT_IN_XML.sub(escaped, text)
    if len(text) > EXCEL_CELL_LENGTH:
        log.warning("note: a cell is cut to Excel's %d characters: %.40s", EXCEL_CELL_LENGTH, text)
    cell = WriteOnlyCell(sheet, text)
    cell.data_type = "s"  # openpyxl takes "=1+1" for a formula, and "#N/A" for an error
    cell.number_format = TEXT_FORMAT  # so that it stays text when someone edits it
    return cell


def _check_unpacked_size(content: bytes, path: Path) -> None:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        size = sum(part.file_size for part in archive.infolist())
    if size > MAX_LIST_BYTES:
        raise InputError(
            f"{path} unpacks to more than the limit of {MAX_LIST_BYTES // MEGABYTE} MB: "
            "save it as CSV"
        )


def _read(worksheets: Sequence[Any], path: Path) -> Sheets:
    sheets = {}
    line_count = 0
    cell_count = 0
    for worksheet in worksheets:
        worksheet.reset_dimensions()  # some programs state a wrong size
        rows = []
        for line, cells in enumerate(worksheet.iter_rows(), start=1):
            line_count += 1
            cell_count += len(cells)
            check_lines(line_count, path)
            check_cells(cell_count, path)
            texts = [_shown(cell) for cell in cells]
            if any(texts):
                rows.append(RawRow(line, texts))
        sheets[worksheet.title] = _with_room_for_all(rows)
    return sheets


def _with_room_for_all(rows: list[RawRow]) -> list[RawRow]:
    """Pad each row that may be the header to the sheet's width, since rows end at a last value."""
    width = max((len(row.cells) for row in rows), default=0)
    for row in rows[:HEADER_WITHIN]:
        row.cells.extend([""] * (width - len(row.cells)))
    return rows


def _shown(cell: Any) -> str:
    """A cell as text. A number keeps the leading zeros of a format such as 000."""
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        number = str(value) if isinstance(value, int) else f"{value:.15g}"
        is_padded = number.isdigit() and set(cell.number_format) == {"0"}
        return number.zfill(len(cell.number_format)) if is_padded else number
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    return str(value).strip()
