"""An output of `caption`, for reading and correcting."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from threading import RLock
from typing import Any, NamedTuple

from pydantic import TypeAdapter

from rsa_caption.collection.fields import MACHINE, STATUSES, key_of, passed_through
from rsa_caption.collection.matching import Candidate, pair_up
from rsa_caption.collection.names import folder_of, place_of
from rsa_caption.collection.output_file import READABLE_FORMATS, OutputFile, State, Update
from rsa_caption.collection.rows import Row, remembering
from rsa_caption.collection.settings import peek_stored, settings_file_of
from rsa_caption.datasets.photo_table import Photo, TableSource, read_photo_rows
from rsa_caption.errors import InputError, check_choice
from rsa_caption.images.regions import identity, image_exists
from rsa_caption.io.lists import read_list
from rsa_caption.io.outputs import choose_format
from rsa_caption.io.records import Record


class StoredRecord(dict[str, Any]):
    """A record that knows its row."""

    def __init__(self, row: Row) -> None:
        super().__init__(row.record)
        self.row = row


class TablePhoto(NamedTuple):
    """A photo as one cell of the user's table names it, and its record."""

    line: int  # where the table's row starts
    photo: Photo  # its name, its file and the heading of its column
    record: Record | None  # none if the run left the row out


class Store:
    """A finished or running `caption` output (jsonl, csv, tsv or xlsx). Threads may share one."""

    def __init__(self, output: Path) -> None:
        if not output.is_file():
            raise InputError(f"{output} is not a file: give the --output of a caption run")
        self._folder = folder_of(output)
        self._stored = peek_stored(settings_file_of(output))
        format_ = self.settings.get("format") or choose_format(None, output, READABLE_FORMATS)
        if format_ not in READABLE_FORMATS:
            raise InputError(
                f"{output} has the format {format_}, which cannot be read back: "
                "run caption with an --output that ends in .csv, .xlsx or .jsonl"
            )
        self._file = OutputFile(output, format_, self._stored)
        self._lock = RLock()
        self._places: dict[str, str] = {}  # by key
        if not self.records() and not self._stored:
            raise InputError(f"{output} holds no results of caption")

    @property
    def settings(self) -> Mapping[str, Any]:
        """The run's, with the models' names as the user knows them."""
        if self._stored is None:
            return {}
        alias = {"model": self._stored.model_alias} if self._stored.model_alias else {}
        return self._stored.settings | alias | self._stored.names

    @property
    def source(self) -> TableSource | None:
        """The groups file, with paths that hold from any working folder."""
        if self._stored is None or self._stored.table is None:
            return None
        table = TypeAdapter(TableSource).validate_python(self._stored.table)
        root = table.image_root and self._at(table.image_root)
        return replace(table, path=self._at(table.path), image_root=root)

    def records(self) -> list[Record]:
        """As they are on the disk now. A caption that was changed by hand counts as edited."""
        with self._lock:
            rows = [row for row in _readable(self._file.read()).rows.values() if row.is_shown]
            self._places |= {key_of(row.fields): row.place for row in rows if row.place}
        return [StoredRecord(row) for row in rows]

    def row_id(self, record: Record) -> str:
        """Of a record that this store gave. Sorting, saving and reruns do not change it."""
        return _row_of(record).id

    def path_of(self, group: str | int, image: str) -> Path | None:
        """The photo, perhaps with a region, if it is known or can be found."""
        key = key_of({"group": group, "image": image})
        place = self._places.get(key) or (self._stored and self._stored.places.get(key))
        if place:
            return self._at(place)
        # The first release stored no places. It ran here, or in or above the output's folder.
        folders = (self._folder, Path.cwd(), *self._folder.parents)
        paths = (folder / image for folder in folders if "\0" not in image)
        return next((path for path in paths if image_exists(path)), None)

    def framed(self, record: Record, caption: str) -> str:
        """A bare caption, such as the literal one, within the template of the record's row."""
        frame = _row_of(record).frame
        return frame.before + caption + frame.after

    def correct(self, row_id: str, caption: str, status: str) -> Record:
        """Save a row's caption and status at once. The status "machine" hands the row back."""
        check_choice("status", status, STATUSES)
        text = caption.strip()

        def change(state: State) -> Update:
            if row_id not in _readable(state).rows:
                raise InputError(f"{self._file.path} no longer has that row")
            row = replace(state.rows[row_id].corrected(text, status), is_shown=True)
            if status == MACHINE:
                row = replace(row, machine=remembering(row.machine, text))
            return Update(state.rows | {row_id: row})

        with self._lock:
            return StoredRecord(self._file.update(change).rows[row_id])

    def table_photos(self) -> list[TablePhoto]:
        """Each photo of the user's table as it is now: by row, by column, and in a cell's order."""
        source = self.source
        if source is None:
            raise InputError(f"{self._file.path} was not made from a table")
        file = read_list(source.path)
        if file.holds_json:
            raise InputError(f"{source.path} is JSON, not a table")

        listings: dict[object, int] = {}  # rows with the same cells share a record
        candidates: list[Candidate] = []
        mentions = []
        for row in read_photo_rows(file, source):
            for photo in row.photos:
                place = place_of(identity(photo.path), self._folder)
                listing = (place, row.group, row.others)
                if row.is_kept and listing not in listings:
                    listings[listing] = len(candidates)
                    cells = {"group": row.group} | passed_through(row.others)
                    candidates.append(Candidate(place, cells))
                mentions.append((TablePhoto(row.line, photo, None), listings.get(listing)))

        records = self.records()
        rows = [_row_of(record) for record in records]
        known = [Candidate(row.place, row.listed_cells) for row in rows]
        pairs = pair_up(candidates, known)
        return [
            photo._replace(record=records[pairs[number]]) if number in pairs else photo
            for photo, number in mentions
        ]

    def _at(self, place: str | Path) -> Path:
        return Path(os.path.normpath(self._folder / place))


def _readable(state: State) -> State:
    if state.fault:
        raise InputError(state.fault)
    return state


def _row_of(record: Record) -> Row:
    if not isinstance(record, StoredRecord):
        raise TypeError("the record did not come from a Store")
    return record.row
