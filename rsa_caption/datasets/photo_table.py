"""A table that lists photos: one with the columns group and image, or any export of a shop."""

import csv
import logging
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from rsa_caption.datasets.addresses import address_paths
from rsa_caption.datasets.dialects import PLAIN, dialect_of
from rsa_caption.errors import InputError
from rsa_caption.images.paths import SUFFIXES
from rsa_caption.images.regions import image_exists
from rsa_caption.io.lists import ListFile
from rsa_caption.io.names import check_file_name, local_path
from rsa_caption.io.records import as_typed
from rsa_caption.io.tables import (
    IMAGE_HEADINGS,
    Columns,
    Header,
    caseless,
    heading_of,
    possible_headers,
)

GROUP_HEADINGS = ("group", "groups", "group id", "group name")
ONLY_GROUP = "1"
NO_GROUP = "(no group)"
NO_PHOTO = ("", "no_selection")  # the second is Magento's
LIST_SEPARATORS = ",;|"
AROUND_A_PHOTO = f"{LIST_SEPARATORS}\r\n\t "
_SUFFIX = "|".join(re.escape(suffix) for suffix in sorted(SUFFIXES))
_REGION = r"#xywh=(?:\w{1,7}:)?[\d.]{1,20}(?:, ?[\d.]{1,20}){3}"
END_OF_PHOTO = re.compile(
    rf"(?:{_SUFFIX})(?:{_REGION})?(?= ?[,;|\r\n])|[,;|\s](?=https?://)", re.IGNORECASE
)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TableSource:
    """A table, and how to read it. Columns are named by their headings.

    Attributes:
        path: The file.
        image_columns: By default the one with a usual heading, such as image, or else a shop's.
        group_column: By default the one headed group. With `image_columns` there need be none.
        image_root: Where the photos' paths start, even with a slash. By default, the file's folder.
        where: Conditions on the rows to keep, as COLUMN=PATTERN or COLUMN!=PATTERN.
        text_columns: For each image column in turn, the one that holds its photos' text.
        cache_dir: Where photos that are given by address are kept. Without it, all are paths.
    """

    path: Path
    image_columns: tuple[str, ...] = ()
    group_column: str | None = None
    image_root: Path | None = None
    where: tuple[str, ...] = ()
    text_columns: tuple[str, ...] = ()
    cache_dir: Path | None = None


class Photo(NamedTuple):
    """A photo, as one cell names it."""

    name: str
    path: Path
    column: str  # the heading, as the table spells it
    text: str | None  # what the table says of it already, if it has a column for that


class PhotoRow(NamedTuple):
    """A row of the table."""

    line: int  # where it starts
    group: str
    photos: list[Photo]  # column by column, in each cell's order
    cells: Columns  # all that have a heading
    others: Columns  # those that name neither the group nor photos
    is_kept: bool  # by `where`


class PhotoColumn(NamedTuple):
    """A column that names photos."""

    number: int
    heading: str
    text_heading: str | None  # of the column for its photos' texts, which the table may lack
    separator: str | None  # between the texts of a cell, if a cell may have several


class _Condition(NamedTuple):
    column: str
    pattern: str
    is_negated: bool


def split_photos(cell: str) -> list[str]:
    """Split a cell into photos, at each separator after a suffix or before an address."""
    ends = [match.end() for match in END_OF_PHOTO.finditer(cell)]
    parts = (cell[start:end] for start, end in zip([0, *ends], [*ends, len(cell)], strict=True))
    names = (part.strip(AROUND_A_PHOTO) for part in parts)
    return [name for name in names if name not in NO_PHOTO]


def photo_paths(names: Iterable[str], source: TableSource) -> dict[str, Path]:
    """The file that each of a table's names means, whether or not it exists."""
    unique = set(names)
    paths = address_paths(unique, source.image_root, source.cache_dir) if source.cache_dir else {}
    return paths | {name: _local_path(name, source) for name in unique - paths.keys()}


def column_number(header: Sequence[str], *names: str) -> int | None:
    """The index of the first of `names` that the header has. An exact spelling is preferred."""
    headings = [heading_of(cell) for cell in header]
    for name in filter(None, names):
        if name in header:
            return header.index(name)
        if heading_of(name) in headings:
            return headings.index(heading_of(name))
    return None


class PhotoTable:
    """A table, read as its source says. A shop's dialect supplies the columns that are not named.

    Attributes:
        file: What was read.
        header: The row of headings.
        reading: The sheet's name, or the separator between cells.
        body: Each row's cells by its line. A product's later rows are filled in from its own.
        columns: Those that name photos.
    """

    def __init__(self, file: ListFile, source: TableSource) -> None:
        self.file = file
        self.source = source
        self.header = _find_header(file, source)
        self.reading = self.header.reading
        header = self.header.cells
        self.dialect = dialect_of(header)
        numbers = self._photo_numbers()
        self._group = self._group_number()
        conditions = map(_condition, source.where)
        self._conditions = [(self._named("--where", each.column), each) for each in conditions]
        texts = [header[self._named("--text-column", name)] for name in source.text_columns]
        if len(texts) > len(numbers):
            raise InputError("give at most one --text-column for each --image-column")

        self.body = dict(self.header.body)
        self._inherit()
        self._names: dict[str, list[str]] = {}  # the photos of each cell
        for line, cells in self.body.items():
            for cell in (cells[number] for number in numbers):
                if cell not in self._names:
                    self._names[cell] = self._names_in(cell, f"{file.path}, line {line}")

        text_headings = {column_number(header, a): b for a, b in self.dialect.photo_columns.items()}
        text_headings |= zip(numbers, texts, strict=False)
        self.columns = [
            PhotoColumn(n, header[n], text_headings.get(n), self._separator(n, numbers))
            for n in dict.fromkeys(numbers)
        ]

    def rows(self) -> Iterator[PhotoRow]:
        """Every row under the header, whether or not `where` keeps it."""
        header = self.header.cells
        paths = photo_paths(chain.from_iterable(self._names.values()), self.source)
        headed = [n for n, heading in enumerate(header) if heading]
        taken = {self._group, *(column.number for column in self.columns)}
        text_numbers = [column_number(header, each.text_heading or "") for each in self.columns]
        groups = _GroupNames()
        for line, cells in self.body.items():
            where = f"{self.source.path}, line {line}"
            is_kept = self._keeps(cells)
            if is_kept:
                self._check_filled(cells, where)
            photos = []
            for column, text_number in zip(self.columns, text_numbers, strict=True):
                names = self._names[cells[column.number]]
                texts: Sequence[str | None] = [None] * len(names)
                if text_number is not None:
                    texts = self.split_texts(cells[text_number], column, len(names))
                    if len(texts) != len(names):
                        texts = [cells[text_number]] * len(names)
                for name, text in zip(names, texts, strict=True):
                    photos.append(Photo(name, paths[name], column.heading, text))
            group = ONLY_GROUP if self._group is None else cells[self._group] or NO_GROUP
            if is_kept and photos:
                group = groups.first_spelling(group, where)
            pairs = {n: (header[n], cells[n]) for n in headed}
            others = tuple(pair for n, pair in pairs.items() if n not in taken)
            yield PhotoRow(line, group, photos, tuple(pairs.values()), others, is_kept)

    def split_texts(self, cell: str, column: PhotoColumn, photos: int) -> list[str]:
        """The texts of a cell for so many photos. If their number differs, none has a place."""
        cell = as_typed(cell)
        texts = [cell]
        if column.separator and (self.dialect.splits_texts or not cell):
            texts = cell.split(column.separator)
            texts += [""] * (photos - len(texts))
        elif column.separator:
            with suppress(csv.Error):
                texts = next(csv.reader([cell], delimiter=column.separator, strict=True))
        return [cell] if photos == 1 and len(texts) > 1 else texts

    def _photo_numbers(self) -> list[int]:
        if self.source.image_columns:
            return [self._named("--image-column", name) for name in self.source.image_columns]
        header = self.header.cells
        if (usual := _usual_number(header, IMAGE_HEADINGS)) is not None:
            return [usual]
        return _numbers(header, self.dialect.photo_columns)

    def _group_number(self) -> int | None:
        if self.source.group_column:
            return self._named("--group-column", self.source.group_column)
        usual = _usual_number(self.header.cells, GROUP_HEADINGS)
        if usual is None and not self.source.image_columns:
            return column_number(self.header.cells, self.dialect.group)
        return usual

    def _named(self, flag: str, name: str) -> int:
        return _named_number(self.header.cells, flag, name, self.source)

    def _inherit(self) -> None:
        """Fill a row's empty cells from the row of its product, which may come later."""
        header = self.header.cells
        parent = column_number(header, self.dialect.parent)
        if parent is None:
            return
        products: dict[str, list[str]] = {}
        for heading, prefix in self.dialect.keys.items():
            if (key := column_number(header, heading)) is not None:
                for cells in self.body.values():
                    products.setdefault(prefix + _as_key(cells[key]), cells)
        inherited = _numbers(header, self.dialect.inherited)
        inherited += [] if self._group is None else [self._group]
        for cells in self.body.values():
            if cells[parent] and (product := products.get(_as_key(cells[parent]))):
                for number in inherited:
                    cells[number] = cells[number] or product[number]

    def _names_in(self, cell: str, where: str) -> list[str]:
        """The photos in a cell. The cell is not split if a file has the whole of it as its name."""
        names = split_photos(cell)
        for name in names:
            check_file_name(name, where)
        is_split = names not in ([cell], [])
        return [cell] if is_split and os.path.lexists(_local_path(cell, self.source)) else names

    def _separator(self, number: int, photo_numbers: Sequence[int]) -> str | None:
        """The one that the column's lists of photos use most. A comma, if they have none."""
        splits_all = self.dialect.splits_texts
        numbers = photo_numbers if splits_all else [number]
        cells = (cells[n] for cells in self.body.values() for n in numbers)
        lists = [cell for cell in cells if len(self._names[cell]) > 1]
        if not (lists or splits_all):
            return None
        return max(LIST_SEPARATORS, key=lambda separator: sum(separator in cell for cell in lists))

    def _keeps(self, cells: list[str]) -> bool:
        """Whether a row passes --where: it matches a pattern of each column, and no negated one."""
        matched: dict[int, bool] = {}
        for number, condition in self._conditions:
            matches = fnmatchcase(caseless(cells[number]), condition.pattern)
            if not condition.is_negated:
                matched[number] = matched.get(number, False) or matches
            elif matches:
                return False
        return all(matched.values())

    def _check_filled(self, cells: list[str], where: str) -> None:
        """Refuse an empty group or image cell, unless the table was made for something else."""
        if self.source.image_columns or self.source.group_column or self.dialect is not PLAIN:
            return
        for name, number in [("group", self._group), ("image", self.columns[0].number)]:
            if number is not None and not cells[number]:
                raise InputError(f"{where}: the {name} cell is empty")


class _GroupNames:
    """Merges spellings of a group's name, such as "Buses" and "buses", and logs a note."""

    def __init__(self) -> None:
        self._first: dict[str, str] = {}
        self._noted: set[str] = set()

    def first_spelling(self, spelling: str, where: str) -> str:
        words = caseless(spelling).rstrip(".").split()
        group = self._first.setdefault(" ".join(words), spelling)
        if spelling != group and spelling not in self._noted:
            self._noted.add(spelling)
            log.warning("note: %s: %r is taken as the group %r", where, spelling, group)
        return group


def _usual_number(header: Sequence[str], headings: Sequence[str]) -> int | None:
    return column_number([heading_of(cell) for cell in header], *headings)


def _as_key(cell: str) -> str:
    """A column of ids with gaps may have been saved as decimals, as 9.0."""
    return cell.removesuffix(".0")


def _numbers(header: Sequence[str], names: Iterable[str]) -> list[int]:
    """The indices of those of the names that the header has."""
    numbers = (column_number(header, name) for name in names)
    return [number for number in numbers if number is not None]


def _named_number(header: Sequence[str], flag: str, name: str, source: TableSource) -> int:
    number = column_number(header, name)
    if number is None:
        listed = ", ".join(heading for heading in header if heading)
        raise InputError(f"{flag}: {source.path} has no column {name!r}; it has {listed:.500}")
    return number


def _local_path(name: str, source: TableSource) -> Path:
    if source.image_root is None:
        return local_path(name, source.path.parent)
    under_root = local_path(name.lstrip("/\\"), source.image_root)
    is_full_path = Path(name).is_absolute() and os.path.lexists(name)
    return Path(name) if is_full_path and not image_exists(under_root) else under_root


def _find_header(file: ListFile, source: TableSource) -> Header:
    """Find the first row that has all the wanted columns, or say which column is missing."""
    named = [("--image-column", name) for name in source.image_columns]
    named += [("--group-column", source.group_column)] if source.group_column else []
    named += [("--where", _condition(each).column) for each in source.where]
    usual: list[Sequence[str]] = [] if source.image_columns else [IMAGE_HEADINGS]
    if usual and not source.group_column:
        usual.insert(0, GROUP_HEADINGS)

    widest: list[str] = []
    for row in possible_headers(file):
        wanted: list[Sequence[str]] = [[name] for _, name in named]
        wanted += usual if dialect_of(row.cells) is PLAIN else []
        if all(column_number(row.cells, *names) is not None for names in wanted):
            return row
        widest = max(widest, row.cells, key=len)
    for flag, name in named if widest else []:
        _named_number(widest, flag, name, source)
    names = " and ".join(repr(each[0]) for each in usual or [source.image_columns])
    hint = ": name your own with --image-column and --group-column" if widest else ""
    raise InputError(f"{file.path} has no header row with the columns {names}{hint}")


def _condition(text: str) -> _Condition:
    column, equals, pattern = text.partition("=")
    if not equals or not column.strip("! "):
        raise InputError(f"--where takes COLUMN=PATTERN, such as 'sku=*-M-*', not {text!r}")
    literal_brackets = caseless(pattern.strip()).replace("[", "[[]")
    return _Condition(column.removesuffix("!").strip(), literal_brackets, column.endswith("!"))
