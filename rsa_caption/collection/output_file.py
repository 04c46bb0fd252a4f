"""An output and its rows, which a run, a reviewer and a spreadsheet may all write to at once."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from rsa_caption.collection import writers
from rsa_caption.collection.edits import take_edits
from rsa_caption.collection.fields import FIELDS
from rsa_caption.collection.readers import read_output, without_cut_line
from rsa_caption.collection.rows import LINE_START, Row, Rows, as_lines, parse_rows
from rsa_caption.collection.settings import Stored
from rsa_caption.io.files import append, replacing, write_atomically
from rsa_caption.io.outputs import turn_at
from rsa_caption.io.ownership import content_of, keep_unless_within, sha256

LINE_FORMATS = ("jsonl", "csv", "tsv")  # which can be written a record at a time
READABLE_FORMATS = (*LINE_FORMATS, "xlsx")


class State(NamedTuple):
    """An output as it was read."""

    rows: Rows  # with people's edits taken in
    content: bytes
    has_more: bool = False  # whether writing the rows back would lose something
    fault: str | None = None  # why some of the content cannot be read


class Update(NamedTuple):
    """What an output is to hold."""

    rows: Rows
    keeps_old: bool = False  # as NAME.old
    content: bytes | None = None  # if that is not the rows which are shown


class _SavedMeanwhile(Exception):
    """Someone saved the output between our reading it and our replacing it."""


class OutputFile:
    """Our own writers take turns. The rows are saved first, so a kill leaves only an old output.

    Attributes:
        stored: Its settings file's content, if it has one.
    """

    def __init__(
        self, path: Path, format_: str, stored: Stored | None, columns: Sequence[str] = ()
    ) -> None:
        self.path = path
        self.stored = stored
        self._rows_file = path.with_name(f"{path.name}.rows")
        self._format = format_
        self._columns = list(columns)
        self._turn = turn_at(path)
        self._last: tuple[bytes, State] | None = None  # the rows file, and what was made of it
        self._appendable: object = None  # the files' stamp, as long as they are as we left them
        self._written_columns: list[str] = []

    def read(self) -> State:
        """As it is on the disk now."""
        content = content_of(self.path)  # first, since the rows are never behind it
        lines = content_of(self._rows_file)
        if self._last is None or (self._last[0], self._last[1].content) != (lines, content):
            self._last = lines, self._state(content, parse_rows(lines, self._rows_file))
        return self._last[1]

    def update(self, change: Callable[[State], Update]) -> State:
        """Replace the output in one step. `change` is called again if someone saves meanwhile."""
        with self._turn:
            while True:
                state = self.read()
                try:
                    return self._write(state, change(state))
                except _SavedMeanwhile:
                    continue

    def remember(self, change: Callable[[State], Rows]) -> Rows:
        """Change the rows alone."""
        with self._turn:
            rows = change(self.read())
            self._save_rows(rows)
            return rows

    def append(self, row: Row) -> bool:
        """Add a row at the end, unless anyone else wrote since we did."""
        with self._turn:
            if self._appendable != self._stamp():
                return False
            line = writers.render([row.record], self._format, self._written_columns, heading=False)
            size = self.path.stat().st_size
            append(self._rows_file, as_lines([row]), durable=False)
            append(self.path, line, durable=False)
            is_alone = self.path.stat().st_size == size + len(line)
            self._appendable = self._stamp() if is_alone else None
            return True

    def columns_of(self, rows: Rows) -> list[str]:
        """Those that follow the fields: the table's, and then those that the user added."""
        shown = [row for row in rows.values() if row.is_shown]
        passed = (name for row in shown for name in row.cells)
        added = (name for row in shown for name in row.added)
        names = dict.fromkeys([*self._columns, *passed, *added])
        return [name for name in names if name not in FIELDS]

    def _state(self, content: bytes, known: Rows) -> State:
        stored = self.stored
        is_as_left = stored is not None and sha256(content) == stored.output_sha256
        was_being_written = stored is None or stored.drafts or self._ends_in_ours(content, known)
        found = read_output(without_cut_line(content) if was_being_written else content, self.path)
        if found.fault and not found.records:
            return State(known, content, not is_as_left, None if is_as_left else found.fault)
        edited = take_edits(found.records, known, stored.captions if stored else {})
        has_more = bool(found.fault) or found.has_more or edited.has_more
        return State(edited.rows, content, has_more and not is_as_left, found.fault)

    def _ends_in_ours(self, content: bytes, known: Rows) -> bool:
        """Whether the last line is the start of one that we wrote."""
        last = content.rpartition(b"\n")[2]
        shown = [row.record for row in known.values() if row.is_shown]
        if not last or not shown or self._format not in LINE_FORMATS:
            return False
        line = writers.render(shown[-1:], self._format, self.columns_of(known), heading=False)
        return line.startswith(last)

    def _write(self, state: State, update: Update) -> State:
        columns = self.columns_of(update.rows)
        content = update.content
        if content is None:
            records = [row.record for row in update.rows.values() if row.is_shown]
            content = writers.render(records, self._format, columns)
        with replacing(self.path, content):
            lines = self._save_rows(update.rows)
            if state.has_more or update.keeps_old:
                keep_unless_within(self.path, state.content, content)
            if content_of(self.path) != state.content:
                self._save_rows(state.rows)
                raise _SavedMeanwhile
        stamp = self._stamp()
        self._appendable = stamp if content_of(self.path) == content else None
        self._written_columns = columns
        self._last = lines, State(update.rows, content)
        return self._last[1]

    def _save_rows(self, rows: Rows) -> bytes:
        lines = as_lines(rows.values())
        old = content_of(self._rows_file)
        if not old.startswith(LINE_START):
            keep_unless_within(self._rows_file, old, LINE_START)
        if lines != old:
            write_atomically(self._rows_file, lines)
        return lines

    def _stamp(self) -> object:
        stats = [path.stat() for path in (self.path, self._rows_file) if path.exists()]
        return [(each.st_ino, each.st_size, each.st_mtime_ns) for each in stats]
