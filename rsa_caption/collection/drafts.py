"""The first results of a run, added to its output as they are found."""

from collections.abc import Sequence
from pathlib import Path

from rsa_caption.collection import writers
from rsa_caption.collection.names import Names
from rsa_caption.collection.readers import parse_records
from rsa_caption.errors import InputError
from rsa_caption.io.files import append
from rsa_caption.io.ownership import content_of, replace_file
from rsa_caption.io.records import Record


class Drafts:
    """Adds a line for each record. It removes nothing that someone else put in the file.

    A stopped run wrote the same lines in the same order, so those are not written again.
    """

    def __init__(self, path: Path, format_: str, columns: Sequence[str]) -> None:
        self._path = path
        self._format = format_
        self._columns = columns
        self._from_stopped_run = content_of(path)
        self._written = bytearray()  # this run's lines

    def add(self, record: Record) -> None:
        """Show one more record."""
        start = len(self._written)
        line = writers.render([record], self._format, self._columns, heading=start == 0)
        self._written += line
        if not self._from_stopped_run:
            append(self._path, line, durable=False)
        elif not self._from_stopped_run.startswith(line, start):
            # It stopped here, or else someone edited its lines, which are then kept aside.
            replace_file(self._path, bytes(self._written), is_ours=self.are_all_of)
            self._from_stopped_run = b""

    def are_all_of(self, content: bytes) -> bool:
        """Whether the content is this run's lines, and nothing else."""
        return self._written.startswith(content)

    def respell(self, names: Names) -> None:
        """Rewrite a stopped run's lines with this run's names, if nothing else would change."""
        old = self._from_stopped_run
        whole_lines = old[: old.rfind(b"\n") + 1]
        try:
            records = parse_records(whole_lines, self._path, self._format)
        except InputError:
            return
        if self._render(records) == whole_lines:
            respelt = self._render([names.respelt(record) for record in records])
            replace_file(self._path, respelt, is_ours=lambda content: content == old)
            self._from_stopped_run = respelt

    def _render(self, records: Sequence[Record]) -> bytes:
        return writers.render(records, self._format, self._columns)
