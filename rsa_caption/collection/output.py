"""An output file and its store. The store holds the truth, and the file is a view that people edit.

The file's edits are merged into the store before it is read or written, so a run, a reviewer and a
spreadsheet can all work at once.
"""

import hashlib
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple, Self

from rsa_caption.collection import writers
from rsa_caption.collection.merge import merge
from rsa_caption.collection.migrate import delete_old_files, import_old_files
from rsa_caption.collection.photos import folder_of, stamp_of
from rsa_caption.collection.readers import parse_output
from rsa_caption.collection.rows import Rows, columns_of, roster_of
from rsa_caption.collection.settings import Run
from rsa_caption.collection.store import TABLES, Store
from rsa_caption.errors import InputError
from rsa_caption.io.database import Database, database_of
from rsa_caption.io.files import naming, read_bytes, replacing
from rsa_caption.io.lists import MAX_LIST_BYTES
from rsa_caption.io.ownership import back_up_if_lost, content_of, sha256

READABLE_FORMATS = ("json", "jsonl", "csv", "tsv", "xlsx")
OUR_RESULTS = re.compile(  # how each text format starts
    rb'\{"image": |(\xef\xbb\xbf)?image[,\t]group[,\t]caption[,\t]'
    rb'|\[\s*(\{"image_id"|\])|(group +)?image +(literal|note)'
)

log = logging.getLogger(__name__)


class FileState(NamedTuple):
    """What the store knows of the file's content, as it was last merged or written."""

    digest: str = sha256(b"")
    size: int = 0
    needs_backup: bool = False  # it holds something that the store does not
    fault: str | None = None  # why some of it cannot be read


class _SavedMeanwhile(Exception):
    """Someone saved the file between our merging it and our replacing it."""


class Output:
    """An output, with its edits merged. Use it in a `with` block. Threads may share one.

    Args:
        path: The file, which need not exist yet.
        advice: Refuse a file that holds no results, and say this. With None, take any file.
        dry_run: Change no file.
    """

    def __init__(self, path: Path, advice: str | None = None, dry_run: bool = False) -> None:
        self.path = path
        self.folder = folder_of(path)
        self._dry_run = dry_run
        self.written_stamp: str | None = None  # of the file, as this object last wrote it
        self._is_locked = False
        self._database = Database(database_of(path), in_memory=dry_run)
        self.store = Store(self._database)
        try:
            self._open(advice)
        except BaseException:
            self._database.close()
            if not dry_run and not database_of(path).stat().st_size:
                database_of(path).unlink()
            raise

    @classmethod
    def for_reading(cls, path: Path, dry_run: bool = False) -> Self:
        """Open the output of an earlier run for `review` or `export`, and bring it up to date."""
        advice = "give the --output of a caption run"
        if not path.is_file():
            raise InputError(f"{path} is not a file: {advice}")
        output = cls(path, advice, dry_run)
        if output.format not in READABLE_FORMATS:
            raise InputError(
                f"{path} has the format {output.format}, which cannot be read back: "
                "run caption with an --output that ends in .csv, .xlsx, .json or .jsonl"
            )
        output.check_readable()
        output.catch_up()
        return output

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._database.close()

    @property
    def last_run(self) -> Run:
        return Run(**self.store.state.get("run", {}))

    @last_run.setter
    def last_run(self, run: Run) -> None:
        self.store.state["run"] = asdict(run)

    @property
    def format(self) -> str:
        by_name = writers.choose_format(None, self.path, READABLE_FORMATS)
        return str(self.last_run.settings.get("format", by_name))

    @property
    def file(self) -> FileState:
        return FileState(*self.store.state.get("file", ()))

    @property
    def is_behind(self) -> bool:
        """Whether the store has changes that the file does not show."""
        return bool(self.store.changes != self.store.state.get("written", 0))

    def check_readable(self, advice: str = "mend it") -> None:
        """Refuse a file whose edits could not all be merged."""
        if self.file.fault and self.format in READABLE_FORMATS:
            raise InputError(f"{self.file.fault}: {advice}")

    def ask_for_backup(self) -> None:
        """Have the file saved as NAME.old before it is next replaced."""
        with self.store.transaction():
            self.store.state["file"] = self.file._replace(needs_backup=True)

    def merge(self) -> None:
        """Take in the file's edits, if it has changed."""
        with self.store.transaction():
            if self._is_as_merged():
                return
            limit = max(MAX_LIST_BYTES, 2 * self.file.size)
            content = read_bytes(self.path, limit) if self.path.exists() else b""
            parsed = parse_output(content, self.path)
            has_more = parsed.has_more
            if parsed.records:
                has_more |= merge(self.store, parsed.records, self.folder, parsed.is_whole)
            self.store.state["file"] = (sha256(content), len(content), has_more, parsed.fault)

    @contextmanager
    def updating(self) -> Iterator[Rows]:
        """One transaction, which is given the rows with the file's edits. The file follows it."""
        with self.store.transaction():
            self.merge()
            yield self.store.rows()
        self.catch_up()

    def catch_up(self) -> None:
        """Rewrite the file if it is behind the store. If it is locked, say so and go on."""
        while self.is_behind and not self._dry_run:
            try:
                self._write()
            except _SavedMeanwhile:
                self.merge()
            else:
                return

    def _open(self, advice: str | None) -> None:
        self._share_permissions()
        with self.store.transaction():  # so a kill leaves no half of an import
            is_new = self._database.is_empty()
            if is_new:
                self._database.create(TABLES)
                self.last_run = import_old_files(self.path, self.store)
            self.merge()
            if is_new and advice and not self._holds_results():
                raise InputError(f"{self.path} exists and holds no results: {advice}")
        if not self._dry_run:
            delete_old_files(self.path, self.store)

    def _holds_results(self) -> bool:
        is_known = self.last_run.settings or self.store.changes or not self.file.size
        return bool(is_known or OUR_RESULTS.match(content_of(self.path)))

    def _share_permissions(self) -> None:
        """Others may do with the store only what they may do with the output."""
        if not self._dry_run:
            with suppress(OSError):
                store = database_of(self.path)
                allowed = store.stat().st_mode if store.stat().st_size else 0o666
                store.chmod(self.path.stat().st_mode & allowed & 0o066 | 0o600)

    def _write(self) -> None:
        """The rows are rendered outside of any transaction, so that saves need not wait."""
        store = self.store
        merged = self.file
        changes = store.changes
        rows = [row for row in store.rows().values() if row.is_shown]
        roster = roster_of(rows)
        records = (row.record(roster) for row in rows)
        content = writers.render(records, self.format, columns_of(rows))
        with store.transaction():
            if self.file != merged:
                raise _SavedMeanwhile
            try:
                with replacing(self.path, content):
                    if merged.needs_backup:
                        back_up_if_lost(self.path, content_of(self.path), content)
                        store.state["file"] = merged._replace(needs_backup=False)
                    if not self._is_as_merged():
                        raise _SavedMeanwhile
            except PermissionError:
                store.state["locked"] = True  # until we replace it, which the merge needs to know
                self._note_lock()
                return
            store.state.update(file=FileState(sha256(content), len(content)), written=changes)
            del store.state["locked"]
            store.state["rosters"] = store.state.get("rosters", {}) | {roster: changes}
            self.written_stamp = stamp_of(self.path)
        self._is_locked = False

    def _note_lock(self) -> None:
        if not self._is_locked:
            log.warning(
                "note: %s is locked, perhaps by a spreadsheet, so it was not updated. Nothing is "
                "lost: once you close it, caption, review or export brings it up to date",
                self.path,
            )
        self._is_locked = True

    def _is_as_merged(self) -> bool:
        if not self.path.exists():
            return not self.file.size
        if self.path.stat().st_size != self.file.size:
            return False
        with naming(self.path), self.path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest() == self.file.digest
