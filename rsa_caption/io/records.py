"""Records, which are flat mappings of fields, as JSON Lines or CSV."""

import csv
import io
import json
from collections.abc import Iterable, Sequence
from typing import Any

Record = dict[str, Any]

BYTE_ORDER_MARK = "\ufeff"  # Excel needs it to read UTF-8
FORMULA_STARTS = tuple("=+-@\t\r\n")


def as_json(value: object) -> str:
    """JSON on one line, with every script written as itself."""
    return json.dumps(value, ensure_ascii=False)


def as_jsonl(records: Iterable[Record]) -> bytes:
    """One JSON object a line."""
    return as_utf8("".join(as_json(record) + "\n" for record in records))


def as_csv(records: Iterable[Record], columns: Sequence[str], heading: bool = True) -> bytes:
    """These columns of the records, as a spreadsheet opens them."""
    text = io.StringIO()
    writer = csv.writer(text)
    if heading:
        text.write(BYTE_ORDER_MARK)
        writer.writerow(_cell(column) for column in columns)
    for record in records:
        writer.writerow(_cell(record.get(column)) for column in columns)
    return as_utf8(text.getvalue())


def as_utf8(text: str) -> bytes:
    """A file name need not be valid Unicode, so what cannot be encoded is escaped."""
    return text.encode(errors="backslashreplace")


def as_typed(cell: str) -> str:
    """A cell of our own CSV, without the apostrophe that kept it from being a formula."""
    is_guarded = cell.startswith("'") and cell[1:].lstrip(" ").startswith(FORMULA_STARTS)
    return cell[1:] if is_guarded else cell


def _cell(value: object) -> str:
    if value is None:
        return ""
    if not isinstance(value, str):
        return as_json(value)
    if value.lstrip(" ").startswith(FORMULA_STARTS):
        return f"'{value}"  # the apostrophe stops a spreadsheet from running it
    return value
