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
        self._started = False
        self._save_about(drafts=self._appends)

    def append(self, record: Record) -> None:
        """Show a first result, unless the file holds a finished run's."""
        if self._appends:
            with self.path.open("ab" if self._started else "wb") as file:
                file.write(writers.render([record], self._format, self._columns, not self._started))
            self._started = True

    def finish(self, records: Sequence[Record]) -> None:
        """Replace the file with the final records. One that someone else changed is kept."""
        content = writers.render(records, self._format, self._columns)
        if not (self._appends or self._overwrite) and self.path.exists():
            self._keep_if_edited(content)
        write_atomically(self.path, content)
        captions = {key_of(r): r["caption"] for r in records if "caption" in r}
        if self.captions:
            new, gone = (
                captions.keys() - self.captions.keys(),
                self.captions.keys() - captions.keys(),
            )
            changed = sum(captions.get(key, was) != was for key, was in self.captions.items())
            log.info(
                "since the last run: %d changed, %d new, %d gone", changed, len(new), len(gone)
            )
        self.captions, self._written = captions, hashlib.sha256(content).hexdigest()
        self._save_about(drafts=False)

    def _keep_if_edited(self, content: bytes) -> None:
        old = self.path.read_bytes()
        if hashlib.sha256(old).hexdigest() != self._written and not content.startswith(old):
            names = (self.path.with_name(f"{self.path.name}.old{n or ''}") for n in count())
            write_atomically(kept := next(name for name in names if not name.exists()), old)
            log.warning(
                "note: %s is not as the last run left it, so it is kept as %s", self.path, kept.name
            )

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
