"""Captions into a copy of the user's table: a text column for each photo column."""

import csv
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from rsa_caption.collection.export.text_cells import quoted
from rsa_caption.collection.export.user_table import UserTable
from rsa_caption.collection.store import TablePhoto
from rsa_caption.datasets.photo_table import TableSource, column_number
from rsa_caption.errors import InputError
from rsa_caption.io.records import Record

LIST_SEPARATORS = ",;|"
DEFAULT_ENDING = "_alt"

TextOf = Callable[[Record | None], str]  # a record's text, if it is to be exported


@dataclass
class TextColumn:
    """What one column of the copy gets.

    Attributes:
        heading: Its own.
        number: Its place in the copy, from 0.
        cells: Its texts, by the line of their row.
        replaced: How many of those take the place of another text.
        left: Cells of several photos that stay, since only some of their photos have a text and
            what the cell holds cannot be split among the others.
        with_quotes: Cells of several photos in which a text is in quotes.
    """

    heading: str
    number: int
    cells: dict[int, str] = field(default_factory=dict)
    replaced: int = 0
    left: int = 0
    with_quotes: int = 0


class TableCopy(NamedTuple):
    """The new file, and what went into it."""

    content: bytes
    columns: list[TextColumn]


def copy_with_texts(
    source: TableSource, photos: Sequence[TablePhoto], text_of: TextOf, headings: Sequence[str]
) -> TableCopy:
    """`headings` name the text column of each photo column in turn. A new one goes last."""
    photo_headings = list(source.image_columns or dict.fromkeys(p.photo.column for p in photos))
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

        texts: dict[int, list[str]] = defaultdict(list)
        for each in photos:
            if each.photo.column == header[photo_number]:
                texts[each.line].append(text_of(each.record))
        column = TextColumn(header[number], number)
        _fill(column, table, texts, photo_number)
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
    column: TextColumn, table: UserTable, texts: dict[int, list[str]], photo_number: int
) -> None:
    """`texts` has one for each photo of a line's cell, which is empty if there is none to give."""
    rows = [row for row in table.body if row.line in texts]
    lists = [row.cells[photo_number] for row in rows if len(texts[row.line]) > 1]
    separator = _separator_in(lists) if lists else None
    for row in rows:
        new = texts[row.line]
        old = row.cells[column.number] if column.number < len(row.cells) else ""
        if not any(new):
            continue
        if separator is None:
            cell = new[0]
        elif merged := _merged(new, old, separator):
            parts = [quoted(text, separator) for text in merged]
            cell = separator.join(parts)
            if parts != merged:
                column.with_quotes += 1
        else:
            column.left += 1
            continue
        column.cells[row.line] = cell
        if old not in ("", cell):
            column.replaced += 1


def _separator_in(lists: Sequence[str]) -> str:
    """The one that the photo column itself uses most. A comma, if it has a photo a line."""
    return max(LIST_SEPARATORS, key=lambda separator: sum(separator in cell for cell in lists))


def _merged(new: list[str], old: str, separator: str) -> list[str] | None:
    """A photo with no new text keeps its old one. None if that cannot be told from the others'."""
    if all(new) or not old:
        return new
    try:
        olds = next(csv.reader([old], delimiter=separator))
    except csv.Error:
        return None
    if len(olds) != len(new):
        return None
    return [text or earlier for text, earlier in zip(new, olds, strict=True)]
