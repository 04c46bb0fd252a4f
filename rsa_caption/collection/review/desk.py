"""An output that is open for review: its rows are read, and corrections are saved to it."""

import logging
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field

from rsa_caption.collection.fields import BULK_EDIT, EDITED, MACHINE, REJECTED
from rsa_caption.collection.output import Output
from rsa_caption.collection.page.items import DECORATIVE_STATUS, Item, item_of
from rsa_caption.collection.page.pictures import Pictures
from rsa_caption.collection.photos import guess_place, path_at, stamp_of
from rsa_caption.collection.rows import Row, Rows
from rsa_caption.collection.sharing import with_shared_decisions
from rsa_caption.collection.sidecars import renew_sidecar
from rsa_caption.errors import InputError

PAUSE = 0.5  # seconds between looks at whether the file is behind the store
MAX_CAPTION = 10_000  # characters

Answer = dict[str, Any]  # `items`, and `change`: the number of the store's change that they show

log = logging.getLogger(__name__)


class Correction(BaseModel):
    """A person's decision on a row.

    Attributes:
        seen: The caption that the page showed.
        reasons: Those that the page showed, which the decision settles.
    """

    id: str
    seen: str
    reasons: list[str] = []
    caption: str = Field(max_length=MAX_CAPTION)
    status: Literal["machine", "approved", "edited", "rejected", "decorative"]

    def is_overtaken(self, row: Row, is_unread: bool) -> bool:
        """Whether the row has since had a person's text, another frame or an unseen rejection."""
        has_frame = self.seen.startswith(row.frame.before) and self.seen.endswith(row.frame.after)
        is_other_text = (row.caption or "") not in (self.seen, self.caption)
        is_rejected = is_unread and row.status == REJECTED  # a replacement leaves those out
        return is_rejected or (is_other_text and (row.is_final or not has_frame))

    def applied_to(self, row: Row, is_unread: bool) -> Row:
        """If nobody read the row, as in find and replace, it stays as much to review as it was."""
        if self.status == DECORATIVE_STATUS:
            return row.corrected("", EDITED, self.reasons, is_decorative=True)
        if is_unread and not row.is_reviewed:
            status = MACHINE if row.status == MACHINE else self.status
            return row.corrected(self.caption.strip(), status, []).marked(BULK_EDIT)
        return row.corrected(self.caption.strip(), self.status, self.reasons)


class ChangedElsewhereError(Exception):
    """Someone corrected the caption after the page showed it.

    Attributes:
        item: As it is now.
    """

    def __init__(self, item: Item) -> None:
        super().__init__(
            f"Its text was changed elsewhere, to “{item['caption']}”. "
            "Approve again to save yours, or press Esc to keep that one."
        )
        self.item = item


class Desk:
    """Any thread may call it. A save changes only its photo's rows, and the file follows later."""

    def __init__(self, output: Output) -> None:
        self._output = output
        self._store = output.store
        self._lock = threading.Lock()
        self._stamp = stamp_of(output.path)  # of the file, when it was last merged
        self._undoable: dict[int, tuple[Rows, Rows]] = {}  # by change: the rows before and after
        self._load()
        self.pictures = Pictures(self._path_of)
        self.name = output.path.name
        self.settings = output.last_run.named_settings

    def items(self, since: int | None = None) -> Answer:
        """Every row, unless the store's latest change is still `since`."""
        with self._lock:
            self._merge()
            change = self._store.changes
            if change == since:
                return {"change": change, "items": None}
            return self._answer(change, self._load())

    def correct(self, corrections: Sequence[Correction], is_unread: bool = False) -> Answer:
        """Save all of the corrections, or none if one would replace a text that was not seen."""
        with self._saving() as saved:
            pairs = [(each, self._shown_row(each.id)) for each in corrections]
            for each, row in pairs:
                if each.is_overtaken(row, is_unread):
                    raise ChangedElsewhereError(item_of(row, self.pictures))
            before = self._with_photos_rows([row for _, row in pairs])
            # One row of each photo goes first. Rows that then share its text go on doing so.
            ranked = sorted(pairs, key=lambda pair: pair[1].has_own_decision)
            firsts = {row.place: (each, row) for each, row in ranked}.values()
            decided = {row.id: each.applied_to(row, is_unread) for each, row in firsts}
            shared = with_shared_decisions(before | decided)
            for each, row in pairs:
                if row.id not in decided and shared[row.id].caption != each.caption:
                    shared[row.id] = each.applied_to(row, is_unread)
            saved |= _changed(before, decided | with_shared_decisions(shared))
            change = self._save(saved)
            self._undoable[change] = ({id_: before[id_] for id_ in saved}, saved)
        return self._answer(change, saved)

    def undo(self, change: int) -> Answer:
        """Put back the rows as they were before one of our changes, with their warnings."""
        with self._saving() as saved:
            if change not in self._undoable:
                raise InputError("That change has been undone already.")
            before, after = self._undoable.pop(change)
            for id_, row in after.items():
                now = self._shown_row(id_)
                if replace(now, edits=row.edits) != row:
                    raise InputError(f"Nothing was undone: {row.image} has changed since.")
                saved[id_] = replace(before[id_], edits=now.edits + 1)
            rows = self._with_photos_rows(list(saved.values()))  # a run may have added some
            saved |= _changed(rows, with_shared_decisions(rows))
            change = self._save(saved)
        return self._answer(change, saved)

    def keep_file_current(self, stopped: threading.Event) -> None:
        """Write the file whenever it is behind, and once more when `stopped` is set."""
        pause = PAUSE
        is_last = False
        while not is_last:
            is_last = stopped.wait(pause)
            start = time.monotonic()
            try:
                if self._output.is_behind:
                    with self._lock:
                        self._merge()
                    self._output.catch_up()
            except (InputError, OSError) as error:
                if is_last:
                    log.warning("note: %s lacks your last changes: %s", self._output.path, error)
            pause = max(PAUSE, time.monotonic() - start)  # a large file takes half of the time

    @contextmanager
    def _saving(self) -> Iterator[Rows]:
        """One transaction. The block adds the rows that it saves, and their sidecars follow."""
        saved: Rows = {}
        with self._lock:
            self._merge()
            with self._store.transaction():
                if self._store.changes != self._known_change:
                    self._load()
                yield saved
            self._renew_sidecars(saved)

    def _save(self, rows: Rows) -> int:
        self._store.save(rows.values())
        self._known_change = self._store.changes
        return self._known_change

    def _merge(self) -> None:
        stamp = stamp_of(self._output.path)
        if stamp not in (self._stamp, self._output.written_stamp):
            self._output.merge()
        self._stamp = stamp
        self._output.check_readable()

    def _load(self) -> Rows:
        self._known_change = self._store.changes  # the last one that `_ids_at` is true of
        rows = {id_: row for id_, row in self._store.rows().items() if row.is_shown}
        self._places = {(row.group, row.image): row.place for row in rows.values()}
        self._ids_at: dict[str | None, list[str]] = defaultdict(list)  # by place
        for row in rows.values():
            self._ids_at[row.place].append(row.id)
        return rows

    def _answer(self, change: int, rows: Rows) -> Answer:
        return {"change": change, "items": [item_of(row, self.pictures) for row in rows.values()]}

    def _shown_row(self, id_: str) -> Row:
        row = self._store.row(id_)
        if row is None or not row.is_shown:
            raise InputError(f"Its row is no longer in {self._output.path}.")
        return row

    def _with_photos_rows(self, rows: Sequence[Row]) -> Rows:
        places = {row.place for row in rows if row.place}
        found = (self._store.row(id_) for place in places for id_ in self._ids_at[place])
        return {row.id: row for row in (*found, *rows) if row}

    def _path_of(self, group: str, image: str) -> Path | None:
        """A photo that was only a distractor has no row, so it is looked for by name."""
        folder = self._output.folder
        place = self._places.get((group, image)) or guess_place(image, folder)
        return path_at(place, folder) if place else None

    def _renew_sidecars(self, rows: Rows) -> None:
        """A photo has one sidecar, which the first of its rows fills."""
        extension = self._output.last_run.sidecar_extension
        for place, row in {row.place: row for row in reversed(rows.values())}.items():
            if extension and place:
                image = path_at(place, self._output.folder)
                renew_sidecar(image, extension, row.text, self._store.captions(row.id))


def _changed(before: Rows, after: Rows) -> Rows:
    return {id_: row for id_, row in after.items() if row != before[id_]}
