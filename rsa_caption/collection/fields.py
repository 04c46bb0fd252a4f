"""The fields of a result record."""

from collections.abc import Iterable

from rsa_caption.io.records import Record

VERSION = 1
KEY_SEPARATOR = ": "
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
    "status",
)
TAKEN = frozenset([*FIELDS, "note"])  # the table for people has a column "note"

MACHINE = "machine"
APPROVED = "approved"
EDITED = "edited"
STATUSES = (MACHINE, APPROVED, EDITED)

# Reasons for review that come from an output's history. The pipeline gives the others.
PHOTO_REPLACED = "photo replaced"
ROW_CHANGED = "row changed"
NOT_LISTED = "no longer listed"


def key_of(record: Record) -> str:
    """Names a record among those of its output."""
    return f"{record['group']}{KEY_SEPARATOR}{record['image']}"


def passed_through(cells: Iterable[tuple[str, str]]) -> dict[str, str]:
    """A groups table's other cells, under headings that no field has, nor an earlier column."""
    columns: dict[str, str] = {}
    for number, (heading, cell) in enumerate(cells, start=1):
        names = (heading, f"input_{heading}", f"input_input_{heading}")
        free = (name for name in names if name.casefold() not in TAKEN and name not in columns)
        columns[next(free, f"input_{number}_{heading}")] = cell
    return columns
