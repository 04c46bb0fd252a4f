"""Which texts may be exported, and which texts at the destination they may replace."""

import logging
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cache
from pathlib import Path

from rsa_caption.collection.fields import (
    BULK_EDIT,
    CONFLICT,
    MACHINE,
    PHOTO_REPLACED,
    PLACEHOLDER,
    REJECTED,
    ROW_CHANGED,
)
from rsa_caption.collection.listings import blank_row, find_rows
from rsa_caption.collection.matching import is_same_text
from rsa_caption.collection.output import Output
from rsa_caption.collection.photos import path_at, place_of, with_picture_keys
from rsa_caption.collection.placeholders import is_placeholder
from rsa_caption.collection.rows import Row
from rsa_caption.datasets.groups import Member
from rsa_caption.datasets.photo_table import PhotoTable
from rsa_caption.errors import InputError
from rsa_caption.images.regions import image_exists
from rsa_caption.io.lists import read_list
from rsa_caption.pipeline.reasons import DOES_NOT_FIT

# Why texts are held back, as the note says it. An example takes the place of %s.
WAS_REJECTED = "that are rejected, such as %s"
NOT_NEW = "that have no new caption, such as %s"
NOT_REVIEWED = "that nobody has reviewed, such as %s"
HAS_CHANGED = "whose photo or table row has changed, such as %s: run caption again, and review them"
IN_CONFLICT = "that were changed in two places, such as %s: choose in review"
IS_DOUBTFUL = "that are doubtful, such as %s: review them, or add --include-doubtful"

# For each cell that names photos, by its line and its heading: the output's row for each, or None.
RowsByCell = dict[tuple[int, str], list[Row | None]]

log = logging.getLogger(__name__)


class Texts:
    """The rows of an output that are to be exported.

    Attributes:
        chosen: Those rows, by id. Checking them against a destination may take some out.
        withdrawn: The texts that are to be removed from the destination, by their row's id. They
            are the rejected texts, and the earlier captions of a row that is rejected.
        failures: Why each text that could not be placed was not, after its image's name.
    """

    def __init__(
        self, output: Output, only_reviewed: bool, include_doubtful: bool, replace: bool
    ) -> None:
        self._output = output
        self._replace = replace
        self._captions_of = cache(output.store.captions)
        self._rows = {id_: row for id_, row in output.store.rows().items() if row.is_shown}
        self._held: dict[str, list[Row]] = defaultdict(list)  # by the reason
        self.failures: list[str] = []
        self.chosen = dict(self._rows)
        self.withdrawn: dict[str, set[str]] = {}
        rejected = output.store.rejected_texts()
        for row in self._rows.values():
            if reason := _reason_to_hold(row, only_reviewed, include_doubtful):
                self._hold(row, reason)
            past = output.store.history(row.id) if row.status == REJECTED else []
            earlier = {each.text for each in past if each.text and not each.is_as_found}
            if texts := rejected.get(row.id, set()) | earlier:
                self.withdrawn[row.id] = texts
        if not (self.chosen or self.withdrawn) and self._held.keys() <= {NOT_NEW, NOT_REVIEWED}:
            which = "reviewed caption: run rsa-caption review" if only_reviewed else "new caption"
            raise InputError(f"{output.path} has no {which}")

    def in_table(self, table: PhotoTable) -> RowsByCell:
        """Find the rows in the table as it is now. Holds back those that changed."""
        cells, blanks = self._read_table(table)
        rows = {number: self._rows[id_] for number, id_ in find_rows(blanks, self._rows).items()}
        for number, row in rows.items():
            if row.outdated_by(blanks[number]):
                self._hold(row, HAS_CHANGED)
        return {cell: [rows.get(number) for number in numbers] for cell, numbers in cells.items()}

    def missing_from(self, cells: RowsByCell) -> list[Row]:
        """The chosen rows that no cell of the table names."""
        listed = {row.id for rows in cells.values() for row in rows if row}
        return [row for row in self.chosen.values() if row.id not in listed]

    def check_photos(self) -> dict[str, Path]:
        """The file of each chosen row that has one. Holds back the rows that changed."""
        folder = self._output.folder
        source = self._output.last_run.table_source(folder)
        uses_cells = any(any(row.frame) or row.prompt for row in self.chosen.values())
        file = read_list(source.path) if source and uses_cells and source.path.exists() else None
        if source and file and not file.holds_json:
            for row in self.missing_from(self.in_table(PhotoTable(file, source))):
                self._hold(row, HAS_CHANGED)

        rows = list(self.chosen.values())
        paths = {}
        for row, now in zip(rows, with_picture_keys(rows, self._output.store, folder), strict=True):
            if row.has_other_photo(now):
                self._hold(row, HAS_CHANGED)
            elif row.place and image_exists(path_at(row.place, folder)):
                paths[row.id] = path_at(row.place, folder)
            elif row.picture_key:
                self.fail(row, "it cannot be found: if it has moved, run caption again")
        return paths

    def fail(self, row: Row, reason: str) -> None:
        """Note that a row's text has no place to go."""
        self.chosen.pop(row.id, None)
        self.failures.append(f"{row.image}: {reason}")

    def is_ours(self, found: str, rows: Iterable[Row], spelt: Callable[[str], str] = str) -> bool:
        """Whether a text at the destination is empty, or is one that these rows have had.

        `spelt` gives a text as it is written for an importer.
        """
        ours = [text for row in rows for text in self._captions_of(row.id)]
        return not found.strip() or _is_among(found, ours, spelt)

    def is_withdrawn(self, found: str, row: Row, spelt: Callable[[str], str] = str) -> bool:
        """Whether a text at the destination must go, even if the row has no other to give."""
        return _is_among(found, self.withdrawn.get(row.id, ()), spelt)

    def is_faulty(self, found: str, row: Row) -> bool:
        """Whether `check` found that the text is a placeholder, or does not fit the row's photo."""
        checked = [past for past in self._output.store.history(row.id) if past.is_as_found]
        faulty = [past for past in checked if {PLACEHOLDER, DOES_NOT_FIT} & set(past.review)]
        return any(is_same_text(found, past.caption) for past in faulty)

    def may_replace(self, found: str, rows: Sequence[Row], place: str) -> bool:
        """Any other text is replaced on request, or if it is a placeholder. The store keeps it."""
        if self.is_ours(found, rows):
            return True
        is_free = self._replace or any(is_placeholder(found, row.image) for row in rows)
        if is_free:
            self._output.store.keep_replaced(place, found)
        return is_free

    def note_counts(self) -> None:
        """Say what is taken and what is held back. It is an error if nothing is left."""
        reviewed = sum(row.is_reviewed for row in self.chosen.values())
        log.info("taking %d of %d rows, %d reviewed", len(self.chosen), len(self._rows), reviewed)
        for reason, rows in self._held.items():
            log.warning("note: held back %d row(s) %s", len(rows), reason % rows[0].image)
        if not (self.chosen or self.withdrawn or self.failures):
            raise InputError(f"every caption of {self._output.path} is held back")

    def _hold(self, row: Row, reason: str) -> None:
        if self.chosen.pop(row.id, None):
            self._held[reason].append(row)

    def _read_table(self, table: PhotoTable) -> tuple[dict[tuple[int, str], list[int]], list[Row]]:
        """For each cell, the positions of its photos' blank rows; and those blank rows.

        A row that --where left out counts too, since an earlier run may have captioned it.
        """
        folder = self._output.folder
        known = {name for row in self._rows.values() for name in (row.place, row.image)}
        templates = None
        positions: dict[object, int] = {}  # table rows with the same cells share a row of ours
        blanks: list[Row] = []
        cells = defaultdict(list)
        for each in sorted(table.listings(), key=lambda each: not each.is_kept):
            templates = templates or self._output.last_run.templates(each.cells)
            member = Member(each.name, each.path, columns=each.others, cells=each.cells)
            place = place_of(member.identity, folder)
            listing = (place, each.group, each.others)
            if listing not in positions and (each.is_kept or known & {place, each.name}):
                positions[listing] = len(blanks)
                blanks.append(blank_row(member, each.group, place, templates))
            cells[each.line, each.column].append(positions.get(listing, -1))
        return cells, with_picture_keys(blanks, self._output.store, folder)


def _is_among(found: str, texts: Collection[str], spelt: Callable[[str], str]) -> bool:
    return any(is_same_text(found, text) for text in (*texts, *map(spelt, texts)))


def _reason_to_hold(row: Row, only_reviewed: bool, include_doubtful: bool) -> str | None:
    is_renewed = not row.is_final and row.earlier is not None  # a run wrote it after the change
    if row.status == REJECTED:
        return WAS_REJECTED
    if not (row.caption or row.is_decorative) or (row.is_as_found and not row.is_final):
        return NOT_NEW
    if only_reviewed and (row.status == MACHINE or BULK_EDIT in row.review):
        return NOT_REVIEWED
    if CONFLICT in row.review:
        return IN_CONFLICT
    if (PHOTO_REPLACED in row.review or ROW_CHANGED in row.review) and not is_renewed:
        return HAS_CHANGED
    if set(row.review) - {BULK_EDIT} and not (row.is_reviewed or include_doubtful):
        return IS_DOUBTFUL
    return None
