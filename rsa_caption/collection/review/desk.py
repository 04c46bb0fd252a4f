"""An output that is open for review: pages of it are read, and corrections are saved to it."""

import threading
from pathlib import Path
from typing import Any

from rsa_caption.collection.page.entries import Entries, Entry
from rsa_caption.collection.page.items import Item, item_of
from rsa_caption.collection.page.pictures import Pictures
from rsa_caption.collection.review.listing import Query, select
from rsa_caption.collection.store import Store
from rsa_caption.errors import InputError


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
    """Any thread may call it. The output is read again when it has changed on the disk."""

    def __init__(self, output: Path) -> None:
        self._output = output
        self._store = Store(output)
        self._lock = threading.Lock()
        self._stamp: object = None
        self._entries = Entries([], [])
        self.pictures = Pictures(self._store.path_of)
        self.settings = self._store.settings
        self._refresh()

    def page(self, query: Query) -> dict[str, Any]:
        """A listing, with items for its entries."""
        with self._lock:
            self._refresh()
            listing = select(self._entries, query)._asdict()
            listing["items"] = [self._item(entry) for entry in listing.pop("entries")]
            return listing

    def correct(self, row_id: str, seen: str, caption: str, status: str) -> Item:
        """Save a caption, unless that would replace a correction that the page has not shown."""
        with self._lock:
            self._refresh()
            entry = self._entries.with_id(row_id)
            if entry is None:
                raise InputError(f"Its row is no longer in {self._output}.")
            if entry.status != "machine" and entry.caption not in (seen, caption):
                raise ChangedElsewhereError(self._item(entry))
            record = self._store.correct(row_id, caption, status)
            self._stamp = None
            return self._item(Entry(row_id, record))

    def wait(self) -> None:
        """Until no correction is being saved."""
        with self._lock:
            pass

    def _item(self, entry: Entry) -> Item:
        return item_of(entry, self._entries, self.pictures, self._store.framed)

    def _refresh(self) -> None:
        status = self._output.stat()
        stamp = (status.st_ino, status.st_size, status.st_mtime_ns)
        if stamp != self._stamp:
            records = self._store.records()
            self._entries = Entries(records, [self._store.row_id(each) for each in records])
            self._stamp = stamp
