"""The `export` command's work: write the chosen texts to a destination, and say what was done."""

import logging
from collections import defaultdict
from pathlib import Path

from rsa_caption.collection.export.table import copy_with, fill_columns
from rsa_caption.collection.export.texts import Texts
from rsa_caption.collection.export.xmp import LONGEST_ALT_TEXT, embed
from rsa_caption.collection.output import Output
from rsa_caption.collection.photos import path_at
from rsa_caption.collection.rows import Row
from rsa_caption.datasets.addresses import is_download
from rsa_caption.datasets.photo_table import PhotoTable
from rsa_caption.errors import InputError
from rsa_caption.images.regions import split_region
from rsa_caption.io.database import database_of
from rsa_caption.io.lists import read_list
from rsa_caption.io.outputs import check_output, choose_format, emit, is_stream, show
from rsa_caption.io.records import SPREADSHEET_FORMATS, as_spreadsheet
from rsa_caption.io.text import printable

PLAIN_COLUMNS = ("image", "caption")
REMOVED = "note: a rejected text %s removed from %s, and kept in the store: %s"
TOO_LONG = "note: %d alt text(s) are longer than IPTC's %d characters, such as that of %s"
NAMED = 5  # photos in a note

log = logging.getLogger(__name__)


class Export:
    """Writes an output's texts. A dry run shows each on standard output, and writes no file."""

    def __init__(self, output: Output, texts: Texts, dry_run: bool) -> None:
        self._output = output
        self._source = output.last_run.table_source(output.folder)
        self._texts = texts
        self._dry_run = dry_run
        self._verb = "would write" if dry_run else "wrote"

    def to_table(self, path: Path, headings: list[str]) -> None:
        """Write a copy of the table that the run read."""
        source = self._source
        if source is None:
            raise InputError(f"{self._output.path} was not made from a table: use --plain")
        if path.suffix.lower() != source.path.suffix.lower() and not is_stream(path):
            raise InputError(f"--table is a copy of {source.path.name}: give it the same ending")
        self._check("--table", path)
        file = read_list(source.path)
        if file.holds_json:
            raise InputError(f"{source.path} is JSON: use --plain")
        table = PhotoTable(file, source)
        rows = self._texts.in_table(table)
        if not rows:
            raise InputError(f"{source.path} lists no photos: use --plain")
        for row in self._texts.missing_from(rows):
            self._texts.fail(row, f"it has no row in {source.path.name}")
        self._texts.note_counts()
        with self._output.store.transaction():  # one for all the texts that are replaced
            columns = fill_columns(table, rows, self._texts, headings)
            copy = copy_with(columns, table)
        self._write(copy, path, "table copy")

        for column in columns:
            for line, cell in column.cells.items():
                self._preview(f"line {line}, {column.heading}", cell)
            cells = _counted(len(column.cells), "cell")
            log.info("%s %s of %s to %s", self._verb, cells, column.heading, path)
            for note, images in column.notes.items():
                cells = _counted(len(images), "cell")
                log.warning("note: in %s of %s, %s: %s", cells, column.heading, note, _some(images))

    def to_plain(self, path: Path) -> None:
        """Write a row for each photo and text."""
        self._check("--plain", path)
        self._texts.check_photos()
        self._texts.note_counts()
        by_name = choose_format(None, path, SPREADSHEET_FORMATS)
        format_ = by_name if by_name in SPREADSHEET_FORMATS else "csv"
        pairs = dict.fromkeys((row.image, row.text) for row in self._texts.chosen.values())
        rows = [dict(zip(PLAIN_COLUMNS, pair, strict=True)) for pair in pairs]
        if rows or self._texts.withdrawn:  # an earlier export may have those
            self._write(as_spreadsheet(rows, PLAIN_COLUMNS, format_), path, "plain table")
        for image, text in pairs:
            self._preview(image, text)
        log.info("%s %s to %s", self._verb, _counted(len(rows), "row"), path)

    def to_xmp(self) -> None:
        """Write the texts into the photos."""
        paths = self._texts.check_photos()
        self._texts.note_counts()
        texts = self._text_by_photo(paths)
        rows_at = defaultdict(list)
        for row in self._output.store.rows().values():
            rows_at[path_at(row.place or "", self._output.folder)].append(row)

        def may_replace(path: Path, tag: str, found: str) -> bool:
            return self._texts.may_replace(found, rows_at[path], f"{path}, {tag}")

        def is_withdrawn(path: Path, found: str) -> bool:
            is_wanted = found == texts.get(path, "").strip()  # by another of the photo's rows
            return not is_wanted and any(self._texts.is_withdrawn(found, n) for n in rows_at[path])

        to_clear = [
            path
            for path, rows in rows_at.items()
            if any(row.id in self._texts.withdrawn for row in rows)
            and path.is_file()
            and not is_download(path)
        ]
        photos = embed(dict.fromkeys(to_clear) | texts, may_replace, self._dry_run, is_withdrawn)
        for photo in photos:
            if photo.error:
                self._texts.failures.append(f"{photo.path}: {photo.error}")
            elif photo.kept:
                tags = " and ".join(tag.partition(":")[2] for tag in photo.kept)
                log.warning("note: %s keeps its own %s, without --replace", photo.path, tags)
        written = [photo for photo in photos if photo.changes and not photo.error]
        for photo in written:
            for file in photo.changes:
                self._preview(str(file), texts.get(photo.path, ""))
        beside = sum(list(photo.changes) != [photo.path] for photo in written)
        where = f", {beside} of them in XMP sidecars" if beside else ""
        log.info("%s to %d of %d photos%s", self._verb, len(written), len(photos), where)
        if cleared := [str(photo.path) for photo in written if photo.removed]:
            verb = "would be" if self._dry_run else "is"
            log.warning(REMOVED, verb, _counted(len(cleared), "photo"), _some(cleared))
        long = [each.path for each in written if len(texts.get(each.path, "")) > LONGEST_ALT_TEXT]
        if long:
            log.warning(TOO_LONG, len(long), LONGEST_ALT_TEXT, long[0])

    def _text_by_photo(self, paths: dict[str, Path]) -> dict[Path, str]:
        """A photo holds one text. Of its rows, the reviewed ones count."""
        by_photo: dict[Path, list[Row]] = defaultdict(list)
        for row in list(self._texts.chosen.values()):
            if row.id not in paths:
                self._texts.fail(row, "it cannot be found")
            elif split_region(paths[row.id])[1]:
                self._texts.fail(row, "it is only a region of its photo")
            elif is_download(paths[row.id]):
                self._texts.fail(row, "it is on the web: give caption your files with --image-root")
            else:
                by_photo[paths[row.id]].append(row)

        texts = {}
        for path, rows in by_photo.items():
            reviewed = [row for row in rows if row.is_reviewed]
            different = {row.text for row in reviewed or rows}
            if len(different) == 1:
                texts[path] = different.pop()
            else:
                reason = f"its rows have {len(different)} different texts, and it can hold one"
                self._texts.fail(rows[0], reason)
        return texts

    def _check(self, flag: str, path: Path) -> None:
        inputs = [self._output.path, database_of(self._output.path)]
        inputs += [self._source.path] if self._source else []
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


def _some(names: list[str]) -> str:
    more = f" and {len(names) - NAMED} more" if len(names) > NAMED else ""
    return ", ".join(names[:NAMED]) + more


def _counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count} {noun}s"
