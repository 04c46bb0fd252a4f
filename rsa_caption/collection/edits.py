"""What people did to an output: its records, compared with the rows that we remember."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from rsa_caption.collection.fields import (
    APPROVED,
    EDITED,
    FIELDS,
    KEY_SEPARATOR,
    MACHINE,
    STATUSES,
    key_of,
)
from rsa_caption.collection.matching import Candidate, as_saved, is_same_cell, is_same_text, pair_up
from rsa_caption.collection.rows import Row, Rows, new_id
from rsa_caption.io.records import Record

THEIR_STATUS = "input_status"  # the column that takes a status which is none of ours


class Edited(NamedTuple):
    """The rows, with people's edits taken in."""

    rows: Rows  # those of the file in its order, and then the others
    has_more: bool  # whether something was changed that rows do not keep


def take_edits(records: Sequence[Record], known: Rows, last_captions: Mapping[str, str]) -> Edited:
    """`last_captions`, by key, are all that an output of the first release remembers."""
    matches = _match(records, known)
    rows: Rows = {}
    taken = set(known)
    has_more = False
    # A spreadsheet may have retyped the group, as 7 for 007.
    by_image = {key.partition(KEY_SEPARATOR)[2]: text for key, text in last_captions.items()}
    for number, record in enumerate(records):
        row = matches.get(number)
        if row is None and not (record["image"] and record.keys() & {"version", "literal"}):
            has_more = True  # a remark, or a row that someone typed
            continue
        if row is None:
            last = last_captions.get(key_of(record), by_image.get(record["image"]))
            row = _first_seen(record, new_id(record, taken), last)
            taken.add(row.id)
        cells = [(record[name], cell) for name, cell in row.cells.items() if name in record]
        has_more = has_more or not all(is_same_cell(found, cell) for found, cell in cells)
        rows[row.id] = _with_added(_with_caption(row, record), record)
    absent = {id_: replace(row, is_shown=False) for id_, row in known.items() if id_ not in rows}
    return Edited(rows | absent, has_more)


def _match(records: Sequence[Record], known: Rows) -> dict[int, Row]:
    """By the image's name; then by a name that it had before; then by its ASCII characters."""
    matches: dict[int, Row] = {}
    free = dict(known)
    for name_of_row, fold in [
        (_name, as_saved),
        (_former_name, as_saved),
        (_name, _ascii),
    ]:
        numbers = [number for number in range(len(records)) if number not in matches]
        rows = list(free.values()) if numbers else []
        new = [Candidate(fold(records[n]["image"]), _telling(records[n])) for n in numbers]
        old = [Candidate(fold(name_of_row(row)), _telling(row.record)) for row in rows]
        for position, old_position in pair_up(new, old).items():
            matches[numbers[position]] = free.pop(rows[old_position].id)
    return matches


def _name(row: Row) -> str:
    return str(row.fields["image"])


def _former_name(row: Row) -> str:
    return row.spellings[-2] if len(row.spellings) > 1 else _name(row)


def _ascii(name: object) -> str:
    """What is left of a name in any encoding."""
    return "".join(each for each in as_saved(name) if each.isascii() and each != "?")


def _telling(record: Record) -> Record:
    """The cells that tell rows of one photo apart."""
    return {name: cell for name, cell in record.items() if name == "group" or name not in FIELDS}


def _first_seen(record: Record, id_: str, last_caption: str | None) -> Row:
    fields = {name: value for name, value in record.items() if name in FIELDS}
    fields.pop("status", None)
    caption = fields.get("caption")
    if not caption and last_caption is None:
        fields.pop("caption", None)
        return Row(id=id_, fields=fields)
    review = fields.get("review")
    if not isinstance(review, list):
        review = [fields["reason"]] if fields.get("reason") else []
        review += ["truncated"] if fields.get("truncated") else []
    fields |= {"review": review, "status": MACHINE}
    if last_caption is None:
        return Row(id=id_, fields=fields, unverified=caption)
    return Row(id=id_, fields=fields | {"caption": last_caption}, machine=(last_caption,))


def _with_caption(row: Row, record: Record) -> Row:
    """The row with the record's caption and status, where a person changed them."""
    text = record.get("caption") or ""
    status = _status(record)
    if not text and "error" in record and status is None:
        return row  # it failed, at least when the file was opened
    if not text and record.get("status") == "":
        return _handed_back(row)
    if is_same_text(text, row.caption or ""):
        # A spreadsheet that stayed open still says "machine" beside its own edit.
        is_news = status in (APPROVED, EDITED) or (status == MACHINE and row.status == APPROVED)
        is_machines = row.caption in row.machine or status != MACHINE
        if row.caption is not None and status and status != row.status and is_news and is_machines:
            return row.corrected(row.caption, status)
        return row
    was_the_machines = any(is_same_text(text, each) for each in row.machine)
    if was_the_machines and status in (MACHINE, None):
        return row  # saved from a copy that was opened before the row changed
    is_approval = status == APPROVED and was_the_machines
    return row.corrected(text, APPROVED if is_approval else EDITED)


def _handed_back(row: Row) -> Row:
    """A row whose caption and status were both emptied gets a new caption."""
    return replace(row.corrected("", MACHINE), earlier=None, unverified=None)


def _status(record: Record) -> str | None:
    """One of ours, in any letter case. The last cell of a file may have been cut short."""
    typed = str(record.get("status") or "").strip().casefold()
    if typed and MACHINE.startswith(typed):
        return MACHINE
    return typed if typed in STATUSES else None


def _with_added(row: Row, record: Record) -> Row:
    added = {
        name: cell for name, cell in record.items() if name not in FIELDS and name not in row.cells
    }
    if record.get("status") and not _status(record):
        added[THEIR_STATUS] = record["status"]
    return row if row.is_shown and added == row.added else replace(row, added=added, is_shown=True)
