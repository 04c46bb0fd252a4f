"""Result records as a table for people, or in a format for spreadsheets and programs."""

import shutil
from collections.abc import Iterable, Sequence
from itertools import groupby, zip_longest
from pathlib import Path

from rich.cells import cell_len, set_cell_size

from rsa_caption.collection.coco import as_coco
from rsa_caption.collection.fields import FIELDS, MACHINE
from rsa_caption.io import outputs
from rsa_caption.io.records import (
    JSON_FORMATS,
    SPREADSHEET_FORMATS,
    Record,
    as_json_records,
    as_spreadsheet,
    as_utf8,
)
from rsa_caption.io.text import beside, printable

FORMATS = ("table", *JSON_FORMATS, *SPREADSHEET_FORMATS, "coco")
GAP = "   "  # between the table's columns

Cells = dict[str, str]  # a row of the table, by heading


def choose_format(name: str | None, output: Path | None, choices: tuple[str, ...] = FORMATS) -> str:
    """The format that was asked for, or else the one that the output's name says.

    Earlier releases wrote JSON Lines to a .json file. Such an output stays in that format.
    """
    format_ = outputs.choose_format(name, output, choices)
    if name is None and format_ == "json" and output and output.is_file():
        with output.open(encoding="utf-8-sig", errors="replace") as file:
            first_line = file.readline()
        if first_line.startswith("{") and '"image"' in first_line:
            return "jsonl"
    return format_


def write(
    records: Sequence[Record], format_: str, output: Path | None, columns: Sequence[str] = ()
) -> None:
    """Write the records in a format. A table on a terminal is laid out to fit it."""
    width = shutil.get_terminal_size().columns if outputs.is_terminal(output) else None
    outputs.emit(render(records, format_, columns, width), output, "captions")


def render(
    records: Iterable[Record], format_: str, columns: Sequence[str], width: int | None = None
) -> bytes:
    """The records in a format. `columns` are the user's own, which follow the fields."""
    if format_ == "table":
        return as_utf8(_table(records, columns, width))
    if format_ in SPREADSHEET_FORMATS:
        return as_spreadsheet(records, [*FIELDS, *columns], format_)
    if format_ == "coco":
        return as_json_records(as_coco(records), "json")
    return as_json_records(records, format_)


def _table(records: Iterable[Record], passed: Sequence[str], width: int | None) -> str:
    """A column for each heading that some row has, or the narrow form if those do not fit."""
    rows = [_cells(record, passed) for record in records]
    headings = ["image", "literal", "caption", "note", "status", *passed]
    if len({row["group"] for row in rows}) > 1:
        headings.insert(0, "group")
    headings = [heading for heading in headings if any(row.get(heading) for row in rows)]

    lines = [[printable(heading) for heading in headings]]
    for row in rows:
        cells = (row.get(heading, "").split("\n") for heading in headings)
        lines += map(list, zip_longest(*cells, fillvalue=""))
    sizes = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    rule = "─" * (sum(sizes) + len(GAP) * (len(sizes) - 1))
    if width is not None and len(rule) > width:
        return _narrow_table(rows, "group" in headings, width)
    top, *body = (GAP.join(map(set_cell_size, line, sizes)).rstrip() for line in lines)
    return "".join(line + "\n" for line in (top, rule, *body))


def _narrow_table(rows: Sequence[Cells], has_groups: bool, width: int) -> str:
    """Each file name whole, with its caption beside it and its notes below that.

    The user's own columns are left out, and so are the rows that differ only in those.
    """
    margins = (cell_len(row["image"]) + len(GAP) for row in rows)
    margin = max((each for each in margins if each <= width // 3), default=len(GAP))
    blocks = []
    for group, members in groupby(rows, key=lambda row: row["group"]):
        entries = (beside(row["image"], _paragraphs(row), margin, width) for row in members)
        heading = f"Group {group}:\n" if has_groups else ""
        blocks.append(heading + "".join(dict.fromkeys(entries)))
    return "\n".join(blocks)


def _paragraphs(row: Cells) -> list[str]:
    captions = row.get("caption", "").split("\n")
    paragraphs = [captions[0], *(f"or: {caption}" for caption in captions[1:])]
    for heading in ("literal", "note", "status"):
        if row.get(heading) and row[heading] != captions[0]:
            paragraphs.append(f"({heading}: {row[heading]})")
    return paragraphs


def _cells(record: Record, passed: Sequence[str]) -> Cells:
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
