"""The SQLite file beside an output of `caption`. `collection/store.py` says what it holds."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from threading import RLock
from typing import Any

from rsa_caption.errors import InputError, check_version

APPLICATION_ID = int.from_bytes(b"RSAc")  # tells our databases from anyone else's
VERSION = 1
PATIENCE = 600  # seconds to wait for another process's transaction


def database_of(output: Path) -> Path:
    """Where an output's store is."""
    return output.with_name(f"{output.name}.db")


class Database:
    """A connection that threads may share. It keeps SQLite's rollback journal, since WAL does
    not work in network folders. With `in_memory`, it works on a copy and changes no file.
    """

    def __init__(self, path: Path, in_memory: bool = False) -> None:
        self._path = path
        self._lock = RLock()
        with self._naming_errors():
            self._connection = _connect(":memory:" if in_memory else path)
            if in_memory and path.exists():
                with closing(_connect(path)) as stored:
                    stored.backup(self._connection)

    def is_empty(self) -> bool:
        """Whether nothing was ever stored. Another program's or a newer release's is refused."""
        if not self.run("SELECT name FROM sqlite_master"):
            return True
        if self.run("PRAGMA application_id") != [(APPLICATION_ID,)]:
            raise InputError(f"{self._path} is not a store of ours: move it away")
        check_version(str(self._path), self.run("PRAGMA user_version")[0][0], VERSION)
        return False

    def create(self, tables: Iterable[str]) -> None:
        """Give an empty database its tables, and mark it as ours."""
        for table in tables:
            self.run(f"CREATE TABLE {table}")
        self.run(f"PRAGMA application_id = {APPLICATION_ID}")
        self.run(f"PRAGMA user_version = {VERSION}")

    def run(self, statement: str, *values: object) -> list[Any]:
        """Execute a statement, and return all of the rows that it gives."""
        with self._lock, self._naming_errors():
            return self._connection.execute(statement, values).fetchall()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Keep other writers out, and save all of the block's changes or none. It may be nested."""
        with self._lock:
            if self._connection.in_transaction:
                yield
                return
            self.run("BEGIN IMMEDIATE")
            try:
                yield
                self.run("COMMIT")
            finally:
                self._connection.rollback()

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    @contextmanager
    def _naming_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.OperationalError as error:  # such as a full disk
            raise InputError(f"{self._path}: {error}") from None
        except sqlite3.DatabaseError as error:
            raise InputError(
                f"{self._path} is damaged, or is not a store of ours ({error}): move it away. "
                "The texts in the output are kept"
            ) from None


def _connect(path: Path | str) -> sqlite3.Connection:
    return sqlite3.connect(path, timeout=PATIENCE, isolation_level=None, check_same_thread=False)
