"""Records, which are flat mappings of fields, as JSON Lines, CSV, TSV or a workbook."""

import csv
import io
import json
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

from rsa_caption.io.text import UNPRINTABLE

Record = dict[str, Any]

JSON_FORMATS = ("json", "jsonl")
SEPARATORS = {"csv": ",", "tsv": "\t"}
SPREADSHEET_FORMATS = (*SEPARATORS, "xlsx")
BYTE_ORDER_MARK = "\ufeff"  # Excel needs it to read UTF-8
FORMULA_STARTS = tuple("=+-@\t\r\n")


def as_json(value: object) -> str:
    """JSON on one line, with every script written as itself."""
    text = json.dumps(value, ensure_ascii=False)
    return UNPRINTABLE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def as_json_records(records: Iterable[Record], format_: str) -> bytes:
    """The records in one of `JSON_FORMATS`, each on a line of its own."""
    if format_ == "json":
        return as_utf8("[\n" + ",\n".join(map(as_json, records)) + "\n]\n")
    return as_utf8("".join(as_json(record) + "\n" for record in records))


def as_spreadsheet(records: Iterable[Record], columns: Sequence[str], format_: str) -> bytes:
    """These columns of the records, in one of `SPREADSHEET_FORMATS`. No cell is a formula."""
    rows = chain([columns], ([record.get(column) for column in columns] for record in records))
    if format_ == "xlsx":
        from rsa_caption.io.workbooks import as_workbook  # openpyxl is slow to import

        return as_workbook([[_workbook_cell(value) for value in row] for row in rows])
    text = io.StringIO()
    text.write(BYTE_ORDER_MARK)
    writer = csv.writer(text, delimiter=SEPARATORS[format_])
    writer.writerows([_text_cell(value) for value in row] for row in rows)
    return as_utf8(text.getvalue())


def as_utf8(text: str) -> bytes:
    """A file name need not be valid Unicode, so what cannot be encoded is escaped."""
    return text.encode(errors="backslashreplace")


def as_typed(cell: str) -> str:
    """A cell of our own CSV, without the apostrophe that kept it from being a formula."""
    is_guarded = cell.startswith("'") and cell[1:].lstrip(" ").startswith(FORMULA_STARTS)
    return cell[1:] if is_guarded else cell


def _text_cell(value: object) -> str:
    if value is None:
        return ""
    if not isinstance(value, str):
        return as_json(value)
    if value.lstrip(" ").startswith(FORMULA_STARTS):
        return f"'{value}"  # the apostrophe stops a spreadsheet from running it
    return value


def _workbook_cell(value: object) -> str | float | None:
    if isinstance(value, int) and abs(value) >= 10**15:  # a spreadsheet keeps 15 digits
        return str(value)
    return value if value is None or isinstance(value, str | int | float) else as_json(value)
