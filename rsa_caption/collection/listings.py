"""The rows that a run is to write, and what becomes of those that its output had."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from rsa_caption.collection.fields import (
    MACHINE,
    NOT_LISTED,
    PHOTO_REPLACED,
    ROW_CHANGED,
    VERSION,
    key_of,
    passed_through,
)
from rsa_caption.collection.matching import Candidate, pair_up
from rsa_caption.collection.names import place_of
from rsa_caption.collection.records import Outcome, PhotoKey, Request
from rsa_caption.collection.rows import UNTIL_REVIEWED, Row, Rows, new_id, remembering
from rsa_caption.collection.templates import Templates, check_room
from rsa_caption.datasets.groups import Group
from rsa_caption.io.records import Record
from rsa_caption.options import Options
from rsa_caption.pipeline.context import Context
from rsa_caption.pipeline.stages.doubt import TRUNCATED


@dataclass(frozen=True)
class Listing:
    """A photo as one row of the input lists it."""

    photo: PhotoKey
    blank: Row  # what the input says of it
    is_target: bool


class Listings:
    """Those of one run.

    Attributes:
        columns: The table's, which pass through.
        left_alone: Photos that get no new record, since they have text elsewhere.
    """

    def __init__(
        self,
        groups: Sequence[Group],
        templates: Templates,
        options: Options,
        folder: Path,
        only_missing: bool = False,
        left_alone: Collection[PhotoKey] = (),
    ) -> None:
        self.left_alone = left_alone
        self._only_missing = only_missing
        self._max_characters = options.max_characters
        self._held: dict[PhotoKey, Row] = {}  # photos whose caption stays, and a row that has it
        self._all: list[Listing] = []
        for number, group in enumerate(groups):
            for member in group.members:
                for each in member.listings:
                    blank = Row(
                        id="",
                        fields={"image": each.name, "group": group.id},
                        cells=passed_through(each.columns),
                        place=place_of(member.identity, folder),
                        frame=templates.frame(each.cells),
                        prompt=templates.prompt(each.cells),
                    )
                    check_room(blank.frame, each.name, options.max_characters, options.prefix)
                    self._all.append(Listing((number, member.identity), blank, member.is_target))
        self.columns = list(dict.fromkeys(name for each in self._all for name in each.blank.cells))
        self._by_photo: dict[PhotoKey, list[Listing]] = {}

    def continue_from(self, rows: Rows, holds_captions: bool = False) -> dict[PhotoKey, Request]:
        """Give each listing its row's id, and say what the pipeline is to do for each photo.

        Args:
            rows: The output's.
            holds_captions: Search for no photo that has a caption, as with `only_missing`.
        """
        ids = self._ids_among(rows)
        taken = set(rows)
        self._by_photo = defaultdict(list)
        for number, listing in enumerate(self._all):
            blank = listing.blank
            id_ = ids.get(number) or new_id(blank.fields, taken, blank.cells)
            taken.add(id_)
            self._all[number] = replace(listing, blank=replace(blank, id=id_))
            self._by_photo[listing.photo].append(self._all[number])

        for photo, listings in self._by_photo.items():
            olds = [rows[each.blank.id] for each in listings if each.blank.id in rows]
            with_text = [row for row in olds if row.caption and (row.is_shown or row.is_reviewed)]
            if with_text and (holds_captions or self._only_missing):
                self._held[photo] = with_text[0]
        return {photo: self._request(photo, rows) for photo in self._by_photo}

    def first_rows(self, photo: PhotoKey, outcome: Outcome, rows: Rows) -> list[Row]:
        """A photo's rows as its first caption would make them."""
        settled = (self._settled(each, rows, outcome) for each in self._by_photo[photo])
        return [replace(row, earlier=None) for row in settled if row]

    def final_rows(self, outcomes: Mapping[PhotoKey, Outcome], rows: Rows) -> Rows:
        """The listed rows in order, and then any others that hold someone's work."""
        settled = (self._settled(each, rows, outcomes.get(each.photo)) for each in self._all)
        final = {row.id: row for row in settled if row}
        for row in rows.values():
            if row.id in final:
                continue
            if row.holds_work:
                review = dict.fromkeys([*row.review, NOT_LISTED])
                final[row.id] = row.with_fields(review=list(review))
            elif row.is_shown and row.machine:  # remembered once more, in case the old file stays
                final[row.id] = replace(row, is_shown=False)
        return final

    def _ids_among(self, rows: Rows) -> dict[int, str]:
        """A row belongs to its photo's file or, if that has moved, to the photo of its name."""
        ids: dict[int, str] = {}
        free = dict(rows)
        for photo_of in (_place, _name):
            numbers = [number for number in range(len(self._all)) if number not in ids]
            olds = list(free.values())
            blanks = [self._all[number].blank for number in numbers]
            new = [Candidate(photo_of(row), row.listed_cells) for row in blanks]
            old = [Candidate(photo_of(row), row.added | row.listed_cells) for row in olds]
            for position, old_position in pair_up(new, old).items():
                ids[numbers[position]] = free.pop(olds[old_position].id).id
        return ids

    def _request(self, photo: PhotoKey, rows: Rows) -> Request:
        listings = self._by_photo[photo]
        blanks = [listing.blank for listing in listings]
        texts = (text for row in blanks for text in (*row.frame, *row.listed_cells.values()))
        context = Context(
            frames=frozenset(row.frame for row in blanks),
            prompt=blanks[0].prompt,
            supplied=" ".join(dict.fromkeys(texts)),
        )
        olds = [rows[blank.id] for blank in blanks if blank.id in rows]
        if photo in self._held or photo in self.left_alone:
            text = self._held[photo].bare_caption if photo in self._held else ""
            return Request(replace(context, earlier=text, is_final=True), is_wanted=False)
        if len(olds) == len(blanks) and all(map(self._is_final, olds)):
            return Request(replace(context, earlier=olds[0].bare_caption, is_final=True))

        room = context.room(self._max_characters)
        for old in olds:
            fits = old.earlier and (room is None or len(old.earlier) <= room)
            if fits and olds[0].prompt == context.prompt:
                return Request(replace(context, earlier=old.earlier), old.digest, result=old.fields)
        return Request(context)

    def _is_final(self, row: Row) -> bool:
        """A caption that a person emptied counts as missing."""
        return row.is_reviewed and bool(row.caption or not self._only_missing)

    def _settled(self, listing: Listing, rows: Rows, outcome: Outcome | None) -> Row | None:
        """A listing's row after this run, if it has one."""
        old = rows.get(listing.blank.id)
        held = self._held.get(listing.photo) if listing.is_target else None
        if old and (self._is_final(old) or (held and old.caption)):
            return _kept(old, listing.blank, outcome)
        if held:
            fields = held.fields | {"caption": held.bare_caption}
            return _captioned(old, listing.blank, Outcome(fields, held.digest))
        if outcome and outcome.fields:
            return _captioned(old, listing.blank, outcome)
        return _kept(old, listing.blank, outcome) if old and old.holds_work else None


def _place(row: Row) -> object:
    return row.place or row.id


def _name(row: Row) -> object:
    return key_of(row.fields)


def _relisted(old: Row, blank: Row, outcome: Outcome | None) -> Row:
    """The old row, as the input lists it now."""
    return replace(
        old,
        fields=old.fields | blank.fields,
        cells=blank.cells,
        added={name: cell for name, cell in old.added.items() if name not in blank.cells},
        is_shown=True,
        place=blank.place,
        digest=(outcome and outcome.digest) or old.digest,
        spellings=remembering(old.spellings, old.fields["image"], blank.fields["image"]),
    )


def _kept(old: Row, blank: Row, outcome: Outcome | None) -> Row:
    """The old record, with the reasons that it may no longer be right."""
    row = replace(_relisted(old, blank, outcome), frame=blank.frame)
    fields = {name: value for name, value in row.fields.items() if name != "error"}
    if outcome and "error" in outcome.fields:
        fields["error"] = outcome.fields["error"]
    review = [reason for reason in old.review if reason != NOT_LISTED]
    if old.digest not in (None, row.digest):
        review.append(PHOTO_REPLACED)
    if old.digest and old.cells != blank.cells and old.frame != blank.frame:
        review.append(ROW_CHANGED)
    if old.caption is not None:
        fields["review"] = list(dict.fromkeys(review))
    return replace(row, fields=fields)


def _captioned(old: Row | None, blank: Row, outcome: Outcome) -> Row:
    """The row with the pipeline's caption or error."""
    old = old or blank
    fields: Record = blank.fields | outcome.fields | blank.fields | {"version": VERSION}
    row = replace(_relisted(old, blank, outcome), fields=fields, frame=blank.frame)
    if "caption" not in fields:
        return row

    bare = fields["caption"]
    review = [reason for reason in fields["review"] if reason not in UNTIL_REVIEWED]
    is_replaced = old.digest not in (None, row.digest)
    if bare == old.earlier and not is_replaced and old.fields.get("truncated"):
        fields["truncated"] = True  # the pipeline is told only the earlier caption's words
        review.append(TRUNCATED)
    if bare == old.earlier and fields.get("alternatives") == []:
        fields["alternatives"] = old.fields.get("alternatives", [])
    if is_replaced or PHOTO_REPLACED in old.review:
        review.append(PHOTO_REPLACED)
    caption = blank.frame.before + bare + blank.frame.after
    fields |= {"caption": caption, "review": list(dict.fromkeys(review)), "status": MACHINE}
    machine = remembering(old.machine, caption)
    return replace(row, fields=fields, prompt=blank.prompt, earlier=bare, machine=machine)
