"""Captions into a copy of the user's table: a text column for each photo column."""

import csv
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from rsa_caption.collection.export.text_cells import quoted
from rsa_caption.collection.export.texts import TablePhoto, Texts
from rsa_caption.collection.export.user_table import UserTable
from rsa_caption.collection.rows import Row
from rsa_caption.datasets.photo_table import TableSource, column_number
from rsa_caption.errors import InputError
from rsa_caption.io.records import as_typed

LIST_SEPARATORS = ",;|"
DEFAULT_ENDING = "_alt"
KEPT = "your table's text stays, without --replace"
REPLACED = "your table's text is replaced, and kept in the store"
NOT_SPLIT = "the old text stays, since it cannot be split by photo"
IN_QUOTES = "a text is in quotes, so split the cell as a line of CSV"


@dataclass
class TextColumn:
    """What one column of the copy gets.

    Attributes:
        heading: Its own.
        number: Its place in the copy, from 0.
        cells: Its texts, by the line of their row.
        notes: How many cells each note applies to.
    """

    heading: str
    number: int
    cells: dict[int, str] = field(default_factory=dict)
    notes: Counter[str] = field(default_factory=Counter)


class TableCopy(NamedTuple):
    """The new file, and what went into it."""

    content: bytes
    columns: list[TextColumn]


def copy_with_texts(
    source: TableSource, photos: Sequence[TablePhoto], texts: Texts, headings: Sequence[str]
) -> TableCopy:
    """`headings` name the text column of each photo column in turn. A new one goes last."""
    photo_headings = list(source.image_columns or dict.fromkeys(p.column for p in photos))
    table = UserTable(source.path, [*photo_headings, *filter(None, [source.group_column])])
    header = list(table.header.cells)
    photo_numbers = [column_number(header, heading) for heading in photo_headings]
    changes: dict[int, dict[int, str]] = defaultdict(dict)
    columns: list[TextColumn] = []

    for photo_number, heading in zip(
        photo_numbers, _text_headings(source, photo_headings, headings), strict=True
    ):
        assert photo_number is not None  # the table was found by it
        number = column_number(header, heading)
        if number is None:
            number = len(header)
            header.append(heading)
            changes[table.header.line][number] = heading
            for row in [] if table.is_workbook else table.body:  # every line gets as many cells
                changes[row.line][number] = ""
        if number in photo_numbers or any(number == column.number for column in columns):
            raise InputError(f"--column {heading!r} already holds photos, or other photos' texts")

        rows: dict[int, list[Row | None]] = defaultdict(list)
        for each in photos:
            if each.column == header[photo_number]:
                rows[each.line].append(each.row)
        column = TextColumn(header[number], number)
        _fill(column, table, rows, texts, photo_number)
        columns.append(column)
        for line, cell in column.cells.items():
            changes[line][number] = cell
    return TableCopy(table.changed(changes), columns)


def _text_headings(
    source: TableSource, photo_headings: Sequence[str], given: Sequence[str]
) -> list[str]:
    if not given:
        usual = [heading + DEFAULT_ENDING for heading in photo_headings]
        return [*source.text_columns, *usual[len(source.text_columns) :]]
    headings = [heading.strip() for heading in given]
    if len(headings) != len(photo_headings) or not all(headings):
        listed = ", ".join(photo_headings)
        raise InputError(f"give one --column NAME for each photo column, in order: {listed}")
    return headings


def _fill(
    column: TextColumn,
    table: UserTable,
    rows_by_line: dict[int, list[Row | None]],
    texts: Texts,
    photo_number: int,
) -> None:
    """`rows_by_line` has the output's row, or None, for each photo of a line's cell."""
    lines = [line for line in table.body if line.line in rows_by_line]
    lists = [line.cells[photo_number] for line in lines if len(rows_by_line[line.line]) > 1]
    separator = _separator_in(lists) if lists else None
    for line in lines:
        rows = rows_by_line[line.line]
        new = [row.text if row and row.id in texts.chosen else "" for row in rows]
        if not any(new):
            continue
        old = line.cells[column.number] if column.number < len(line.cells) else ""
        ours = [row for row in rows if row]
        place = f"{table.path}, line {line.line}, {column.heading}"
        olds = _split(old, separator)
        is_ours = texts.is_ours(old, ours) or all(texts.is_ours(each, ours) for each in olds)
        if len(olds) == len(new):
            parts = [
                text if text and texts.may_replace(earlier, ours, place) else earlier
                for text, earlier in zip(new, olds, strict=True)
            ]
        elif is_ours or (all(new) and texts.may_replace(old, ours, place)):
            parts = new
        else:
            column.notes[KEPT if all(new) else NOT_SPLIT] += 1
            continue

        if any(text and text != part for text, part in zip(new, parts, strict=True)):
            column.notes[KEPT] += 1
        elif any(each not in parts and not texts.is_ours(each, ours) for each in olds):
            column.notes[REPLACED] += not is_ours
        if any(text and text == part for text, part in zip(new, parts, strict=True)):
            cells = [quoted(part, separator) for part in parts] if separator else parts
            column.cells[line.line] = (separator or "").join(cells)
            column.notes[IN_QUOTES] += cells != parts
    column.notes = +column.notes  # without those that apply to no cell


def _separator_in(lists: Sequence[str]) -> str:
    """The one that the photo column itself uses most. A comma, if it has a photo a line."""
    return max(LIST_SEPARATORS, key=lambda separator: sum(separator in cell for cell in lists))


def _split(cell: str, separator: str | None) -> list[str]:
    """The texts of a cell, read as a line of CSV."""
    if separator is None:
        return [cell]
    try:
        return next(csv.reader([as_typed(cell)], delimiter=separator))
    except csv.Error:
        return [cell]
