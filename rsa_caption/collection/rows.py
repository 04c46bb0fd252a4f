"""A row of an output: its record, and what the store remembers about it."""

import hashlib
import json
import re
from collections.abc import Collection, Container, Iterable
from dataclasses import dataclass, field, replace
from itertools import chain, count

from rsa_caption.collection.fields import (
    BULK_EDIT,
    CHANCE_TRUE,
    CONFLICT,
    CONFLICTING,
    DECORATIVE,
    DOUBTFUL_WORDS,
    EDITED,
    FAULTS,
    FOUND_TEXT,
    MACHINE,
    MISSING,
    PHOTO_REPLACED,
    REJECTED,
    REVISION,
    ROW_CHANGED,
    UNTIL_REVIEWED,
)
from rsa_caption.collection.matching import as_saved
from rsa_caption.io.records import Record
from rsa_caption.pipeline.context import Frame

NO_FRAME = Frame()
REVISION_PARTS = re.compile(  # of the cell `row_revision`
    r"(?P<revision>(?P<id>r[0-9a-f]{11})-[0-9a-f]{8}(?P<checksum>[0-9a-f]{4}))"
    r"(-(?P<roster>[0-9a-f]{6}))?"
)


@dataclass(frozen=True, kw_only=True)
class Row:
    """One photo, as one row of the input lists it.

    Attributes:
        id: Names the row for good, whatever its photo is renamed to.
        fields: The record's own fields, such as `caption` and `status`.
        cells_json: The cells that pass through from the user's table. They stay in JSON until
            they are needed, since a wide table would fill the memory.
        added: The cells of columns that the user added to the output.
        is_shown: Whether the output holds the row. The store keeps it either way.
        place: The photo's real path from the output's folder.
        picture_key: Names the picture that the photo showed. See `with_picture_keys`.
        frame: The template's text around the caption.
        prompt: What the model was asked, if that depends on the row.
        earlier: The machine's caption from the last finished run, without the frame.
        is_adopted: The caption was found in an output with no store, so only --overwrite renews it.
        edits: How many times people have changed or deleted the row.
        edited_from: The revision that the caption was corrected on, if that was done in the file.
        decided_in: The frame at the time of a person's last decision, if it was known.
        follows: The id of the row whose decision this one shares. See `sharing.py`.
        saved_at: The number of the store's change that saved the row.
    """

    id: str
    fields: Record
    cells_json: str = "{}"
    added: Record = field(default_factory=dict)
    is_shown: bool = True
    place: str | None = None
    picture_key: str | None = None
    frame: Frame = NO_FRAME
    prompt: str | None = None
    earlier: str | None = None
    is_adopted: bool = False
    edits: int = 0
    edited_from: str | None = None
    decided_in: Frame | None = None
    follows: str | None = None
    saved_at: int = field(default=0, compare=False)

    def record(self, roster: str) -> Record:
        """The row as the output holds it. See `roster_of`."""
        return self.fields | {REVISION: f"{self.revision}-{roster}"} | self.cells | self.added

    @property
    def revision(self) -> str:
        """Names this state of the row, so that a copy of the output says what it was made from.

        It ends in a checksum of the caption, which tells an edit even if the store is lost.
        """
        state = json.dumps([self.edits, self.fields, self.filled_in], sort_keys=True)
        return f"{self.id}-{_hash(state)[:8]}{checksum(self.caption)}"

    @property
    def cells(self) -> dict[str, str]:
        return dict(json.loads(self.cells_json))

    @property
    def filled_in(self) -> Record:
        """The added cells that are not empty."""
        return {name: cell for name, cell in self.added.items() if cell not in ("", None)}

    @property
    def image(self) -> str:
        return str(self.fields["image"])

    @property
    def group(self) -> str:
        return str(self.fields["group"])

    @property
    def caption(self) -> str | None:
        return self.fields.get("caption")

    @property
    def status(self) -> str:
        return str(self.fields.get("status", MACHINE))

    @property
    def decision(self) -> tuple[str, str]:
        return self.caption or "", self.status

    @property
    def review(self) -> list[str]:
        return list(self.fields.get("review") or [])

    @property
    def text(self) -> str:
        """The text to publish. It is empty if there is no caption, or a rejected one."""
        return "" if self.status == REJECTED else self.caption or ""

    @property
    def bare_text(self) -> str:
        """The text to publish, without as much of the frame as it has."""
        return self.text.removeprefix(self.frame.before).removesuffix(self.frame.after)

    @property
    def is_edited(self) -> bool:
        """Whether a person changed the caption, even by a replacement that left it unread."""
        return self.status == EDITED or BULK_EDIT in self.review

    @property
    def is_final(self) -> bool:
        """Whether a person wrote, approved or rejected the caption, so that no run changes it."""
        return self.status != MACHINE or self.is_edited

    @property
    def is_reviewed(self) -> bool:
        """Whether a person has decided on the caption, and nothing has put that in doubt since."""
        return self.is_final and not any(reason in UNTIL_REVIEWED for reason in self.review)

    @property
    def has_own_decision(self) -> bool:
        return self.is_final and self.follows is None

    @property
    def is_decorative(self) -> bool:
        """Whether a person decided that the photo's right alt text is an empty one."""
        return self.fields.get(DECORATIVE) is True

    @property
    def found_text(self) -> str | None:
        """The user's own text, as `check` found it. A row loses it when a run captions it."""
        return self.fields.get(FOUND_TEXT)

    @property
    def is_as_found(self) -> bool:
        """Whether the caption is what `check` found: the user's text, or that there is none."""
        if self.found_text is None:
            return not self.is_final and (self.is_decorative or MISSING in self.review)
        return self.caption == self.found_text

    @property
    def has_sound_text(self) -> bool:
        """Whether the caption is the user's own text, and `check` found no fault in it."""
        return self.is_as_found and set(self.review).isdisjoint(FAULTS)

    @property
    def holds_work(self) -> bool:
        """Whether a person put anything in the row."""
        return self.has_own_decision or bool(self.filled_in)

    def has_other_photo(self, now: "Row") -> bool:
        """Whether the file now shows another picture than the one that the row was written for."""
        return bool(self.picture_key and now.picture_key and self.picture_key != now.picture_key)

    def outdated_by(self, now: "Row") -> list[str]:
        """The reasons for review if the photo, or a cell of the template or prompt, has changed."""
        reasons = [PHOTO_REPLACED] if self.has_other_photo(now) else []
        is_filled_otherwise = (self.frame, self.prompt) != (now.frame, now.prompt)
        has_other_cells = (self.group, self.cells_json) != (now.group, now.cells_json)
        if self.picture_key and is_filled_otherwise and has_other_cells:
            reasons.append(ROW_CHANGED)
        return reasons

    def framed(self, words: str) -> str:
        """The words within the row's template text."""
        return self.frame.before + words + self.frame.after

    def with_fields(self, **changes: object) -> "Row":
        return replace(self, fields=self.fields | changes)

    def with_caption(self, caption: str, status: str) -> "Row":
        """The row with a person's text. What the model said of another text does not carry over."""
        is_same = caption == self.caption
        dropped = [DECORATIVE] if is_same else [DECORATIVE, CHANCE_TRUE, DOUBTFUL_WORDS]
        fields = {name: value for name, value in self.fields.items() if name not in dropped}
        return replace(self, fields=fields | {"caption": caption, "status": status})

    def marked(self, *reasons: str) -> "Row":
        """The row with more reasons for review."""
        return self.with_fields(review=list(dict.fromkeys([*self.review, *reasons])))

    def corrected(
        self, caption: str, status: str, reasons_seen: Collection[str], is_decorative: bool = False
    ) -> "Row":
        """The row after a person's decision, which settles the reasons that they were shown."""
        settled = [reason for reason in UNTIL_REVIEWED if reason in reasons_seen]
        review = [reason for reason in self.review if reason not in settled]
        fields = self.with_caption(caption, status).fields | {"review": review}
        if CONFLICT in settled:
            fields.pop(CONFLICTING, None)
        return replace(
            self,
            fields=fields | ({DECORATIVE: True} if is_decorative else {}),
            edits=self.edits + 1,
            edited_from=None,
            decided_in=self.frame if self.picture_key else None,
            follows=None,
        )


Rows = dict[str, Row]  # by id, in the output's order


def new_id(row: Row, taken: Container[str]) -> str:
    """An id for a new row. It comes from the row's names and cells, so two runs agree on it."""
    texts = (ascii((row.group, row.image, row.cells_json, number)) for number in count())
    ids = (f"r{_hash(text)[:11]}" for text in texts)
    return next(each for each in ids if each not in taken)


def roster_of(rows: Iterable[Row]) -> str:
    """Names a set of rows, so that a copy of the output says which rows it was made with."""
    return _hash(" ".join(sorted(row.id for row in rows)))[:6]


def columns_of(rows: Collection[Row]) -> list[str]:
    """The columns that follow the fields: the table's, and then those that the user added."""
    passed = (name for row in rows for name in row.cells)
    added = (name for row in rows for name in row.added)
    return list(dict.fromkeys(chain(passed, added)))


def checksum(caption: str | None) -> str:
    """The last part of a revision."""
    return _hash(as_saved(caption or ""))[:4]


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
