"""An output file that a run can be stopped and started on, and the two files kept beside it."""

import hashlib
import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from enum import Enum, auto
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from rsa_caption.collection import writers
from rsa_caption.collection.fields import FIELDS, key_of
from rsa_caption.collection.readers import read_records
from rsa_caption.collection.settings import Command, Stored, as_stored, compare, read_stored
from rsa_caption.errors import InputError
from rsa_caption.io.files import write_atomically
from rsa_caption.io.records import Record

LINE_FORMATS = ("jsonl", "csv")  # which can be written a record at a time, and read back
OUR_RESULTS = re.compile(  # how each format starts
    rb'\{"image": |(\xef\xbb\xbf)?image,group,caption,'
    rb'|\[\s*(\{"image_id"|\])|(group +)?image +(literal|note)'
)

log = logging.getLogger(__name__)


class Mode(Enum):
    """What a run does with the output."""

    APPEND = auto()  # no run has finished: write records as they come, then replace the file
    REPLACE = auto()  # leave the file alone until the end, and replace it in one step
    EXTEND = auto()  # an earlier release's defaults wrote it: keep its captions, and add to them


class Output:
    """`path`, with `.settings.json` and `.journal` added to its name for the other two.

    Attributes:
        kept: In the mode EXTEND, the records that stay as they are, by key.
    """

    def __init__(
        self,
        path: Path,
        settings: Mapping[str, Any],
        command: Command,
        columns: Sequence[str] = (),
        overwrite: bool = False,
    ) -> None:
        self.path = path
        self.journal = path.with_name(f"{path.name}.journal")
        self._settings_file = path.with_name(f"{path.name}.settings.json")
        self._format: str = settings["format"]
        self._columns = list(columns)
        self._overwrite = overwrite

        settings = as_stored(settings)
        now = Stored(settings, sorted(command.given), command.model_alias)
        stored = read_stored(self._settings_file, settings, command)
        content = path.read_bytes() if path.exists() else b""
        chosen, defaults = compare(stored or now, settings, command)
        if content and not overwrite:
            self._check_resumable(content, stored, chosen)

        self.kept: dict[str, Record] = {}
        if stored and defaults and content and not overwrite:
            self.mode = Mode.EXTEND
            self._stored = stored  # its settings go on describing the captions that are kept
            self._keep_captions(defaults)
        else:
            is_unfinished = not content or bool(stored and stored.drafts)
            appends = is_unfinished and self._format in LINE_FORMATS
            self.mode = Mode.APPEND if appends else Mode.REPLACE
            self._stored = replace(
                stored or now,
                settings=now.settings,
                given=now.given,
                model_alias=now.model_alias,
                drafts=appends,
            )
            if chosen or defaults or not stored:
                self.journal.unlink(missing_ok=True)
        self._from_stopped_run = content if self.mode is Mode.APPEND else b""
        self._appended = 0  # bytes at the start of the file that are this run's records
        self._stored.save(self._settings_file)

    @property
    def sidecars(self) -> Mapping[str, str]:
        """What we last wrote in each record's text file."""
        return self._stored.sidecars

    def append(self, record: Record) -> None:
        """Show a first result, in the mode APPEND.

        A stopped run wrote the same lines in the same order. Anything else is someone's edit.
        """
        if self.mode is not Mode.APPEND:
            return
        line = writers.render([record], self._format, self._columns, heading=self._appended == 0)
        already_there = self._from_stopped_run[self._appended : self._appended + len(line)]
        if already_there != line:
            if not line.startswith(already_there):  # more than a line that was cut short
                self._keep_aside(self._from_stopped_run)
            with self.path.open("ab") as file:
                file.truncate(self._appended)
                file.write(line)
            self._from_stopped_run = b""
        self._appended += len(line)

    def finish(self, records: Sequence[Record]) -> bool:
        """Replace the file with the final records, and say whether they cover most of the last's.

        If they do not, or someone else changed the file, it is kept under another name.
        """
        old = self.path.read_bytes() if self.path.exists() else b""
        content = self._render(records, old)
        last = self._stored.captions
        captions = {key_of(record): record["caption"] for record in records if "caption" in record}
        gone = last.keys() - captions.keys()
        covers_most = 2 * len(gone) <= len(last)

        is_last_result = _sha256(old) == self._stored.output_sha256 and covers_most
        is_our_drafts = self.mode is Mode.APPEND and len(old) == self._appended
        if not (is_last_result or is_our_drafts or self._overwrite or content.startswith(old)):
            self._keep_aside(old)
        write_atomically(self.path, content)

        if last:
            changed = sum(captions.get(key, was) != was for key, was in last.items())
            new = len(captions.keys() - last.keys())
            log.info("since the last run: %d changed, %d new, %d gone", changed, new, len(gone))
        self._stored.captions = captions
        self._stored.output_sha256 = _sha256(content)
        self._stored.drafts = False
        self._stored.save(self._settings_file)
        return covers_most

    def note_sidecars(self) -> None:
        """Record that the captions now stand in the sidecars too."""
        self._stored.sidecars |= self._stored.captions
        self._stored.save(self._settings_file)

    def _check_resumable(self, content: bytes, stored: Stored | None, chosen: list[str]) -> None:
        if chosen:
            raise InputError(
                f"{self.path} was written with a different {', '.join(chosen)}: "
                "choose another output, or add --overwrite"
            )
        if not stored and not OUR_RESULTS.match(content):
            raise InputError(
                f"{self.path} exists and holds no results: add --overwrite to replace it"
            )

    def _keep_captions(self, changed_defaults: list[str]) -> None:
        if self._format in LINE_FORMATS:
            records = read_records(self.path, self._format)
            self.kept = {key_of(record): record for record in records if "caption" in record}
            their_columns = [name for record in records for name in record if name not in FIELDS]
            self._columns = list(dict.fromkeys([*self._columns, *their_columns]))
        else:
            self.kept = {key: {"caption": text} for key, text in self._stored.captions.items()}
        log.warning(
            "note: this release has a new %s. The captions in %s stay as they are, and missing "
            "ones are added: --overwrite renews them all",
            ", ".join(changed_defaults),
            self.path,
        )

    def _render(self, records: Sequence[Record], old: bytes) -> bytes:
        if self.mode is Mode.EXTEND and self._format == "table":  # which cannot be read back
            new = [r for r in records if "caption" in r and key_of(r) not in self.kept]
            return old + writers.render(new, "table", self._columns) if new else old
        return writers.render(records, self._format, self._columns)

    def _keep_aside(self, old: bytes) -> None:
        names = (self.path.with_name(f"{self.path.name}.old{n or ''}") for n in count())
        kept = next(name for name in names if not name.exists())
        write_atomically(kept, old)
        log.warning("note: %s held what this run would lose, kept as %s", self.path, kept.name)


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


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
