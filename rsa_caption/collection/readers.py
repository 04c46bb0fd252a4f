"""Result records, read back from an output that people may have edited and saved again."""

import csv
import json
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from rsa_caption.collection.fields import FIELDS
from rsa_caption.errors import InputError
from rsa_caption.io.lists import ZIP_START, ListFile, parse_list
from rsa_caption.io.records import Record
from rsa_caption.io.tables import heading_of, possible_headers

JSON_CELLS = {  # and the type of each
    "distractors": list,
    "distinct": bool,
    "truncated": bool,
    "alternatives": list,
    "version": int,
    "probability": float,
    "review": list,
}
ABSENT_IF_EMPTY = ("error", "literal")
NULL_IF_EMPTY = ("reason", "rival")
THEIR_REVIEW = "input_review"  # the column that takes a remark typed under review
NEEDED = ("image", "group", "caption")


class Found(NamedTuple):
    """What an output holds."""

    records: list[Record]
    fault: str | None = None  # why some of it, or all, cannot be read
    has_more: bool = False  # than records can hold, such as a formula or a cell with no heading


def read_output(content: bytes, path: Path) -> Found:
    """The records of JSON Lines or of a table. Which it is, is told from the content."""
    if not content.strip():
        return Found([])
    try:
        file = parse_list(content, path)
        if file.text.lstrip().startswith("{"):
            return _from_json_lines(file)
        found = _from_table(file)
    except InputError as error:
        return Found([], str(error))
    if content.startswith(ZIP_START):
        from rsa_caption.io.workbooks import has_more_than_values  # openpyxl is slow to import

        return found._replace(has_more=found.has_more or has_more_than_values(content))
    return found


def without_cut_line(content: bytes) -> bytes:
    """Lines that we were writing, without a last one that a kill or a full disk cut short."""
    whole, line_break, last = content.rpartition(b"\n")
    if not last or content.startswith(ZIP_START):
        return content
    if content.startswith(b"{"):
        try:
            json.loads(last)
        except (ValueError, RecursionError):
            return whole + line_break
        return content
    header = content.partition(b"\n")[0].decode(errors="replace")
    separator = "\t" if "\t" in header else ","
    with suppress(csv.Error):
        headings, cells = csv.reader([header, last.decode(errors="replace")], delimiter=separator)
        if whole and 1 < len(headings) > len(cells):
            return whole + line_break
    return content


def _from_json_lines(file: ListFile) -> Found:
    records = []
    fault = None
    for number, line in enumerate(file.text.split("\n"), start=1):
        record = None
        with suppress(ValueError, RecursionError):
            record = json.loads(line)
        if isinstance(record, dict) and _is_result(record):
            records.append(record)
        elif line.strip():
            fault = fault or f"{file.path}, line {number} is not a record in valid JSON"
    return Found(records, fault)


def _is_result(record: Record) -> bool:
    has_names = isinstance(record.get("image"), str) and isinstance(record.get("group"), str | int)
    return has_names and isinstance(record.get("caption") or "", str)


def _from_table(file: ListFile) -> Found:
    for header, body in possible_headers(file):
        names = _column_names(header)
        if set(names).issuperset(NEEDED):
            records = []
            has_more = False
            for _, cells in body:
                named = list(zip(names, cells, strict=True))
                has_more = has_more or any(cell and not name for name, cell in named)
                records.append(_typed({name: cell for name, cell in named if name}))
            return Found(records, has_more=has_more)
    raise InputError(f"{file.path} has no header row with the columns image, group and caption")


def _column_names(header: list[str]) -> list[str]:
    """A field's heading may have been retyped. A second column of one name gets a prefix."""
    names: list[str] = []
    for cell in header:
        is_retyped = heading_of(cell) in FIELDS and heading_of(cell) not in header
        name = heading_of(cell) if is_retyped else cell
        if name and name in names:
            name = f"input_{cell}"
        names.append("" if name in names else name)
    return names


def _typed(record: Record) -> Record:
    """A cell that a spreadsheet has changed beyond reading is left out."""
    for name, kind in JSON_CELLS.items():
        value = _parsed(record.get(name, ""), kind)
        if value is None and name == "review" and record.get(name):
            record[THEIR_REVIEW] = record.pop(name)
        elif value is None:
            record.pop(name, None)
        else:
            record[name] = value
    for name in ABSENT_IF_EMPTY:
        if not record.get(name):
            record.pop(name, None)
    return record | {name: record.get(name) or None for name in NULL_IF_EMPTY}


def _parsed(cell: str, kind: type) -> object:
    text = cell if kind is list else cell.lower().replace(",", ".")  # TRUE, and 0,5
    with suppress(ValueError, RecursionError, OverflowError):
        value = json.loads(text)
        if isinstance(value, kind) or (kind is not list and isinstance(value, int | float)):
            return kind(value)
    return None
