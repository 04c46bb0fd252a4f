"""Take people's edits from the output into the store, by a three-way merge.

Each record is compared with its *base*: the revision of its row that the file was made from. What
differs from the base is an edit. What equals it is not, however old the file is. Likewise, a row
that the file lacks was deleted only if the file was made with that row as it is now. A deletion is
an edit too, so an older copy that still has the row does not undo it.

A file that a spreadsheet has held locked is no old copy. A person who types an earlier text there
has gone back to it.
"""

import logging
from collections.abc import Container, Sequence
from dataclasses import replace
from pathlib import Path

from rsa_caption.collection.fields import (
    APPROVED,
    CONFLICT,
    CONFLICTING,
    DECORATIVE,
    EDITED,
    FIELDS,
    MACHINE,
    PHOTO_REPLACED,
    REJECTED,
    REVISION,
    ROW_CHANGED,
    STATUSES,
)
from rsa_caption.collection.matching import as_saved, is_same_cell, is_same_text, pair_up
from rsa_caption.collection.photos import guess_place
from rsa_caption.collection.rows import REVISION_PARTS, Row, Rows, checksum, new_id
from rsa_caption.collection.sharing import with_shared_decisions
from rsa_caption.collection.store import Store
from rsa_caption.io.records import Record, as_json

READ_BACK = ("image", "caption", "status", "review", REVISION)  # a run fills the other fields
TYPED_OVER = [name for name in FIELDS if FIELDS[name] in (str, list) and name not in READ_BACK]
DELETED = (
    "note: %d row(s) with your work were deleted from the output, such as %s: caption brings "
    "back those whose photos are listed"
)
STILL_DELETED = (
    "note: %d row(s) were deleted after this copy was made, such as %s: they stay deleted until "
    "caption brings back those whose photos are listed"
)
WENT_BACK = "note: %d row(s) are again as before your edits, such as %s: the store keeps those"
CONFLICTS = "note: %d row(s) were changed in two places, such as %s: choose a text in review"

log = logging.getLogger(__name__)


def merge(store: Store, records: Sequence[Record], folder: Path, is_whole: bool) -> bool:
    """Save the records' edits. Returns whether they hold anything else that a person typed.

    If `is_whole`, the records are all that the file holds, so a row that they lack was deleted.
    """
    before = store.rows()
    written = store.state.get("written", 0)
    ids = _match(records, before, store)
    is_locked = store.state.get("locked", False)
    rows = dict(before)
    still_deleted = []
    went_back = []
    found = []  # the ids of the file's rows, in its order
    has_more = False
    rosters = store.state.get("rosters", {})  # the last change that was written with each
    named = {_part(record, "roster") for record in records}
    made_at = [rosters.get(roster) for roster in named if roster]  # None if it was made elsewhere
    is_old_copy = any(change != written for change in made_at)
    made_until = max(filter(None, made_at), default=written)
    newest = 0  # the latest change that the file shows
    for number, record in enumerate(records):
        if number in ids:
            row = rows[ids[number]]
            history = [row] if _part(record, "revision") == row.revision else store.history(row.id)
            base = _base_of(record, row, history, written)
            is_old_copy |= base.revision != row.revision
            newest = max(newest, base.saved_at)
            has_more |= _is_typed_over(record, base, row)
            later = [each for each in history if each.edits > base.edits]
            is_deleted_since = later and not row.is_shown and made_until < row.saved_at <= written
            if is_locked and all(each.saved_at > written for each in later):
                row = _as_typed_last(row, record, base, later, written)
                if _work_in(row) == _work_in(base) != _work_in(rows[row.id]):
                    went_back.append(row)  # or a copy took the place of the file once it was closed
            else:
                row = _with_caption(row, record, base, later, written)
                row = _with_added(row, record, base, later)
            if is_deleted_since and row.edits == rows[row.id].edits:
                still_deleted.append(row)
                continue
        elif is_result(record):
            has_more |= _part(record, "id") in rows  # someone typed over the image's name
            row = adopted(record, rows, folder)
        else:  # a remark, or a row that someone typed
            has_more = True
            continue
        rows[row.id] = replace(row, is_shown=True)
        found.append(row.id)

    if is_whole:  # an old copy lacks the newer rows, which nobody deleted
        known_until = min([newest, *filter(None, made_at)]) if is_old_copy else written
        missing = (before[id_] for id_ in before.keys() - found if before[id_].is_shown)
        deleted = [row for row in missing if not written or row.saved_at <= known_until]
        rows |= {row.id: replace(row, is_shown=False, edits=row.edits + 1) for row in deleted}
        _note(DELETED, [row for row in deleted if row.holds_work])
    _note(STILL_DELETED, still_deleted)
    _note(WENT_BACK, went_back)
    _note(CONFLICTS, [row for row in rows.values() if row.fields.get(CONFLICTING)])
    rows = with_shared_decisions({id_: rows[id_] for id_ in found} | rows)
    if is_old_copy or rows != before:
        store.save_all(rows, before)
    store.state["order"] = list(rows)
    return has_more


def is_result(record: Record) -> bool:
    """Whether `caption` wrote the record."""
    return bool(record["image"] and record.keys() & {"version", "literal"})


def adopted(record: Record, taken: Container[str], folder: Path) -> Row:
    """A row for a record that the store does not know, as when an output comes without it."""
    fields = {name: record[name] for name in FIELDS if name in record and name != REVISION}
    status = _status_of(record) or MACHINE
    caption = record.get("caption") or ""
    if caption and fields.get(DECORATIVE) is True:  # a person typed one of the two
        if _is_unedited(record):
            caption, status = "", EDITED
        else:
            del fields[DECORATIVE]
    if not caption and status == MACHINE:
        fields = {name: fields[name] for name in fields if name not in ("caption", "status")}
    else:
        review = fields.get("review")
        if not isinstance(review, list):
            review = [fields["reason"]] if fields.get("reason") else []
            review += ["truncated"] if fields.get("truncated") else []
        if status == MACHINE and _is_unedited(record) is False:
            status = EDITED
        fields |= {"caption": caption, "review": review, "status": status}

    row = Row(id="", fields=fields, is_adopted=True, place=guess_place(record["image"], folder))
    id_ = _part(record, "id")
    is_free = id_ and id_ not in taken
    return replace(row, id=id_ if is_free else new_id(row, taken), added=_added_in(record, row))


def _note(message: str, rows: Sequence[Row]) -> None:
    if rows:
        log.warning(message, len(rows), min(row.image for row in rows))


def _work_in(row: Row) -> object:
    return row.decision, row.filled_in


def _match(records: Sequence[Record], rows: Rows, store: Store) -> dict[int, str]:
    """Each record's row: the one that its revision names, or else one of the same image.

    A revision counts only beside a name that its row has had, since cells get sorted apart.
    A name that no row has may be one that an encoding has spoilt.
    """
    ids = {}
    names = {row.image for row in rows.values()}
    for number, record in enumerate(records):
        if row := rows.get(_part(record, "id")):
            revisions = [row] if record["image"] == row.image else store.history(row.id)
            fold = as_saved if record["image"] in names else _ascii
            if any(fold(record["image"]) == fold(each.image) for each in revisions):
                ids[number] = row.id
    matched = set(ids.values())
    new = {number: record for number, record in enumerate(records) if number not in ids}
    old = {id_: row.record("") for id_, row in rows.items() if new and id_ not in matched}
    signs = (lambda record: as_saved(record["image"]), lambda record: _ascii(record["image"]))
    return ids | pair_up(new, old, signs, _cells)


def _part(record: Record, name: str) -> str:
    """One of `REVISION_PARTS`. It is empty if the record has none."""
    parts = REVISION_PARTS.fullmatch(str(record.get(REVISION)))
    return (parts[name] or "") if parts else ""


def _is_unedited(record: Record) -> bool | None:
    """Whether the caption is the one that its revision was written with, if it has a revision."""
    written = _part(record, "checksum")
    return written == checksum(record.get("caption")) if written else None


def _ascii(name: object) -> str:
    """What is left of a name in any encoding."""
    return "".join(each for each in as_saved(name) if each.isascii() and each != "?")


def _cells(record: Record) -> Record:
    """The cells that tell the rows of one photo apart."""
    return {name: cell for name, cell in record.items() if name == "group" or name not in FIELDS}


def _base_of(record: Record, row: Row, history: Sequence[Row], written: int) -> Row:
    """The revision that a record names. If the store has none such, the likeliest stands in."""
    for each in history:
        if each.revision == _part(record, "revision"):
            return each
    text = record.get("caption") or ""
    status = _status_of(record) or MACHINE
    alike = [each for each in history if is_same_text(text, each.caption or "")]
    if not written and (not alike or is_same_text(text, row.caption or "")):
        return row  # we have not replaced the file yet, so it is the one that the row came from
    alike = [each for each in alike if each.status == status] or alike
    if alike:
        return replace(alike[-1], added={})
    is_the_machines = status == MACHINE and _is_unedited(record)
    unknown = row.with_fields(caption=text if is_the_machines else "", status=MACHINE, review=[])
    return replace(unknown, added={}, edits=-1)


def _is_typed_over(record: Record, base: Row, row: Row) -> bool:
    """Whether a person changed a cell that a run fills, or a caption that their mark empties."""
    ours = {name: base.fields.get(name) for name in TYPED_OVER} | row.cells
    if record.get(DECORATIVE) is True and not base.is_decorative:
        ours["caption"] = base.caption
    typed = ((record[name], cell) for name, cell in ours.items() if record.get(name))
    is_remark = bool(record.get(REVISION)) and not _part(record, "id")
    return is_remark or not all(is_same_cell(_text(new), _text(old)) for new, old in typed)


def _text(cell: object) -> object:
    return as_json(cell) if isinstance(cell, list) else cell


def _decision_in(record: Record, base: Row) -> tuple[str, str] | None:
    """The caption and status that a person gave the record, if they changed either."""
    text = record.get("caption") or ""
    status = _status_of(record)
    if record.get(DECORATIVE) is True and not base.is_decorative:
        return "", EDITED
    if record.get(DECORATIVE) is False and base.is_decorative and not text:
        return "", MACHINE
    if not text and status is None and "error" in record:
        return None
    if not text and record.get("status") == "" and base.caption is not None:
        return "", MACHINE  # the next run is to caption it again
    if not is_same_text(text, base.caption or ""):
        return text, REJECTED if status == REJECTED != base.status else EDITED
    if status is None or status == base.status or (status, base.status) == (MACHINE, EDITED):
        return None
    return (base.caption or "", status) if base.caption or status == REJECTED else None


def _as_typed_last(row: Row, record: Record, base: Row, later: Sequence[Row], written: int) -> Row:
    """The row with the record of a locked file, which overrides all that the file said before."""
    if row.edited_from == base.revision:  # the row's decision came from this file
        later = [row]
        if _decision_in(record, base) is None and row.decision != base.decision:
            row = row.corrected(base.caption or "", base.status, [], base.is_decorative)
            row = replace(row, edited_from=base.revision, follows=base.follows)
    row = _with_caption(row, record, base, later, written)
    return _with_added(row, record, base=row, later=[])  # nothing but the file fills those cells


def _with_caption(row: Row, record: Record, base: Row, later: Sequence[Row], written: int) -> Row:
    """The row with the record's decision. `later` are the row's revisions since the base."""
    decision = _decision_in(record, base)
    if decision is None:
        return row
    text, status = decision
    is_decorative = record.get(DECORATIVE) is True and not text and status in (EDITED, APPROVED)
    for each in later:  # a file that is saved again repeats the edits that were taken from it
        is_taken = is_same_text(text, each.caption or "") and status == each.status
        is_taken &= is_decorative == each.is_decorative
        if is_taken or text in each.fields.get(CONFLICTING, []):
            return row

    taken = row.corrected(text, status, base.review, is_decorative)
    taken = replace(taken, edited_from=base.revision)
    if (text, status) == ("", MACHINE):
        taken = replace(taken, earlier=None, is_adopted=False)
    elif base.has_other_photo(row):
        taken = taken.marked(PHOTO_REPLACED)
    elif base.picture_key and base.frame != row.frame:
        taken = taken.marked(ROW_CHANGED)
    has_same_base = row.edited_from == base.revision
    is_same_file = has_same_base and row.saved_at > written  # we have not replaced it since
    is_as_it_was = row.decision == base.decision
    # A shared decision gives way to a text typed for this row, but not to a verdict on an old one.
    is_decided = row.has_own_decision or (row.is_final and text == base.caption)
    if not is_decided or is_same_file or is_as_it_was:
        return taken

    # Someone else has decided on the row since the file was made.
    if status == MACHINE:
        return row
    if is_same_text(text, row.caption or ""):
        return row if row.status == REJECTED else taken
    winner, other = (taken, row.caption) if has_same_base and status == EDITED else (row, text)
    texts = [*row.fields.get(CONFLICTING, []), other]
    both = winner.with_fields(**{CONFLICTING: texts}).marked(CONFLICT)
    return replace(both, edits=row.edits + 1, follows=None)


def _with_added(row: Row, record: Record, base: Row, later: Sequence[Row]) -> Row:
    """The row with the changes in the user's own columns. Two texts for one cell are joined."""
    theirs = _added_in(record, row)
    added = dict(row.added)
    for name in [*theirs, *(base.added.keys() - theirs.keys())]:
        cell = theirs.get(name, "")
        was = base.added.get(name, "")
        now = added.get(name, "")
        if name not in theirs:  # the column was deleted
            if now == was:
                added.pop(name, None)
        elif any(is_same_cell(cell, each.added.get(name, "")) for each in (base, *later)):
            added.setdefault(name, "")
        elif now == was or str(now) in str(cell):
            added[name] = cell
        elif str(cell) not in str(now):
            added[name] = f"{now} / {cell}"
    changed = replace(row, added=added)  # an empty cell keeps its column, and is nobody's edit
    return changed if changed.filled_in == row.filled_in else replace(changed, edits=row.edits + 1)


def _added_in(record: Record, row: Row) -> Record:
    cells = row.cells
    added = {name: record[name] for name in record if name not in FIELDS and name not in cells}
    if record.get("status") and not _status_of(record):
        added["input_status"] = record["status"]
    return added


def _status_of(record: Record) -> str | None:
    """The record's status, if it is one of ours in any letter case."""
    typed = str(record.get("status") or "").strip().casefold()
    return typed if typed in STATUSES else None
