"""What we remember of each row of an output, in the file NAME.rows beside it.

It tells a person's edit from what the machine wrote, and it outlives a row's place in the output.
"""

import hashlib
import json
from collections.abc import Container, Iterable
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path

from pydantic import TypeAdapter

from rsa_caption.collection.fields import MACHINE, PHOTO_REPLACED, ROW_CHANGED, key_of
from rsa_caption.errors import check_version
from rsa_caption.io.records import Record, as_utf8
from rsa_caption.pipeline.context import Frame

VERSION = 1
LINE_START = b'\n{"version": '  # the line break closes any line that a kill cut short
REMEMBERED = 6  # machine captions, and names of the image
UNTIL_REVIEWED = (PHOTO_REPLACED, ROW_CHANGED)
NO_FRAME = Frame()


@dataclass(frozen=True, kw_only=True)
class Row:
    """One record, and its history.

    Attributes:
        id: It never changes.
        fields: The record's own fields, as they stand.
        cells: Those that pass through from the user's table.
        added: Those in columns that the user added to the output.
        is_shown: Whether the output holds it.
        place: Its photo's real path from the output's folder.
        digest: Of that photo's content.
        frame: Its template's text.
        prompt: What the model was asked, if that depends on the row.
        earlier: The machine's caption from the last finished run, without the frame.
        machine: The last captions that the machine wrote here, the newest last.
        spellings: The last names that its image had. A spreadsheet may save an old one back.
        unverified: A caption found here that may be the machine's or a person's.
    """

    id: str
    fields: Record
    cells: dict[str, str] = field(default_factory=dict)
    added: Record = field(default_factory=dict)
    is_shown: bool = True
    place: str | None = None
    digest: str | None = None
    frame: Frame = NO_FRAME
    prompt: str | None = None
    earlier: str | None = None
    machine: tuple[str, ...] = ()
    spellings: tuple[str, ...] = ()
    unverified: str | None = None

    @property
    def record(self) -> Record:
        """As the output holds it."""
        return self.fields | self.cells | self.added

    @property
    def caption(self) -> str | None:
        return self.fields.get("caption")

    @property
    def bare_caption(self) -> str:
        """Without as much of the frame as it has."""
        return (self.caption or "").removeprefix(self.frame.before).removesuffix(self.frame.after)

    @property
    def listed_cells(self) -> dict[str, str]:
        """Those that tell it from other rows of its photo."""
        return {"group": str(self.fields["group"])} | self.cells

    @property
    def status(self) -> str:
        return str(self.fields.get("status", MACHINE))

    @property
    def is_reviewed(self) -> bool:
        """Whether a person wrote or approved the caption."""
        return self.status != MACHINE

    @property
    def holds_work(self) -> bool:
        """Whether a person put anything in it."""
        return self.is_reviewed or any(cell not in ("", None) for cell in self.added.values())

    @property
    def review(self) -> list[str]:
        return list(self.fields.get("review") or [])

    def with_fields(self, **changes: object) -> "Row":
        return replace(self, fields=self.fields | changes)

    def corrected(self, caption: str, status: str) -> "Row":
        """The row once a person has looked at it."""
        review = [reason for reason in self.review if reason not in UNTIL_REVIEWED]
        return self.with_fields(caption=caption, review=review, status=status)


Rows = dict[str, Row]  # by id, in the output's order

_ADAPTER = TypeAdapter(Row)


def new_id(record: Record, taken: Container[str], cells: object = "") -> str:
    """An id for a record. `cells` tell it from other rows of the same photo."""
    texts = (f"{key_of(record)}\n{cells}\n{number}" for number in count())
    ids = (hashlib.sha256(as_utf8(text)).hexdigest()[:16] for text in texts)
    return next(each for each in ids if each not in taken)


def remembering(known: tuple[str, ...], *texts: str) -> tuple[str, ...]:
    """The newest few, with `texts` last."""
    older = [text for text in known if text not in texts]
    return (*older, *dict.fromkeys(texts))[-REMEMBERED:]


def as_lines(rows: Iterable[Row]) -> bytes:
    """One JSON line for each row."""
    return "".join(f"\n{json.dumps({'version': VERSION, **vars(row)})}" for row in rows).encode()


def parse_rows(content: bytes, path: Path) -> Rows:
    """A later line for a row replaces an earlier one. A damaged line is passed over."""
    rows = {}
    for line in content.splitlines():
        try:
            stored = json.loads(line)
            version = stored["version"]
        except (ValueError, KeyError, TypeError, RecursionError):
            continue
        check_version(str(path), version, VERSION)
        try:
            row = _ADAPTER.validate_python(stored)
        except ValueError:
            continue
        if row.fields.keys() >= {"image", "group"}:
            rows[row.id] = row
    return rows
