"""Captions into a copy of the user's table: a text column for each photo column."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

from rsa_caption.collection.export.text_cells import encoded_like, quoted, with_cells
from rsa_caption.collection.export.texts import RowsByCell, Texts
from rsa_caption.collection.fields import REJECTED
from rsa_caption.collection.rows import Row
from rsa_caption.datasets.photo_table import PhotoColumn, PhotoTable, column_number
from rsa_caption.errors import InputError
from rsa_caption.io.records import FORMULA_STARTS

DEFAULT_ENDING = "_alt"
KEPT = "your table's text stays, without --replace"
REPLACED = "your table's text is replaced, and kept in the store"
REMOVED = "a rejected or faulty text is removed, and kept in the store"
NOT_REPLACED = "your table's text stays, since it is not the one that you rejected"
NOT_SPLIT = "the old text stays, since it cannot be split by photo"
IN_QUOTES = "a text is in quotes, so split the cell as a line of CSV"
GUARDED = "an apostrophe keeps the text from running as a formula, and an importer may keep it"
RESPELT = "a text's {0.separator!r} is replaced, since {1.name} would split the text there"
CUT = "a text is cut to the {0.longest} characters that {0.name} takes"
NOT_IMPORTED = "the text will not reach {0.name}, whose importer carries no alt text"


@dataclass
class TextColumn:
    """What one column of the copy gets.

    Attributes:
        heading: Its own.
        number: Its place in the copy, from 0.
        photos: The column whose photos it describes.
        cells: Its texts, by the line of their row.
        notes: For each note, the name of a photo of every cell that it applies to.
    """

    heading: str
    number: int
    photos: PhotoColumn
    cells: dict[int, str] = field(default_factory=dict)
    notes: dict[str, list[str]] = field(default_factory=dict)


def fill_columns(
    table: PhotoTable, rows: RowsByCell, texts: Texts, headings: Sequence[str]
) -> list[TextColumn]:
    """`headings` name the text column of each photo column in turn. A new one goes last."""
    columns = _text_columns(table, headings)
    for line in table.body:
        cells = [
            _Cell(table, line, column, rows.get((line, column.photos.heading), []), texts)
            for column in columns
        ]
        # A shop keeps one text for a photo, however many columns of the row name it.
        staying = {id_: text for cell in cells for id_, text in cell.staying.items()}
        for cell in cells:
            cell.write(staying)
    return columns


def copy_with(columns: Sequence[TextColumn], table: PhotoTable) -> bytes:
    """The content of the table's file, changed in these columns' cells alone."""
    sheets = table.file.sheets
    changes: dict[int, dict[int, str]] = defaultdict(dict)
    for column in columns:
        if column.number >= len(table.header.cells):
            changes[table.header.line][column.number] = column.heading
            for line in [] if sheets else table.body:  # every line gets as many cells
                changes[line][column.number] = ""
        for line, text in column.cells.items():
            changes[line][column.number] = text
    if not sheets:
        return encoded_like(table.file, with_cells(table.file.text, table.reading, changes))
    from rsa_caption.collection.export import workbook_cells  # openpyxl is slow to import

    return workbook_cells.with_cells(table.file, table.reading, changes)


def _text_columns(table: PhotoTable, given: Sequence[str]) -> list[TextColumn]:
    usual = [each.text_heading or each.heading + DEFAULT_ENDING for each in table.columns]
    headings = [heading.strip() for heading in given] or usual
    if len(headings) != len(usual) or not all(headings):
        listed = ", ".join(each.heading for each in table.columns)
        raise InputError(f"give one --column NAME for each photo column, in order: {listed}")

    header = list(table.header.cells)
    taken = {each.number for each in table.columns}
    columns = []
    for photos, heading in zip(table.columns, headings, strict=True):
        number = column_number(header, heading)
        if number is None:
            number = len(header)
            header.append(heading)
        if number in taken:
            raise InputError(f"--column {heading!r} already holds photos, or other photos' texts")
        taken.add(number)
        columns.append(TextColumn(header[number], number, photos))
    return columns


class _Cell:
    """A text cell of the copy. `rows` has the output's row, or None, for each of its photos.

    Attributes:
        staying: The table's texts that are not to be replaced, by the id of their photo's row.
    """

    def __init__(
        self, table: PhotoTable, line: int, column: TextColumn, rows: list[Row | None], texts: Texts
    ) -> None:
        self._table = table
        self._line = line
        self._column = column
        self._rows = rows
        self._texts = texts
        self._chosen = {n: row for n, row in enumerate(rows) if row and row.id in texts.chosen}
        self._parts = [""] * len(rows)  # the text of each photo
        self._emptied: list[Row] = []
        self._replaces_theirs = False
        self._spelt = partial(table.dialect.spelt, separator=column.photos.separator)
        self.staying: dict[str, str] = {}
        cells = table.body[line]
        may_change = self._chosen or any(row and row.id in texts.withdrawn for row in rows)
        if may_change and column.number < len(cells) and cells[column.number]:
            self._read(cells[column.number])

    def write(self, staying: dict[str, str]) -> None:
        """Put the chosen texts in the column, except for the photos whose text is `staying`."""
        column = self._column
        dialect = self._table.dialect
        separator = column.photos.separator
        written = [row for row in self._chosen.values() if row.id not in staying]
        changed = written + self._emptied
        self._note(KEPT, [row for row in self._chosen.values() if row.id in staying])
        if not changed:
            return

        parts = list(self._parts)
        for n, row in self._chosen.items():
            parts[n] = (parts[n] or staying[row.id]) if row.id in staying else row.text
        parts = [self._spelt(part) for part in parts]
        listed = parts
        if separator and not dialect.splits_texts:
            listed = [quoted(part, separator) for part in parts]
        cell = (separator or "").join(listed)
        is_formula = cell.startswith(FORMULA_STARTS) and not self._table.file.sheets
        column.cells[self._line] = f"'{cell}" if is_formula else cell

        self._note(REMOVED, self._emptied)
        if self._replaces_theirs:
            self._note(REPLACED, written)
        if listed != parts:
            self._note(IN_QUOTES, changed)
        if is_formula:
            self._note(GUARDED, changed)
        if dialect.splits_texts:
            respelt = [row for row in written if str(separator) in row.text]
            self._note(RESPELT.format(column.photos, dialect), respelt)
        if longest := dialect.longest:
            self._note(CUT.format(dialect), [row for row in written if len(row.text) > longest])
        if dialect.name and not any(dialect.photo_columns.values()):
            self._note(NOT_IMPORTED.format(dialect), changed)

    def _note(self, note: str, rows: Sequence[Row]) -> None:
        """Count the cell under the note, if that applies to any of its rows."""
        if rows:
            self._column.notes.setdefault(note, []).append(rows[0].image)

    def _read(self, cell: str) -> None:
        """Split the old cell by photo, and find out which of its texts must stay or go."""
        olds = self._table.split_texts(cell, self._column.photos, len(self._rows))
        if len(olds) == len(self._rows):
            self._parts = olds
            for n, (row, old) in enumerate(zip(self._rows, olds, strict=True)):
                if not (row and old):
                    continue
                is_left_faulty = row.status == REJECTED and self._texts.is_faulty(old, row)
                if n in self._chosen:
                    if not self._may_replace(old):
                        self.staying[row.id] = old
                elif is_left_faulty or self._texts.is_withdrawn(old, row, self._spelt):
                    self._parts[n] = ""
                    self._emptied.append(row)
                elif row.status == REJECTED:
                    self._note(NOT_REPLACED, [row])
        elif not (self._chosen and all(map(self._is_ours, olds))):
            has_all = len(self._chosen) == len(self._rows)
            if not (has_all and self._may_replace(cell)):
                self.staying = {row.id: "" for row in self._chosen.values()}
                self._note(KEPT if has_all else NOT_SPLIT, [row for row in self._rows if row])
                self._chosen = {}

    def _is_ours(self, old: str) -> bool:
        """Whether these photos have had the text, perhaps in the spelling for an importer."""
        return self._texts.is_ours(old, filter(None, self._rows), self._spelt)

    def _may_replace(self, old: str) -> bool:
        if self._is_ours(old):
            return True
        place = f"{self._table.file.path}, line {self._line}, {self._column.heading}"
        may_replace = self._texts.may_replace(old, [row for row in self._rows if row], place)
        self._replaces_theirs |= may_replace
        return may_replace
