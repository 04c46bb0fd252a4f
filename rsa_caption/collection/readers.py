"""Result records, read back from an output."""

import json
from contextlib import suppress
from pathlib import Path

from rsa_caption.io.files import decoded
from rsa_caption.io.lists import parse_list
from rsa_caption.io.records import Record
from rsa_caption.io.tables import TableRow, read_table

JSON_CELLS = (
    "distractors",
    "distinct",
    "truncated",
    "alternatives",
    "version",
    "probability",
    "review",
)
ABSENT_IF_EMPTY = ("error", "alternatives", "caption")
NULL_IF_EMPTY = ("reason", "rival")


def parse_records(content: bytes, path: Path, format_: str) -> list[Record]:
    """The records of JSON Lines or of a table. A JSON line that a kill cut short is left out."""
    if format_ != "jsonl":
        rows = read_table(parse_list(content, path), {"image": ["image"], "group": ["group"]})
        return [_from_row(row) for row in rows]
    records = []
    for line in decoded(content, path).split("\n"):
        with suppress(ValueError, RecursionError):
            record = json.loads(line)
            if isinstance(record, dict) and record.keys() >= {"image", "group"}:
                records.append(record)
    return records


def _from_row(row: TableRow) -> Record:
    record: Record = row.cells | dict(row.others)
    for name in JSON_CELLS:
        with suppress(KeyError, ValueError, RecursionError):
            cell = record[name]
            # A spreadsheet saves TRUE and FALSE.
            record[name] = json.loads(cell if cell.startswith("[") else cell.lower())
    for name in ABSENT_IF_EMPTY:
        if not record.get(name):
            record.pop(name, None)
    return record | {name: record.get(name) or None for name in NULL_IF_EMPTY}
