"""Result records as a table for people, or as JSON Lines, CSV or COCO results for programs."""

import io
import re
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from rsa_caption.collection.fields import FIELDS
from rsa_caption.errors import check_choice
from rsa_caption.io.outputs import STANDARD_OUTPUT, emit
from rsa_caption.io.records import Record, as_csv, as_json, as_jsonl, as_utf8
from rsa_caption.io.tables import heading_of
from rsa_caption.io.text import printable

FORMATS = ("table", "jsonl", "csv", "coco")
UNWRAPPED = 100_000  # columns


def choose_format(name: str | None, output: Path | None) -> str:
    """The format that was asked for, or else the one that suits the output."""
    if name is not None:
        check_choice("--format", name.lower(), FORMATS)
        return name.lower()
    if output is None:
        return "table"
    return {".csv": "csv", ".txt": "table"}.get(output.suffix.lower(), "jsonl")


def write(
    records: Sequence[Record], format_: str, output: Path | None, columns: Sequence[str] = ()
) -> None:
    """Write the records in a format, as UTF-8. A table on a terminal is wrapped to fit it."""
    on_screen = (output is None or str(output) in STANDARD_OUTPUT) and sys.stdout.isatty()
    width = shutil.get_terminal_size().columns if on_screen else UNWRAPPED
    emit(render(records, format_, columns, width=width), output)


def render(
    records: Sequence[Record],
    format_: str,
    columns: Sequence[str],
    heading: bool = True,
    width: int = UNWRAPPED,
) -> bytes:
    """The records in a format. `columns` are those passed through from a groups table."""
    if format_ == "table":
        return as_utf8(_table(records, columns, width))
    if format_ == "csv":
        return as_csv(records, [*FIELDS, *columns], heading)
    if format_ == "coco":
        return as_utf8(_coco(records))
    return as_jsonl(records)


def _coco(records: Sequence[Record]) -> str:
    """One result for each image."""
    results: dict[str, Record] = {}
    owners: dict[str | int, str] = {}  # the image that has each id
    for record in records:
        image = record["image"]
        if "caption" not in record or image in results:
            continue
        image_id = _id_from_column(record)
        if image_id is None:
            image_id = _id_from_name(image)
            if image_id in owners:  # a file of another folder, or another region, has this number
                image_id = image
        owners.setdefault(image_id, image)
        results[image] = {"image_id": image_id, "caption": record["caption"], "image": image}
    return "[\n" + ",\n".join(map(as_json, results.values())) + "\n]\n"


def _id_from_column(record: Record) -> str | int | None:
    cells = {heading_of(name): cell for name, cell in record.items()}
    cell: str | None = cells.get("image id") or cells.get("id")
    if not cell:
        return None
    return int(cell) if re.fullmatch("[0-9]{1,18}", cell) else cell


def _id_from_name(image: str) -> str | int:
    """The number that COCO names a file by, or else the path."""
    number = re.fullmatch(r"(?:COCO_\w+_)?([0-9]{1,18})", PureWindowsPath(image).stem)
    return int(number[1]) if number else image


def _table(records: Sequence[Record], passed: Sequence[str], width: int) -> str:
    headings = ["image", "literal", "caption", "note", *passed]
    if len({record["group"] for record in records}) > 1:
        headings.insert(0, "group")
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
