"""The rows of one photo share a person's decision, unless a row has its own.

A correction reaches all of them, each within its own template text. An approval or a rejection
reaches those that have the same words.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from rsa_caption.collection.fields import APPROVED, DECORATIVE, MACHINE, UNTIL_REVIEWED
from rsa_caption.collection.rows import Row, Rows


def with_shared_decisions(rows: Rows) -> Rows:
    """The rows, in which each that has no decision of its own follows another of its photo."""
    by_photo = defaultdict(list)
    for row in rows.values():
        if row.is_shown and row.picture_key:
            by_photo[row.place, row.picture_key].append(row)
    shared = dict(rows)
    for photo_rows in by_photo.values():
        decided = [row for row in photo_rows if row.has_own_decision]
        ids = {row.id for row in photo_rows}
        for row in photo_rows:
            if row.has_own_decision:
                continue
            if source := _source_for(row, decided):
                shared[row.id] = _following(row, source)
            elif row.follows in ids and _is_withdrawn(row, rows[str(row.follows)]):
                shared[row.id] = _decided(row, _undecided_caption(row), MACHINE, None, [])
    return shared


def _source_for(row: Row, decided: Sequence[Row]) -> Row | None:
    """A correction comes before an approval, and a row keeps to the one that it follows."""

    def reaches(source: Row) -> bool:
        caption = _caption_for(row, source)
        if caption is None:
            return False
        if row.follows == source.id or caption == _undecided_caption(row):
            return True
        has_own_text = row.has_sound_text and row.found_text != source.found_text
        return _is_correction(source) and not has_own_text

    return min(
        filter(reaches, decided),
        key=lambda source: (not _is_correction(source), row.follows != source.id),
        default=None,
    )


def _is_withdrawn(row: Row, source: Row) -> bool:
    """Of a row that its source no longer reaches. A shared correction outlasts a later one."""
    return not (source.has_own_decision and row.is_edited and row.caption)


def _is_correction(row: Row) -> bool:
    is_changed = row.caption != _undecided_caption(row)
    return row.is_edited or (row.status == APPROVED and is_changed)


def _caption_for(row: Row, source: Row) -> str | None:
    """The source's caption in the row's frame. None if the frame cannot be told from the words."""
    frame = source.decided_in
    caption = source.caption or ""
    if frame is None:
        return None
    if frame == row.frame or not caption:
        return caption
    words = caption.removeprefix(frame.before).removesuffix(frame.after)
    return row.framed(words) if frame.before + words + frame.after == caption else None


def _undecided_caption(row: Row) -> str:
    """What the row had before any decision. It is empty if a run has to write it again."""
    return row.found_text or (row.framed(row.earlier) if row.earlier else "")


def _following(row: Row, source: Row) -> Row:
    if row.is_adopted and not (row.follows or row.found_text):
        row = replace(row, earlier=row.bare_text or None)
    row = _decided(row, _caption_for(row, source) or "", source.status, source.id, source.review)
    return row.with_fields(**{DECORATIVE: True}) if source.is_decorative else row


def _decided(row: Row, caption: str, status: str, follows: str | None, reasons: list[str]) -> Row:
    """The row waits for a decision only as long as the one that it follows has such `reasons`."""
    review = [reason for reason in row.review if reason not in UNTIL_REVIEWED]
    review += [reason for reason in reasons if reason in UNTIL_REVIEWED]
    return replace(row.with_caption(caption, status).with_fields(review=review), follows=follows)
