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


class Listing(NamedTuple):
    """A photo, as one cell of the table names it."""

    name: str
    path: Path
    text: str | None  # what the table says of it already, if it has a column for that
    column: str  # the heading, as the table spells it
    line: int  # where its row starts
    group: str
    cells: Columns  # all of its row that have a heading
    others: Columns  # those that name neither the group nor photos
    is_kept: bool  # by `where`


class PhotoColumn(NamedTuple):
    """A column that names photos."""

    number: int
    heading: str
    text_heading: str | None  # of the column for its photos' texts, which the table may lack
    separator: str | None  # between the texts of a cell, if a cell may have several


class _Condition(NamedTuple):
    number: int  # of its column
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
        numbers = self._find_header()
        self.reading = self.header.reading
        header = self.header.cells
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

    def listings(self) -> Iterator[Listing]:
        """Every photo of every row, whether or not `where` keeps it."""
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
            group = ONLY_GROUP if self._group is None else cells[self._group] or NO_GROUP
            row = tuple((header[n], cells[n]) for n in headed)
            others = tuple(pair for n, pair in zip(headed, row, strict=True) if n not in taken)
            for column, text_number in zip(self.columns, text_numbers, strict=True):
                names = self._names[cells[column.number]]
                cell = None if text_number is None else cells[text_number]
                texts = [] if cell is None else self.split_texts(cell, column, len(names))
                for n, name in enumerate(names):
                    text = texts[n] if len(texts) == len(names) else cell
                    group = groups.first_spelling(group, where) if is_kept else group
                    yield Listing(
                        name, paths[name], text, column.heading, line, group, row, others, is_kept
                    )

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

    def _find_header(self) -> list[int]:
        """Take the first row that has all the wanted columns, and give those of the photos.

        If there is no such row, the error says what the widest one lacks.
        """
        refusals = [(0, self._no_header())]
        for header in possible_headers(self.file):
            self.header = header
            try:
                return self._find_columns()
            except InputError as error:
                refusals.append((len(header.cells), error))
        raise max(refusals, key=lambda refusal: refusal[0])[1]

    def _find_columns(self) -> list[int]:
        header, source = self.header.cells, self.source
        headings = [heading_of(cell) for cell in header]
        self.dialect = dialect_of(header)
        photos = [self._named("--image-column", name) for name in source.image_columns]
        self._group = column_number(headings, *GROUP_HEADINGS)
        if source.group_column:
            self._group = self._named("--group-column", source.group_column)
        self._conditions = [self._condition(text) for text in source.where]
        if photos:
            return photos
        if self._group is None:
            self._group = column_number(header, self.dialect.group)
        usual = column_number(headings, *IMAGE_HEADINGS)
        if self.dialect is PLAIN and None in (usual, self._group):
            raise self._no_header(": name your own with --image-column and --group-column")
        return _numbers(header, self.dialect.photo_columns) if usual is None else [usual]

    def _no_header(self, hint: str = "") -> InputError:
        usual = ["image"] if self.source.group_column else ["group", "image"]
        names = " and ".join(map(repr, self.source.image_columns[:1] or usual))
        return InputError(f"{self.file.path} has no header row with the columns {names}{hint}")

    def _named(self, flag: str, name: str) -> int:
        number = column_number(self.header.cells, name)
        if number is None:
            has = ", ".join(filter(None, self.header.cells))
            raise InputError(f"{flag}: {self.file.path} has no column {name!r}; it has {has:.500}")
        return number

    def _condition(self, text: str) -> _Condition:
        column, equals, pattern = text.partition("=")
        if not equals or not column.strip("! "):
            raise InputError(f"--where takes COLUMN=PATTERN, such as 'sku=*-M-*', not {text!r}")
        number = self._named("--where", column.removesuffix("!").strip())
        literal_brackets = caseless(pattern.strip()).replace("[", "[[]")
        return _Condition(number, literal_brackets, column.endswith("!"))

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
        for number, pattern, is_negated in self._conditions:
            matches = fnmatchcase(caseless(cells[number]), pattern)
            if not is_negated:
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


def _as_key(cell: str) -> str:
    """A key may be typed in any case, and a column of ids with gaps saved as decimals, as 9.0."""
    return caseless(cell).removesuffix(".0")


def _numbers(header: Sequence[str], names: Iterable[str]) -> list[int]:
    """The indices of those of the names that the header has."""
    numbers = (column_number(header, name) for name in names)
    return [number for number in numbers if number is not None]


def _local_path(name: str, source: TableSource) -> Path:
    if source.image_root is None:
        return local_path(name, source.path.parent)
    under_root = local_path(name.lstrip("/\\"), source.image_root)
    is_full_path = Path(name).is_absolute() and os.path.lexists(name)
    return Path(name) if is_full_path and not image_exists(under_root) else under_root
