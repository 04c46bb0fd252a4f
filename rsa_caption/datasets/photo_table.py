"""A table that lists photos: one with the columns group and image, or any export of a shop."""

import logging
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from rsa_caption.errors import InputError
from rsa_caption.images.paths import SUFFIXES
from rsa_caption.images.regions import image_exists
from rsa_caption.io.lists import ListFile
from rsa_caption.io.names import check_file_name, local_path
from rsa_caption.io.tables import (
    IMAGE_HEADINGS,
    Body,
    Columns,
    caseless,
    heading_of,
    possible_headers,
)

GROUP_HEADINGS = ("group", "groups", "group id", "group name")
ONLY_GROUP = "1"
NO_GROUP = "(no group)"
NO_PHOTO = ("", "no_selection")  # the second is Magento's
SEPARATORS = ",;|\r\n\t "
_SUFFIX = "|".join(re.escape(suffix) for suffix in sorted(SUFFIXES))
_REGION = r"#xywh=(?:\w{1,7}:)?[\d.]{1,20}(?:, ?[\d.]{1,20}){3}"
END_OF_PHOTO = re.compile(rf"(?:{_SUFFIX})(?:{_REGION})?(?= ?[,;|\r\n])", re.IGNORECASE)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TableSource:
    """A table, and how to read it. Columns are named by their headings.

    Attributes:
        path: The file.
        image_columns: By default the one with a usual heading, such as image.
        group_column: By default the one headed group. With `image_columns` there need be none.
        image_root: Where the photos' paths start, even with a slash. By default, the file's folder.
        where: Conditions on the rows to keep, as COLUMN=PATTERN or COLUMN!=PATTERN.
        text_columns: For each image column in turn, the one that holds its photos' text.
    """

    path: Path
    image_columns: tuple[str, ...] = ()
    group_column: str | None = None
    image_root: Path | None = None
    where: tuple[str, ...] = ()
    text_columns: tuple[str, ...] = ()


class Photo(NamedTuple):
    """A photo, as one cell names it."""

    name: str
    path: Path
    column: str  # the heading, as the table spells it
    has_text: bool


class PhotoRow(NamedTuple):
    """A row of the table."""

    line: int  # where it starts
    group: str
    photos: list[Photo]  # column by column, in each cell's order
    cells: Columns  # all that have a heading
    others: Columns  # those that name neither the group nor photos
    is_kept: bool  # by `where`


class _Condition(NamedTuple):
    column: str
    pattern: str
    is_negated: bool


def split_photos(cell: str) -> list[str]:
    """Split a cell into photos, at each comma, semicolon, bar or line break after a suffix."""
    ends = [match.end() for match in END_OF_PHOTO.finditer(cell)]
    parts = (cell[start:end] for start, end in zip([0, *ends], [*ends, len(cell)], strict=True))
    names = (part.strip(SEPARATORS) for part in parts)
    return [name for name in names if name not in NO_PHOTO]


def photo_path(name: str, source: TableSource) -> Path:
    """The file that the table means by a name, whether or not it exists."""
    if source.image_root is None:
        return local_path(name, source.path.parent)
    under_root = local_path(name.lstrip("/\\"), source.image_root)
    is_full_path = Path(name).is_absolute() and os.path.lexists(name)
    return Path(name) if is_full_path and not image_exists(under_root) else under_root


def read_photo_rows(file: ListFile, source: TableSource) -> Iterator[PhotoRow]:
    """Every row under the header, whether or not `where` keeps it."""
    header, body = _find_header(file, source)
    layout = _Layout(header, source)
    groups = _GroupNames()
    for line, cells in body:
        where = f"{file.path}, line {line}"
        is_kept = layout.keeps(cells)
        if is_kept:
            layout.check_filled(cells, where)
        photos = list(layout.photos(cells, where))
        group = ONLY_GROUP if layout.group is None else cells[layout.group] or NO_GROUP
        if is_kept and photos:
            group = groups.first_spelling(group, where)
        headed = tuple((header[n], cells[n]) for n in layout.headed)
        others = tuple((header[n], cells[n]) for n in layout.others)
        yield PhotoRow(line, group, photos, headed, others, is_kept)


def column_number(header: Sequence[str], *names: str) -> int | None:
    """The index of the first of `names` that the header has. An exact spelling is preferred."""
    headings = [heading_of(cell) for cell in header]
    for name in names:
        if name in header:
            return header.index(name)
        if heading_of(name) in headings:
            return headings.index(heading_of(name))
    return None


class _Layout:
    """Where the columns that a `TableSource` names are in the header."""

    def __init__(self, header: list[str], source: TableSource) -> None:
        self._header = header
        self._source = source
        images = [self._named("--image-column", name) for name in source.image_columns]
        self._images = images or [self._usual(IMAGE_HEADINGS)]
        texts = [self._named("--text-column", name) for name in source.text_columns]
        if len(texts) > len(self._images):
            raise InputError("give at most one --text-column for each --image-column")
        self._texts = dict(zip(self._images, texts, strict=False))
        conditions = map(_condition, source.where)
        self._conditions = [(self._named("--where", each.column), each) for each in conditions]

        self.group: int | None = None
        if source.group_column:
            self.group = self._named("--group-column", source.group_column)
        elif _usual_number(header, GROUP_HEADINGS) is not None:
            self.group = self._usual(GROUP_HEADINGS)
        self.headed = [n for n, heading in enumerate(header) if heading]
        self.others = [n for n in self.headed if n != self.group and n not in self._images]

    def keeps(self, cells: list[str]) -> bool:
        """Whether a row passes --where: it matches a pattern of each column, and no negated one."""
        matched: dict[int, bool] = {}
        for number, condition in self._conditions:
            matches = fnmatchcase(caseless(cells[number]), condition.pattern)
            if not condition.is_negated:
                matched[number] = matched.get(number, False) or matches
            elif matches:
                return False
        return all(matched.values())

    def check_filled(self, cells: list[str], where: str) -> None:
        """Refuse an empty group or image cell, unless the user named a shop export's columns."""
        if self._source.image_columns or self._source.group_column:
            return
        for name, number in [("group", self.group), ("image", self._images[0])]:
            if number is not None and not cells[number]:
                raise InputError(f"{where}: the {name} cell is empty")

    def photos(self, cells: list[str], where: str) -> Iterator[Photo]:
        for number in dict.fromkeys(self._images):
            has_text = number in self._texts and bool(cells[self._texts[number]])
            for name in self._names_in(cells[number]):
                check_file_name(name, where)
                yield Photo(name, photo_path(name, self._source), self._header[number], has_text)

    def _names_in(self, cell: str) -> list[str]:
        """The photos in a cell. The cell is not split if a file has the whole of it as its name."""
        names = split_photos(cell)
        if names in ([cell], []):
            return names
        return [cell] if os.path.lexists(photo_path(cell, self._source)) else names

    def _named(self, flag: str, name: str) -> int:
        number = column_number(self._header, name)
        if number is None or not name:
            listed = ", ".join(heading for heading in self._header if heading)
            raise InputError(
                f"{flag}: {self._source.path} has no column {name!r}; it has {listed:.500}"
            )
        return number

    def _usual(self, headings: Sequence[str]) -> int:
        number = _usual_number(self._header, headings)
        if number is None:
            raise InputError(f"{self._source.path} has no column {headings[0]!r}")
        return number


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


def _find_header(file: ListFile, source: TableSource) -> tuple[list[str], Body]:
    """Find the first row that has all the wanted columns, or say which column is missing."""
    wanted: list[Sequence[str]] = [[name] for name in source.image_columns] or [IMAGE_HEADINGS]
    if source.group_column:
        wanted.append([source.group_column])
    elif not source.image_columns:
        wanted.insert(0, GROUP_HEADINGS)
    wanted += ([_condition(each).column] for each in source.where)

    widest: list[str] = []
    for header, body in possible_headers(file):
        if all(column_number(header, *names) is not None for names in wanted):
            return header, body
        widest = max(widest, header, key=len)
    if widest and (source.image_columns or source.group_column or source.where):
        _Layout(widest, source)
    names = " and ".join(repr(names[0]) for names in wanted)
    hint = ": name your own with --image-column and --group-column" if widest else ""
    raise InputError(f"{file.path} has no header row with the columns {names}{hint}")


def _condition(text: str) -> _Condition:
    column, equals, pattern = text.partition("=")
    if not equals or not column.strip("! "):
        raise InputError(f"--where takes COLUMN=PATTERN, such as 'sku=*-M-*', not {text!r}")
    literal_brackets = caseless(pattern.strip()).replace("[", "[[]")
    return _Condition(column.removesuffix("!").strip(), literal_brackets, column.endswith("!"))
