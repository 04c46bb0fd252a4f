"""The fields of a result record, and the values of its `status` and `review`."""

from collections.abc import Iterable

from rsa_caption.pipeline.reasons import DOES_NOT_FIT, SAME_CAPTION

VERSION = 1
CONFLICTING = "conflicting_texts"
REVISION = "row_revision"
DECORATIVE = "decorative"
FOUND_TEXT = "found_text"
CHANCE_TRUE = "chance_true"
DOUBTFUL_WORDS = "doubtful_words"
FIELDS = {  # with their types, in the order of a CSV file's columns
    "image": str,
    "group": str,
    "caption": str,
    "literal": str,
    "distractors": list,
    "distinct": bool,
    "truncated": bool,
    "alternatives": list,
    "error": str,
    "version": int,
    "reason": str,
    "probability": float,
    "rival": str,
    "review": list,
    "status": str,
    CONFLICTING: list,
    DECORATIVE: bool,
    FOUND_TEXT: str,
    CHANCE_TRUE: float,
    DOUBTFUL_WORDS: list,
    REVISION: str,  # last and never empty, so a stray comma gives its line too many cells
}
TAKEN = frozenset([*FIELDS, "note"])  # the table for people has a column "note"

MACHINE = "machine"
APPROVED = "approved"
EDITED = "edited"
REJECTED = "rejected"
STATUSES = (MACHINE, APPROVED, EDITED, REJECTED)

# Reasons for review that come from an output's history. The pipeline gives the others.
PHOTO_REPLACED = "photo replaced"
ROW_CHANGED = "row changed"
CONFLICT = "conflict"
NOT_LISTED = "no longer listed"
BULK_EDIT = "bulk edit"
UNTIL_REVIEWED = (PHOTO_REPLACED, ROW_CHANGED, CONFLICT, BULK_EDIT)  # the next decision clears them

# What makes a text that `check` found faulty.
MISSING = "missing"
PLACEHOLDER = "placeholder"
FAULTS = (MISSING, PLACEHOLDER, SAME_CAPTION, DOES_NOT_FIT)


def passed_through(cells: Iterable[tuple[str, str]]) -> dict[str, str]:
    """A groups table's other cells, under headings that no field has, nor an earlier column."""
    columns: dict[str, str] = {}
    for number, (heading, cell) in enumerate(cells, start=1):
        name = heading
        if name.casefold() in TAKEN or name in columns:
            names = (f"input_{heading}", f"input_input_{heading}", f"input_{number}_{heading}")
            name = next(each for each in names if each not in columns)
        columns[name] = cell
    return columns
