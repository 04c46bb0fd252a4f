"""Result records, read back from an output."""

import json
from contextlib import suppress
from pathlib import Path

from rsa_caption.io.files import read_text
from rsa_caption.io.records import Record, as_typed
from rsa_caption.io.tables import read_whole_table

JSON_CELLS = (
    "distractors",
    "distinct",
    "truncated",
    "alternatives",
    "version",
    "probability",
    "review",
)


def read_records(path: Path, format_: str) -> list[Record]:
    """The records of a "jsonl" or "csv" output. A last line that a kill cut short is left out."""
    text = read_text(path)
    if format_ == "csv":
        return _from_csv(text, path)
    records = []
    for line in text.split("\n"):
        with suppress(ValueError):
            record = json.loads(line)
            if isinstance(record, dict) and record.keys() >= {"image", "group"}:
                records.append(record)
    return records


def _from_csv(text: str, path: Path) -> list[Record]:
    required = {"image": ["image"], "group": ["group"]}
    records = []
    for _, names, others in read_whole_table(text, path, required):
        record: Record = {name: as_typed(cell) for name, cell in [*names.items(), *others]}
        for name in JSON_CELLS:
            with suppress(KeyError, ValueError):
                cell = record[name]
                # A spreadsheet saves TRUE and FALSE.
                record[name] = json.loads(cell if cell.startswith("[") else cell.lower())
        for name in ("error", "alternatives", "caption"):
            if not record.get(name):
                record.pop(name, None)
        records.append(record | {name: record.get(name) or None for name in ("reason", "rival")})
    return records
