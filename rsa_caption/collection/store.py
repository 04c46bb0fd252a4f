"""The SQLite file beside an output: its rows, every revision of them, and the costly work."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, MutableMapping
from itertools import starmap
from typing import Any

from rsa_caption.collection.fields import REJECTED
from rsa_caption.collection.rows import Row, Rows
from rsa_caption.io.database import Database
from rsa_caption.io.records import as_utf8
from rsa_caption.pipeline.context import Frame

# Every `value`, `data` and `cells` is JSON in ASCII, since a file's name need not be Unicode.
TABLES = (
    "state (key TEXT PRIMARY KEY, value TEXT)",
    "rows (id TEXT PRIMARY KEY, saved_at INTEGER, data TEXT, cells TEXT)",
    "revisions (id TEXT, revision TEXT, saved_at INTEGER, data TEXT, PRIMARY KEY (id, revision))",
    "files (key TEXT PRIMARY KEY, value TEXT)",
    "work (key TEXT PRIMARY KEY, value TEXT)",
    "replaced (place TEXT, text TEXT, time TEXT DEFAULT CURRENT_TIMESTAMP)",
)
OWN_COLUMNS = ("id", "saved_at", "cells_json")  # the attributes of a row that are not in `data`


class Table(MutableMapping[str, Any]):
    """A table of JSON values by key. Each change is on the disk when it returns."""

    def __init__(self, database: Database, name: str) -> None:
        self._database = database
        self._name = name

    def __getitem__(self, key: str) -> Any:
        for (value,) in self._database.run(f"SELECT value FROM {self._name} WHERE key = ?", key):
            return json.loads(value)
        raise KeyError(key)

    def __setitem__(self, key: str, value: Any) -> None:
        self._database.run(f"REPLACE INTO {self._name} VALUES (?, ?)", key, json.dumps(value))

    def __delitem__(self, key: str) -> None:
        self._database.run(f"DELETE FROM {self._name} WHERE key = ?", key)

    def __iter__(self) -> Iterator[str]:
        return (key for (key,) in self._database.run(f"SELECT key FROM {self._name}"))

    def __len__(self) -> int:
        return int(self._database.run(f"SELECT count(*) FROM {self._name}")[0][0])

    def update(self, values: Any = (), /, **more: Any) -> None:
        """Add all of the values, in one transaction."""
        with self._database.transaction():
            super().update(values, **more)

    def read_all(self) -> dict[str, Any]:
        found = self._database.run(f"SELECT key, value FROM {self._name}")
        return {key: json.loads(value) for key, value in found}


class Store:
    """What an output's database holds. Threads and processes may share it.

    Attributes:
        state: Single values, such as the last run's settings.
        files: What each photo's file held when it was last read.
        work: Searches, scores and servers' answers.
    """

    def __init__(self, database: Database) -> None:
        self._database = database
        self.transaction = database.transaction
        self.state = Table(database, "state")
        self.files = Table(database, "files")
        self.work = Table(database, "work")

    @property
    def changes(self) -> int:
        """How many times rows have been saved."""
        return int(self.state.get("changes", 0))

    def rows(self) -> Rows:
        """Every row, whether or not it is shown."""
        found = self._database.run("SELECT id, saved_at, data, cells FROM rows")
        by_id = {each[0]: _parsed(*each) for each in found}
        return {id_: by_id[id_] for id_ in self.state.get("order", [])} | by_id

    def row(self, id_: str) -> Row | None:
        found = self._database.run("SELECT id, saved_at, data, cells FROM rows WHERE id = ?", id_)
        return _parsed(*found[0]) if found else None

    def history(self, id_: str) -> list[Row]:
        """Every revision of a row, oldest first, without the cells of the user's table."""
        query = "SELECT id, saved_at, data FROM revisions WHERE id = ? ORDER BY rowid"
        return [_parsed(*each) for each in self._database.run(query, id_)]

    def rejected_texts(self) -> dict[str, set[str]]:
        """By their row's id, the texts that a person has rejected and not taken up again."""
        query = "SELECT DISTINCT id FROM revisions WHERE json_extract(data, '$.fields.status') = ?"
        rejected = {}
        for (id_,) in self._database.run(query, REJECTED):
            # The row itself comes last, since it may have gone back to an early revision.
            last = {row.caption: row.status for row in (*self.history(id_), self.row(id_)) if row}
            rejected[id_] = {text for text, status in last.items() if text and status == REJECTED}
        return rejected

    def captions(self, id_: str) -> list[str]:
        """Every text of the row that may be replaced, wherever it stands."""
        return [text for row in self.history(id_) for text in _replaceable(row)]

    def captions_by_place(self) -> dict[str | None, set[str]]:
        """As `captions`, for all the rows whose photos have ever lain at each place."""
        captions = defaultdict(set)
        for row in starmap(_parsed, self._database.run("SELECT id, saved_at, data FROM revisions")):
            captions[row.place].update(_replaceable(row))
        return captions

    def save(self, rows: Iterable[Row]) -> None:
        """Save rows as one change. Their earlier revisions are never deleted."""
        with self.transaction():
            change = self.state["changes"] = self.changes + 1
            for row in rows:
                data = {name: value for name, value in vars(row).items() if name not in OWN_COLUMNS}
                values = (row.id, change, json.dumps(data))
                self._database.run("REPLACE INTO rows VALUES (?, ?, ?, ?)", *values, row.cells_json)
                self._database.run(
                    "INSERT INTO revisions (id, saved_at, data, revision) VALUES (?, ?, ?, ?) "
                    "ON CONFLICT (id, revision) DO UPDATE SET data = excluded.data",
                    *values,
                    row.revision,
                )

    def save_all(self, rows: Rows, before: Rows) -> None:
        """Save the order of the rows, and each row that differs from what it was before."""
        with self.transaction():
            self.save(row for row in rows.values() if row != before.get(row.id))
            self.state["order"] = list(rows)

    def keep_replaced(self, place: str, text: str) -> None:
        """Keep someone's text that is about to be replaced, with where it stood."""
        escaped = [as_utf8(each).decode() for each in (place, text)]
        self._database.run("INSERT INTO replaced (place, text) VALUES (?, ?)", *escaped)


def _replaceable(row: Row) -> list[str]:
    """Our caption, and the user's own text if it is faulty or a person changed or rejected it."""
    if row.has_sound_text and row.status != REJECTED:
        return []
    return [text for text in (row.caption, row.found_text) if text]


def _parsed(id_: str, saved_at: int, data: str, cells: str = "{}") -> Row:
    attributes = json.loads(data)
    for name in ("frame", "decided_in"):
        attributes[name] = attributes.get(name) and Frame(*attributes[name])
    return Row(id=id_, saved_at=saved_at, cells_json=cells, **attributes)
