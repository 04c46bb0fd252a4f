"""An output file that a run can be stopped and started on, and the two files kept beside it."""

import hashlib
import json
import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from rsa_caption.collection import writers
from rsa_caption.collection.writers import Record
from rsa_caption.errors import InputError, check_version
from rsa_caption.files import write_atomically

VERSION = 1
OUR_RESULTS = re.compile(  # how each format starts
    rb'\{"image": |(\xef\xbb\xbf)?image,group,caption,'
    rb'|\[\s*(\{"image_id"|\])|(group +)?image +(literal|note)'
)

log = logging.getLogger(__name__)


class Output:
    """`path`, with `.settings.json` and `.journal` added to its name for the other two.

    Until a run has finished, records are appended as they come. From then on the file is only
    ever replaced in one step.
    """

    def __init__(
        self,
        path: Path,
        format_: str,
        settings: dict[str, Any],
        columns: Sequence[str],
        overwrite: bool,
    ) -> None:
        self.path, self._format, self._columns = path, format_, columns
        self._about, self.journal = beside(path)
        self._settings = json.loads(json.dumps(settings))
        stored = self._read_about()
        changed = [
            f"{name} ({was!r}, now {self._settings.get(name)!r})"
            for name, was in stored.get("settings", {}).items()
            if self._settings.get(name) != was
        ]
        head = _head(path)
        if head and not overwrite:
            if changed:
                raise InputError(
                    f"{path} was written with a different {', '.join(changed)}: "
                    "choose another output, or add --overwrite"
                )
            if not stored and not OUR_RESULTS.match(head):
                raise InputError(
                    f"{path} exists and holds no results: add --overwrite to replace it"
                )
        if changed or not stored:
            self.journal.unlink(missing_ok=True)
        self._written: str | None = stored.get("output_sha256")
        self._overwrite = overwrite
        self.captions: dict[str, str] = stored.get("captions", {})  # of the last finished run
        self._appends = format_ in ("jsonl", "csv") and (not head or bool(stored.get("drafts")))
        self.sidecars: dict[str, str] = stored.get("sidecars", {})  # as we last wrote them
        self._drafts = path.read_bytes() if self._appends and head else b""  # of a stopped run
        self._shown = 0  # bytes
        self._save_about(drafts=self._appends)

    def append(self, record: Record) -> None:
        """Show a first result, unless the file holds a finished run's.

        A stopped run wrote the same lines in the same order. Anything else is someone's edit.
        """
        if self._appends:
            line = writers.render([record], self._format, self._columns, not self._shown)
            there = self._drafts[self._shown : self._shown + len(line)]
            if there != line:
                with self.path.open("ab") as file:
                    if not line.startswith(there):
                        self._keep(self._drafts)
                    file.truncate(self._shown)
                    file.write(line)
                self._drafts = b""
            self._shown += len(line)

    def finish(self, records: Sequence[Record]) -> bool:
        """Replace the file with the final records, and say whether they cover most of the last's.

        If they do not, or someone else changed the file, it is kept under another name.
        """
        content = writers.render(records, self._format, self._columns)
        captions = {key_of(r): r["caption"] for r in records if "caption" in r}
        new, gone = captions.keys() - self.captions.keys(), self.captions.keys() - captions.keys()
        covers = 2 * len(gone) <= len(self.captions)
        old = self.path.read_bytes() if self.path.exists() else b""
        ours = hashlib.sha256(old).hexdigest() == self._written and covers
        ours |= self._appends and len(old) == self._shown
        if not (ours or self._overwrite or content.startswith(old)):
            self._keep(old)
        write_atomically(self.path, content)
        if self.captions:
            changed = sum(captions.get(key, was) != was for key, was in self.captions.items())
            log.info(
                "since the last run: %d changed, %d new, %d gone", changed, len(new), len(gone)
            )
        self.captions, self._written = captions, hashlib.sha256(content).hexdigest()
        self._save_about(drafts=False)
        return covers

    def note_sidecars(self) -> None:
        """Record that the captions now stand in the sidecars too."""
        self.sidecars |= self.captions
        self._save_about(drafts=False)

    def _keep(self, old: bytes) -> None:
        names = (self.path.with_name(f"{self.path.name}.old{n or ''}") for n in count())
        write_atomically(kept := next(name for name in names if not name.exists()), old)
        log.warning("note: %s held what this run would lose, kept as %s", self.path, kept.name)

    def _read_about(self) -> dict[str, Any]:
        try:
            stored = dict(json.loads(self._about.read_bytes()))
        except (FileNotFoundError, ValueError, TypeError):
            return {}
        check_version(str(self._about), stored.get("version"), VERSION)
        return stored

    def _save_about(self, drafts: bool) -> None:
        about = {
            "version": VERSION,
            "settings": self._settings,
            "drafts": drafts,
            "output_sha256": self._written,
            "captions": self.captions,
            "sidecars": self.sidecars,
        }
        write_atomically(self._about, json.dumps(about, indent=1).encode())


def beside(path: Path) -> tuple[Path, Path]:
    """The settings file and the journal of an output."""
    return path.with_name(f"{path.name}.settings.json"), path.with_name(f"{path.name}.journal")


def key_of(record: Record) -> str:
    """Names a record among those of its output."""
    return f"{record['group']}: {record['image']}"


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Refuse a second run on one output. The lock ends with its process."""
    lock = FileLock(path.with_name(f".{path.name}.lock"), blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(f"another run is writing {path}") from None
    try:
        yield
    finally:
        lock.release()
        with suppress(OSError):
            Path(lock.lock_file).unlink()


def _head(path: Path) -> bytes:
    if not path.exists():
        return b""
    with path.open("rb") as file:
        return file.read(4096)
