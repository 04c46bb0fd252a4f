"""An output that is open for review: pages of it are read, and corrections are saved to it."""

import logging
import threading
import time
from pathlib import Path
from typing import Any

from rsa_caption.collection.output import Output
from rsa_caption.collection.page.entries import Entries, Entry
from rsa_caption.collection.page.items import Item, item_of
from rsa_caption.collection.page.pictures import Pictures
from rsa_caption.collection.photos import guess_place, path_at, stamp_of
from rsa_caption.collection.review.listing import Query, select
from rsa_caption.collection.rows import Row, Rows
from rsa_caption.collection.sidecars import Sidecar, renew_sidecar
from rsa_caption.errors import InputError

PAUSE = 0.5  # seconds between looks at whether the file is behind the store

log = logging.getLogger(__name__)


class ChangedElsewhereError(Exception):
    """Someone corrected the caption after the page showed it.

    Attributes:
        item: As it is now.
    """

    def __init__(self, item: Item) -> None:
        super().__init__(
            f"Its text was changed elsewhere, to “{item['caption']}”. "
            "Approve again to save yours, or press Esc in the box to keep that one."
        )
        self.item = item


class Desk:
    """Any thread may call it. A save changes one row of the store, and the file follows later."""

    def __init__(self, output: Output) -> None:
        self._output = output
        self._store = output.store
        self._lock = threading.Lock()
        self._stamp = stamp_of(output.path)  # of the file, when it was last merged
        self._load()
        self.pictures = Pictures(self._path_of)
        self.settings = output.last_run.named_settings

    def page(self, query: Query) -> dict[str, Any]:
        """A page of the list, with items for its entries."""
        with self._lock:
            self._merge()
            if self._changes != self._store.changes:
                self._load()
            page = select(self._entries, query)._asdict()
            page["items"] = [self._item(entry) for entry in page.pop("entries")]
            return page

    def correct(self, row_id: str, seen: str, caption: str, status: str) -> Item:
        """Save a caption, unless that would replace a correction that the page has not shown."""
        text = caption.strip()
        with self._lock:
            self._merge()
            with self._store.transaction():
                row = self._store.row(row_id)
                if row is None or not row.is_shown or row_id not in self._rows:
                    raise InputError(f"Its row is no longer in {self._output.path}.")
                if row.is_final and row.caption not in (seen, text):
                    raise ChangedElsewhereError(self._item(self._remember(row)))
                row = row.corrected(text, status, reasons_seen=self._rows[row_id].review)
                self._store.save([row])
            self._changes += 1  # so the rows are loaded again only if someone else saved too
            self._renew_sidecar(row)
            return self._item(self._remember(row))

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

    def _merge(self) -> None:
        stamp = stamp_of(self._output.path)
        if stamp not in (self._stamp, self._output.written_stamp):
            self._output.merge()
        self._stamp = stamp
        self._output.check_readable()

    def _load(self) -> None:
        self._changes = self._store.changes
        self._rows: Rows = {id_: row for id_, row in self._store.rows().items() if row.is_shown}
        self._places = {(row.group, row.image): row.place for row in self._rows.values()}
        self._entries = Entries([row.record for row in self._rows.values()], list(self._rows))

    def _remember(self, row: Row) -> Entry:
        self._rows[row.id] = row
        return self._entries.put(Entry(row.id, row.record))

    def _item(self, entry: Entry) -> Item:
        return item_of(entry, self._entries, self.pictures, self._rows[entry.id].frame)

    def _path_of(self, group: str, image: str) -> Path | None:
        """A photo that was only a distractor has no row, so it is looked for by name."""
        folder = self._output.folder
        place = self._places.get((group, image)) or guess_place(image, folder)
        return path_at(place, folder) if place else None

    def _renew_sidecar(self, row: Row) -> None:
        extension = self._output.last_run.sidecar_extension
        if extension and row.place:
            image = path_at(row.place, self._output.folder)
            renew_sidecar(Sidecar(row.id, image, row.text, self._store.captions(row.id)), extension)
