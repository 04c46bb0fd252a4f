"""Result records, read back from an output that people may have edited and saved again."""

import csv
import json
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from rsa_caption.collection.fields import FIELDS, FOUND_TEXT
from rsa_caption.errors import InputError
from rsa_caption.io.files import parse_json
from rsa_caption.io.lists import ZIP_START, ListFile, parse_list
from rsa_caption.io.records import Record
from rsa_caption.io.tables import heading_of, possible_headers

ABSENT_IF_EMPTY = ("error", "literal", FOUND_TEXT)
NULL_IF_EMPTY = ("reason", "rival")
NEEDED = ("image", "group", "caption")
JSON_LIST_START = re.compile(r"\s*\[\s*[{\]]")  # a table's title may start with a bracket too


class Parsed(NamedTuple):
    """What an output holds."""

    records: list[Record]
    has_more: bool = False  # than records can hold, such as a formula or a cell with no heading
    is_whole: bool = True  # false if a line could not be read
    fault: str | None = None  # what the user has to mend


def parse_output(content: bytes, path: Path) -> Parsed:
    """The records of JSON, JSON Lines or a table. Which it is, is told from the content."""
    if not content.strip():
        return Parsed([])
    whole_lines = _without_cut_line(content)
    try:
        file = parse_list(whole_lines, path)
        if JSON_LIST_START.match(file.text):
            parsed = _from_json_list(file)
        elif file.text.lstrip().startswith("{"):
            parsed = _from_json_lines(file)
        else:
            parsed = _from_table(file)
    except InputError as error:
        parsed = Parsed([], fault=str(error) if whole_lines else None)
    if parsed.fault or whole_lines != content:
        return parsed._replace(has_more=True, is_whole=False)
    if content.startswith(ZIP_START):
        from rsa_caption.io.workbooks import has_more_than_values  # openpyxl is slow to import

        return parsed._replace(has_more=parsed.has_more or has_more_than_values(content))
    return parsed


def _without_cut_line(content: bytes) -> bytes:
    """Leave out a last line that was cut short, whose half of a caption would pass for an edit."""
    whole, line_break, last = content.rpartition(b"\n")
    is_json_list = JSON_LIST_START.match(content[:1_000].decode("utf-8-sig", errors="replace"))
    if not last or is_json_list or content.startswith(ZIP_START):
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


def _from_json_list(file: ListFile) -> Parsed:
    records = parse_json(file.text, str(file.path))
    for number, record in enumerate(records, start=1):
        if not (isinstance(record, dict) and _is_record(record)):
            raise InputError(f"{file.path}, item {number} is not a record of an image")
    return Parsed(records)


def _from_json_lines(file: ListFile) -> Parsed:
    records = []
    fault = None
    for number, line in enumerate(file.text.split("\n"), start=1):
        record = None
        with suppress(ValueError, RecursionError):
            record = json.loads(line)
        if isinstance(record, dict) and _is_record(record):
            records.append(record)
        elif line.strip():
            fault = fault or f"{file.path}, line {number} is not a record in valid JSON"
    return Parsed(records, fault=fault)


def _is_record(record: Record) -> bool:
    has_names = isinstance(record.get("image"), str) and isinstance(record.get("group"), str | int)
    return has_names and isinstance(record.get("caption") or "", str)


def _from_table(file: ListFile) -> Parsed:
    first_row = None
    for _, header, _, body in possible_headers(file):
        first_row = first_row or "".join(header)
        names = _column_names(header)
        if set(names).issuperset(NEEDED):
            records = []
            has_more = not all(cell in first_row for cell in header)  # a title stands above it
            for _, cells in body:
                named = list(zip(names, cells, strict=True))
                has_more = has_more or any(cell and not name for name, cell in named)
                records.append(_typed({name: cell for name, cell in named if name}))
            return Parsed(records, has_more=has_more)
    raise InputError(f"{file.path} has no header row with the columns image, group and caption")


def _column_names(header: list[str]) -> list[str]:
    """A field's heading may have been retyped. A second column of one name gets a prefix."""
    names: list[str] = []
    for cell in header:
        field = heading_of(cell).replace(" ", "_")
        name = field if field in FIELDS and field not in header else cell
        if name and name in names:
            name = f"input_{cell}"
        names.append("" if name in names else name)
    return names


def _typed(record: Record) -> Record:
    """Parse the cells that hold JSON. A remark typed in one moves to a column of its own."""
    for name, kind in FIELDS.items():
        if kind is not str and (cell := record.pop(name, "")):
            value = _parsed(cell, kind)
            record |= {f"input_{name}": cell} if value is None else {name: value}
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
