"""Result records as a table for people, or as JSON Lines or CSV for programs."""

import csv
import io
import json
import os
import re
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from rsa_caption.decoding.options import check_choice
from rsa_caption.errors import InputError
from rsa_caption.files import write_atomically

VERSION = 1
FORMATS = ("table", "jsonl", "csv")
COLUMNS = (
    *("image", "group", "caption", "literal", "distractors", "distinct", "truncated"),
    *("alternatives", "error", "version"),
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


def check_output(output: Path, inputs: Sequence[Path]) -> None:
    """Refuse, before any work, an output that cannot be written or would replace an input."""
    from rsa_caption.images import SUFFIXES  # loads torch

    if output.is_dir():
        raise InputError(f"--output {output} is a folder: give a file name")
    if output.suffix.lower() in SUFFIXES or os.path.realpath(output) in map(
        os.path.realpath, inputs
    ):
        raise InputError(f"--output {output} names a picture or an input: choose another file")
    output.parent.mkdir(parents=True, exist_ok=True)
    if not os.access(output if output.exists() else output.parent, os.W_OK):
        raise InputError(f"--output {output} cannot be written: permission denied")


def write(records: Sequence[Record], format_: str, output: Path | None) -> None:
    """Write UTF-8 to standard output, or replace the file in one step."""
    if format_ == "table":
        on_screen = output is None and sys.stdout.isatty()
        text = _table(records, shutil.get_terminal_size().columns if on_screen else UNWRAPPED)
    elif format_ == "csv":
        text = ("\ufeff" if output else "") + _csv(records)  # Excel needs the mark to read UTF-8
    else:
        text = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)
    content = text.encode(errors="backslashreplace")  # a file name need not be valid Unicode
    if output is None or str(output) in STANDARD_OUTPUT:
        sys.stdout.buffer.write(content)
        sys.stdout.buffer.flush()
    elif output.exists() and not output.is_file():  # a pipe or a device
        output.write_bytes(content)
    else:
        write_atomically(output, content)


def _table(records: Sequence[Record], width: int) -> str:
    grouped = len({record["group"] for record in records}) > 1
    headings = [*(["group"] if grouped else []), "image", "literal", "caption", "note"]
    rows = [_row(record) for record in records]
    headings = [heading for heading in headings if any(row.get(heading) for row in rows)]
    columns = (Column(heading, overflow="fold") for heading in headings)
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(row.get(heading, "")) for heading in headings))
    text = io.StringIO()
    Console(file=text, width=width, color_system=None).print(table)
    return "".join(line.rstrip() + "\n" for line in text.getvalue().splitlines())


def _row(record: Record) -> dict[str, str]:
    names = {key: printable(str(record[key])) for key in ("group", "image")}
    if "error" in record:
        return names | {"note": printable(record["error"])}
    notes = {"not distinct": not record["distinct"], "truncated": record["truncated"]}
    return names | {
        "literal": record["literal"],
        "caption": "\n".join([record["caption"], *record.get("alternatives", [])]),
        "note": ", ".join(note for note, holds in notes.items() if holds),
    }


def printable(text: str) -> str:
    """Control characters in a name must not reach the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", lambda match: repr(match[0])[1:-1], text)


def _csv(records: Sequence[Record]) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, COLUMNS)
    writer.writeheader()
    writer.writerows({key: _cell(value) for key, value in record.items()} for record in records)
    return text.getvalue()


def _cell(value: object) -> str:
    if not isinstance(value, str):
        return json.dumps(value, ensure_ascii=False)
    # A spreadsheet would run these as formulas; the apostrophe keeps them text.
    return f"'{value}" if value.lstrip(" ").startswith(tuple("=+-@\t\r\n")) else value
