"""Result records as a table for people, or in a format for spreadsheets and programs."""

import io
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from rsa_caption.collection.coco import as_coco
from rsa_caption.collection.fields import FIELDS, MACHINE
from rsa_caption.io.outputs import emit, is_terminal
from rsa_caption.io.records import SPREADSHEET_FORMATS, Record, as_jsonl, as_spreadsheet, as_utf8
from rsa_caption.io.text import printable

FORMATS = ("table", "jsonl", *SPREADSHEET_FORMATS, "coco")
UNWRAPPED = 100_000  # columns


def write(
    records: Sequence[Record], format_: str, output: Path | None, columns: Sequence[str] = ()
) -> None:
    """Write the records in a format. A table on a terminal is wrapped to fit it."""
    width = shutil.get_terminal_size().columns if is_terminal(output) else UNWRAPPED
    emit(render(records, format_, columns, width), output, "captions")


def render(
    records: Iterable[Record], format_: str, columns: Sequence[str], width: int = UNWRAPPED
) -> bytes:
    """The records in a format. `columns` are the user's own, which follow the fields."""
    if format_ == "table":
        return as_utf8(_table(list(records), columns, width))
    if format_ in SPREADSHEET_FORMATS:
        return as_spreadsheet(records, [*FIELDS, *columns], format_)
    if format_ == "coco":
        return as_utf8(as_coco(list(records)))
    return as_jsonl(records)


def _table(records: Sequence[Record], passed: Sequence[str], width: int) -> str:
    headings = ["image", "literal", "caption", "note", "status", *passed]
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
    if "caption" not in record:
        return names | {"note": printable(record.get("error", ""))}
    reason = record.get("reason")
    notes = [each for each in record.get("review", []) if each != reason]
    if reason:
        notes.insert(0, f"not distinct: {reason}")
    notes += [record["error"]] if "error" in record else []
    status = record.get("status", MACHINE)
    captions = [record["caption"], *record.get("alternatives", [])]
    return names | {
        "literal": printable(record.get("literal", "")),
        "caption": "\n".join(map(printable, captions)),
        "note": printable(", ".join(notes)),
        "status": "" if status == MACHINE else status,
    }
