"""What one run asks of the pipeline for each photo, and what then becomes of each row."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from rsa_caption.collection.fields import (
    MACHINE,
    NOT_LISTED,
    PHOTO_REPLACED,
    REJECTED,
    UNTIL_REVIEWED,
    VERSION,
)
from rsa_caption.collection.listings import Listing, Photo, find_rows
from rsa_caption.collection.output import Output
from rsa_caption.collection.photos import with_picture_keys
from rsa_caption.collection.rows import Row, Rows, new_id
from rsa_caption.collection.sharing import with_shared_decisions
from rsa_caption.io.records import Record
from rsa_caption.pipeline.context import NO_CONTEXT, Context


class Request(NamedTuple):
    """What the pipeline is to do for a photo."""

    context: Context = NO_CONTEXT
    is_wanted: bool = True  # or else it is only a distractor
    key: str | None = None  # names it in stored work; by default the SHA-256 of its file
    result: Record | None = None  # the stored fields of a kept machine caption


class Plan:
    """One run's listings, each tied to its row.

    Args:
        listings: What the input lists.
        output: Has the rows as the run starts. None if the results go to a stream.
        holds_captions: Search for no photo that has a caption, even a machine's.
        only_missing: As `holds_captions`, and a caption that a person emptied counts as missing.
        left_alone: Photos that get no new row, since they have text elsewhere.
    """

    def __init__(
        self,
        listings: Sequence[Listing],
        output: Output | None,
        holds_captions: bool = False,
        only_missing: bool = False,
        left_alone: Collection[Photo] = (),
    ) -> None:
        self._only_missing = only_missing
        self._left_alone = set(left_alone)
        self._listings: list[Listing] = []
        self._blanks: dict[Photo, list[Row]] = defaultdict(list)
        self._held: dict[Photo, Row] = {}  # photos whose caption stays, and a row that has it
        self._renamed: dict[tuple[str, str], str] = {}  # by the old group and name

        blanks = [listing.blank for listing in listings]
        if output:
            blanks = with_picture_keys(blanks, output.store, output.folder)
        self._rows = rows = output.store.rows() if output else {}
        self._rejected = output.store.rejected_texts() if output else {}
        ids = find_rows(blanks, rows)
        taken = set(rows)
        for number, listing in enumerate(listings):
            blank = replace(blanks[number], id=ids.get(number) or new_id(listing.blank, taken))
            taken.add(blank.id)
            self._listings.append(listing._replace(blank=blank))
            self._blanks[listing.photo].append(blank)
            if old := rows.get(blank.id):
                self._renamed[old.group, old.image] = blank.image
                if old.is_as_found and not self._stays(old):
                    self._left_alone.discard(listing.photo)  # its text is faulty
                has_text = old.text and not old.is_as_found and (old.is_shown or old.is_final)
                if has_text and (holds_captions or only_missing or old.is_adopted):
                    self._held.setdefault(listing.photo, old)

    def requests(self, max_characters: int | None) -> dict[Photo, Request]:
        """What the pipeline is to do for each photo."""
        return {photo: self._request(photo, max_characters) for photo in self._blanks}

    def draft_rows(self, results: Mapping[Photo, Record], rows: Rows) -> Rows:
        """The rows, and after them a draft for each photo that has its first caption."""
        drafts = dict(rows)
        for listing in self._listings:
            old = rows.get(listing.blank.id)
            is_new = old is None or not (old.is_shown or old.holds_work)
            if is_new and listing.photo in results:
                row = _captioned(old, listing.blank, results[listing.photo])
                drafts[row.id] = replace(row, earlier=None)
        return drafts

    def final_rows(self, results: Mapping[Photo, Record], rows: Rows) -> Rows:
        """The listed rows in order, and then the others. Those stay shown only if they hold work.

        `rows` are the store's as the run ends, since people may have edited them meanwhile.
        """
        final = {}
        for listing in self._listings:
            fields = results.get(listing.photo, {})
            old = rows.get(listing.blank.id)
            if row := self._final_row(listing, old, fields):
                final[row.id] = self._still_rejected(row, old)
        return _with_unlisted(final, rows)

    def checked_rows(self, records: Sequence[Record], rows: Rows) -> Rows:
        """As `final_rows`, with a record from `check` for each listing."""
        checked = {}
        listed = {listing.blank.id for listing in self._listings}
        for listing, record in zip(self._listings, records, strict=True):
            blank = listing.blank
            old = rows.get(blank.id, blank)
            if old.is_final and old.follows not in listed:  # no other row will pass it on
                checked[old.id] = self._kept(old, blank, record.get("error"))
            else:
                row = self._still_rejected(_relisted(old, blank, record), old)
                checked[old.id] = replace(row, earlier=None, is_adopted=False, follows=None)
        return _with_unlisted(checked, rows)

    def newly_captioned(self, rows: Rows) -> set[str]:
        """The ids of the final rows that have a machine's caption from this run."""
        kept = {
            id_: old.caption
            for id_, old in self._rows.items()
            if old.earlier is not None or old.is_adopted  # --overwrite has cleared both
        }
        machines = (row for row in rows.values() if not (row.is_final or row.is_as_found))
        return {row.id for row in machines if row.caption != kept.get(row.id)}

    def was_edited(self, rows: Rows) -> bool:
        """Whether people have changed a row since the run started."""
        return any(rows[id_].edits != row.edits for id_, row in self._rows.items())

    def _request(self, photo: Photo, max_characters: int | None) -> Request:
        blanks = self._blanks[photo]
        texts = (text for row in blanks for text in (*row.frame, row.group, *row.cells.values()))
        context = Context(
            frames=frozenset(row.frame for row in blanks),
            prompt=blanks[0].prompt,
            supplied=" ".join(dict.fromkeys(texts)),
        )
        request = Request(context, key=blanks[0].picture_key)
        olds = [self._rows[blank.id] for blank in blanks if blank.id in self._rows]
        if photo in self._held or photo in self._left_alone:
            text = self._held[photo].bare_text if photo in self._held else ""
            final = replace(context, earlier=text, is_final=True)
            return request._replace(context=final, is_wanted=False)
        if len(olds) == len(blanks) and all(map(self._stays, olds)):
            final = replace(context, earlier=olds[0].bare_text, is_final=True)
            return request._replace(context=final, is_wanted=bool(final.earlier))

        room = context.room(max_characters)
        for old in olds:
            fits = old.earlier and (room is None or len(old.earlier) <= room)
            if fits and _is_asked_alike(old, blanks[0]) and old.is_shown:
                kept = replace(context, earlier=old.earlier)
                return request._replace(context=kept, result=old.fields)
        return request

    def _stays(self, row: Row) -> bool:
        if not row.is_final:
            return row.has_sound_text and row.is_shown
        if row.is_as_found and row.status == REJECTED:
            return False  # the user's old text is to make way for a caption
        return bool(row.caption or row.is_decorative or not self._only_missing)

    def _final_row(self, listing: Listing, old: Row | None, fields: Record) -> Row | None:
        held = self._held.get(listing.photo) if listing.is_target else None
        # If its text was to stay when the run started, the run may have written no other.
        first = self._rows.get(listing.blank.id)
        if old and (self._stays(old) or self._stays(first or old) or (held and old.caption)):
            return self._kept(old, listing.blank, fields.get("error"))
        if held:  # a new row of a photo whose caption stays
            row = _captioned(old, listing.blank, held.fields | {"caption": held.bare_text})
            is_outdated = PHOTO_REPLACED in held.review or held.has_other_photo(row)
            return replace(row.marked(PHOTO_REPLACED), earlier=None) if is_outdated else row
        if fields:
            return _captioned(old, listing.blank, fields)
        return self._kept(old, listing.blank, None) if old and old.holds_work else None

    def _still_rejected(self, row: Row, old: Row | None) -> Row:
        """A rejected text that a run writes or finds again keeps its rejection."""
        if old and row.caption != old.caption and row.caption in self._rejected.get(row.id, ()):
            return row.with_fields(status=REJECTED)
        return row

    def _kept(self, old: Row, blank: Row, error: str | None) -> Row:
        """The old record under its new names, with the reasons that it may no longer be right."""

        def renamed(image: str) -> str:
            return self._renamed.get((old.group, image), image)

        fields = {name: value for name, value in old.fields.items() if name != "error"}
        if isinstance(fields.get("distractors"), list):
            fields["distractors"] = [renamed(str(image)) for image in fields["distractors"]]
        if fields.get("rival"):
            fields["rival"] = renamed(str(fields["rival"]))
        if error:
            fields["error"] = error
        if "review" in fields:
            fields["review"] = [reason for reason in old.review if reason != NOT_LISTED]
        row = _relisted(old, blank, fields)
        reasons = old.outdated_by(blank)
        is_in_doubt = reasons and (old.caption or old.is_decorative)
        return replace(row.marked(*reasons), earlier=None) if is_in_doubt else row


def _with_unlisted(listed: Rows, rows: Rows) -> Rows:
    """The listed rows and then the others, with each photo's decisions shared."""
    others = {
        id_: row.marked(NOT_LISTED) if row.holds_work else replace(row, is_shown=False)
        for id_, row in rows.items()
        if id_ not in listed
    }
    return with_shared_decisions(listed | others)


def _is_asked_alike(old: Row, blank: Row) -> bool:
    """Whether the picture and the prompt are still those that `old.earlier` was written for."""
    return old.prompt == blank.prompt and not old.has_other_photo(blank)


def _relisted(old: Row, blank: Row, fields: Record) -> Row:
    """The old row with these fields, as the input lists it now."""
    cells = blank.cells if old.added else {}
    return replace(
        old,
        fields=fields | blank.fields,
        cells_json=blank.cells_json,
        added={name: cell for name, cell in old.added.items() if name not in cells},
        is_shown=True,
        place=blank.place,
        picture_key=blank.picture_key or old.picture_key,
        frame=blank.frame,
        prompt=blank.prompt,
        earlier=old.earlier if _is_asked_alike(old, blank) else None,
    )


def _captioned(old: Row | None, blank: Row, result: Record) -> Row:
    """The row with the pipeline's result: a caption without the frame, or an error."""
    old = old or blank
    row = _relisted(old, blank, blank.fields | result | {"version": VERSION})
    if row.caption is None:
        return row
    review = [reason for reason in row.review if reason not in (*UNTIL_REVIEWED, NOT_LISTED)]
    if PHOTO_REPLACED in old.review or (old.is_shown and old.has_other_photo(blank)):
        review.append(PHOTO_REPLACED)
    caption = blank.framed(row.caption)
    captioned = row.with_fields(caption=caption, review=review, status=MACHINE)
    return replace(captioned, earlier=row.caption, is_adopted=False, follows=None)
