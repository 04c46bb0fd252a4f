"""The `export` command's work: choose the texts, write them, and say what was done."""

import logging
from collections import defaultdict
from pathlib import Path

from rsa_caption.collection.export.table import copy_with_texts
from rsa_caption.collection.export.xmp import Embedded, embed
from rsa_caption.collection.reviewed import is_reviewed
from rsa_caption.collection.store import Store
from rsa_caption.errors import InputError
from rsa_caption.images.regions import split_region
from rsa_caption.io.outputs import check_output, choose_format, emit, is_stream, show
from rsa_caption.io.records import SPREADSHEET_FORMATS, Record, as_spreadsheet
from rsa_caption.io.text import printable

PLAIN_COLUMNS = ("image", "caption")

log = logging.getLogger(__name__)


class Export:
    """The texts of one output. A dry run shows each on standard output, and writes no file."""

    def __init__(self, output: Path, only_reviewed: bool, dry_run: bool) -> None:
        self._output = output
        self._store = Store(output)
        self._only_reviewed = only_reviewed
        self._dry_run = dry_run
        self._verb = "would write" if dry_run else "wrote"

        records = self._store.records()
        self._records = [record for record in records if self._text_of(record)]
        if not self._records:
            which = "reviewed caption: run rsa-caption review" if only_reviewed else "caption"
            raise InputError(f"{output} has no {which}")
        reviewed = sum(map(is_reviewed, self._records))
        log.info("taking %d of %d rows, %d reviewed", len(self._records), len(records), reviewed)

    def to_table(self, path: Path, headings: list[str]) -> None:
        """A copy of the table that the run read."""
        source = self._store.source
        if source is None:
            raise InputError(f"{self._output} was not made from a table: use --plain")
        if path.suffix.lower() != source.path.suffix.lower() and not is_stream(path):
            raise InputError(f"--table is a copy of {source.path.name}: give it the same ending")
        self._check("--table", path)
        copy = copy_with_texts(source, self._store.table_photos(), self._text_of, headings)
        self._write(copy.content, path, "table copy")

        for column in copy.columns:
            for line, cell in column.cells.items():
                self._preview(f"line {line}, {column.heading}", cell)
            cells = _counted(len(column.cells), "cell")
            log.info("%s %s of %s to %s", self._verb, cells, column.heading, path)
            notes = {
                "the new text takes the place of your table's": column.replaced,
                "the old text stays, since it cannot be split by photo": column.left,
                "a text is in quotes, so split the cell as a line of CSV": column.with_quotes,
            }
            for note, count in notes.items():
                if count:
                    cells = _counted(count, "cell")
                    log.warning("note: in %s of %s, %s", cells, column.heading, note)

    def to_plain(self, path: Path) -> None:
        """A row for each photo and text."""
        self._check("--plain", path)
        by_name = choose_format(None, path, SPREADSHEET_FORMATS)
        format_ = by_name if by_name in SPREADSHEET_FORMATS else "csv"
        pairs = dict.fromkeys((record["image"], self._text_of(record)) for record in self._records)
        rows = [dict(zip(PLAIN_COLUMNS, pair, strict=True)) for pair in pairs]
        self._write(as_spreadsheet(rows, PLAIN_COLUMNS, format_), path, "plain table")
        for image, text in pairs:
            self._preview(image, text)
        log.info("%s %s to %s", self._verb, _counted(len(rows), "row"), path)

    def to_xmp(self, replace: bool) -> bool:
        """Into the photos. Returns whether none failed."""
        texts, outcomes = self._texts_by_photo()
        outcomes += embed(texts, replace, self._dry_run)
        for outcome in outcomes:
            if outcome.error:
                log.error("failed: %s: %s", outcome.path, outcome.error)
            if outcome.kept:
                tags = " and ".join(tag.partition(":")[2] for tag in outcome.kept)
                log.warning("note: %s keeps its own %s, without --replace", outcome.path, tags)
            if outcome.written:
                self._preview(str(outcome.path), texts[outcome.path])
        written = [outcome for outcome in outcomes if outcome.written]
        log.info("%s to %d of %d photos", self._verb, len(written), len(outcomes))
        return not any(outcome.error for outcome in outcomes)

    def _texts_by_photo(self) -> tuple[dict[Path, str], list[Embedded]]:
        """Of a photo's rows, the reviewed ones count. Also returns the photos with no one text."""
        by_photo: dict[Path, list[Record]] = defaultdict(list)
        failures = []
        for record in self._records:
            path = self._store.path_of(record["group"], record["image"])
            if path is None:
                failures.append(Embedded(Path(record["image"]), error="it cannot be found"))
            elif split_region(path)[1]:
                log.warning(
                    "note: %s is skipped: it is only a region of its photo", record["image"]
                )
            else:
                by_photo[path].append(record)

        texts = {}
        for path, records in by_photo.items():
            chosen = [record for record in records if is_reviewed(record)] or records
            different = {self._text_of(record) for record in chosen}
            if len(different) == 1:
                texts[path] = different.pop()
            else:
                error = f"its rows have {len(different)} different texts, and it can hold one"
                failures.append(Embedded(path, error=error))
        return texts, failures

    def _text_of(self, record: Record | None) -> str:
        if record is None or (self._only_reviewed and not is_reviewed(record)):
            return ""
        return str(record.get("caption") or "")

    def _check(self, flag: str, path: Path) -> None:
        source = self._store.source
        inputs = [self._output, *([source.path] if source else [])]
        if any(path.resolve() == each.resolve() for each in inputs):
            raise InputError(f"{flag} {path} names an input: choose another file")
        if not self._dry_run and not is_stream(path):  # the check makes the file's folder
            check_output(flag, path, inputs)

    def _write(self, content: bytes, path: Path, kind: str) -> None:
        if not self._dry_run:
            emit(content, path, kind)

    def _preview(self, place: str, text: str) -> None:
        if self._dry_run:
            show(printable(f"{place}: {text}"))


def _counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count} {noun}s"
