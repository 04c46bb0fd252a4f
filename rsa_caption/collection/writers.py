"""Result records as a table for people, or as JSON Lines, CSV or COCO results for programs."""

import codecs
import csv
import io
import json
import os
import re
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from rsa_caption.decoding.options import check_choice
from rsa_caption.errors import InputError
from rsa_caption.files import write_atomically
from rsa_caption.regions import identity, split_region
from rsa_caption.tables import heading_of

VERSION = 1
FORMATS = ("table", "jsonl", "csv", "coco")
FIELDS = (
    *("image", "group", "caption", "literal", "distractors", "distinct", "truncated"),
    *("alternatives", "error", "version", "reason", "probability", "rival"),
)
STANDARD_OUTPUT = ("-", "/dev/stdout", "/dev/fd/1")
UNWRAPPED = 100_000  # columns

Record = dict[str, Any]


def choose_format(name: str | None, output: Path | None) -> str:
    """The format that was asked for, or else the one that suits the output."""
    if name is not None:
        check_choice("--format", name.lower(), FORMATS)
        return name.lower()
    if output is None:
        return "table"
    return {".csv": "csv", ".txt": "table"}.get(output.suffix.lower(), "jsonl")


def is_stream(output: Path) -> bool:
    """Whether it is standard output, a pipe or a device, which can only be written once."""
    return str(output) in STANDARD_OUTPUT or (output.exists() and not output.is_file())


def check_output(flag: str, output: Path, inputs: Sequence[Path]) -> None:
    """Refuse, before any work, a file that cannot be written or would replace an input."""
    from rsa_caption.images import SUFFIXES  # loads torch

    if output.is_dir():
        raise InputError(f"{flag} {output} is a folder: give a file name")
    taken = (identity(split_region(path)[0]) for path in inputs)
    if output.suffix.lower() in SUFFIXES or identity(output) in taken:
        raise InputError(f"{flag} {output} names a picture or an input: choose another file")
    output.parent.mkdir(parents=True, exist_ok=True)
    if not os.access(output if output.exists() else output.parent, os.W_OK):
        raise InputError(f"{flag} {output} cannot be written: permission denied")


def write(
    records: Sequence[Record], format_: str, output: Path | None, columns: Sequence[str] = ()
) -> None:
    """Write the records in a format, as UTF-8. A table on a terminal is wrapped to fit it."""
    on_screen = (output is None or str(output) in STANDARD_OUTPUT) and sys.stdout.isatty()
    width = shutil.get_terminal_size().columns if on_screen else UNWRAPPED
    emit(render(records, format_, columns, width=width), output)


def emit(content: bytes, output: Path | None) -> None:
    """Write to standard output or a pipe, or replace a file in one step."""
    if output is None or str(output) in STANDARD_OUTPUT:
        sys.stdout.buffer.write(content if output else content.removeprefix(codecs.BOM_UTF8))
        sys.stdout.buffer.flush()
    elif is_stream(output):
        output.write_bytes(content)
    else:
        write_atomically(output, content)


def render(
    records: Sequence[Record],
    format_: str,
    columns: Sequence[str],
    heading: bool = True,
    width: int = UNWRAPPED,
) -> bytes:
    """The records in a format. `columns` are those passed through from a groups table."""
    if format_ == "table":
        text = _table(records, columns, width)
    elif format_ == "csv":
        text = as_csv(records, [*FIELDS, *columns], heading)
    elif format_ == "coco":
        text = _coco(records)
    else:
        text = "".join(_json(record) + "\n" for record in records)
    return text.encode(errors="backslashreplace")  # a file name need not be valid Unicode


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _coco(records: Sequence[Record]) -> str:
    """One result for each image. Its id is a column's, or the number that COCO names it by."""
    results, owners = dict[str, Record](), dict[str | int, str]()
    for record in (record for record in records if "caption" in record):
        named = {heading_of(name): cell for name, cell in record.items()}
        number = re.fullmatch(r"(?:COCO_\w+_)?([0-9]+)", PureWindowsPath(record["image"]).stem)
        column = named.get("image id") or named.get("id")
        given = column or (number[1] if number else record["image"])
        image_id = int(given) if re.fullmatch("[0-9]{1,18}", given) else given
        if owners.setdefault(image_id, record["image"]) != record["image"] and not column:
            image_id = record["image"]  # a number that another folder or region has taken
        result = {"image_id": image_id, "caption": record["caption"], "image": record["image"]}
        results.setdefault(record["image"], result)
    return "[\n" + ",\n".join(map(_json, results.values())) + "\n]\n"


def _table(records: Sequence[Record], passed: Sequence[str], width: int) -> str:
    grouped = len({record["group"] for record in records}) > 1
    headings = [*(["group"] if grouped else []), "image", "literal", "caption", "note", *passed]
    rows = [_row(record, passed) for record in records]
    headings = [heading for heading in headings if any(row.get(heading) for row in rows)]
    columns = (Column(Text(printable(heading)), overflow="fold") for heading in headings)
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(row.get(heading, "")) for heading in headings))
    text = io.StringIO()
    Console(file=text, width=width, color_system=None).print(table)
    return "".join(line.rstrip() + "\n" for line in text.getvalue().splitlines())


def _row(record: Record, passed: Sequence[str]) -> dict[str, str]:
    names = {key: printable(str(record.get(key, ""))) for key in ("group", "image", *passed)}
    if "error" in record:
        return names | {"note": printable(record["error"])}
    notes = {
        f"not distinct: {record['reason']}": not record["distinct"],
        "truncated": record["truncated"],
    }
    return names | {
        "literal": record["literal"],
        "caption": "\n".join([record["caption"], *record.get("alternatives", [])]),
        "note": ", ".join(note for note, holds in notes.items() if holds),
    }


def printable(text: str) -> str:
    """Control characters in a name must not reach the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", lambda match: repr(match[0])[1:-1], text)


def as_csv(records: Sequence[Record], columns: Sequence[str], heading: bool = True) -> str:
    """These columns of the records, as a spreadsheet opens them."""
    text = io.StringIO()
    rows = [[record.get(column) for column in columns] for record in records]
    csv.writer(text).writerows(map(_cell, row) for row in [*[columns] * heading, *rows])
    return "\ufeff" * heading + text.getvalue()  # Excel needs the mark to read UTF-8


def _cell(value: object) -> str:
    if not isinstance(value, str):
        return "" if value is None else _json(value)
    # A spreadsheet would run these as formulas; the apostrophe keeps them text.
    return f"'{value}" if value.lstrip(" ").startswith(tuple("=+-@\t\r\n")) else value
