"""The fields of a result record."""

from collections.abc import Iterable

from rsa_caption.io.records import Record

VERSION = 1
FIELDS = (  # in the order of a CSV file's columns, so a new one goes last
    "image",
    "group",
    "caption",
    "literal",
    "distractors",
    "distinct",
    "truncated",
    "alternatives",
    "error",
    "version",
    "reason",
    "probability",
    "rival",
    "review",
)


def key_of(record: Record) -> str:
    """Names a record among those of its output."""
    return f"{record['group']}: {record['image']}"


def passed_through(cells: Iterable[tuple[str, str]]) -> dict[str, str]:
    """A groups table's other cells, under headings that no field has, nor an earlier column."""
    columns: dict[str, str] = {}
    for heading, cell in cells:
        while heading.casefold() in (*FIELDS, "note") or heading in columns:
            heading = f"input_{heading}"
        columns[heading] = cell
    return columns
