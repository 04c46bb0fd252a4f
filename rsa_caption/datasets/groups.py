"""Which images are told apart from which, and reading that from a groups file."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from pathlib import Path

from rsa_caption.datasets.addresses import is_address, is_download, without_fragment
from rsa_caption.datasets.photo_table import PhotoTable, TableSource, photo_paths
from rsa_caption.errors import InputError, check_version
from rsa_caption.images.regions import identity, split_region
from rsa_caption.io.files import json_records
from rsa_caption.io.lists import ListFile, read_list
from rsa_caption.io.names import check_file_name, composed, local_path
from rsa_caption.io.tables import Columns

VERSION = 1
MAX_GROUP = 500_000  # images

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Member:
    """An image of a group."""

    name: str  # as the user gave it
    path: Path
    text: str | None = None  # what the table says of it already, if it has a column for that
    columns: Columns = ()  # a table's other cells, which pass through
    cells: Columns = ()  # all of its row, for a template
    is_target: bool = True
    repeats: tuple["Member", ...] = ()  # later rows for the same image, with other cells

    @cached_property
    def identity(self) -> str:
        """A key that is the same for every way of writing this image's path."""
        return identity(self.path)

    @property
    def listings(self) -> tuple["Member", ...]:
        """One member for each row that lists this image. Each of them gets its own record."""
        return (self, *self.repeats)


@dataclass(frozen=True)
class Group:
    """Images to tell apart, each listed once."""

    id: str | int
    members: list[Member]


_Entry = tuple[str | int, Member]  # an image as a groups file lists it, after its group


def read_groups(path: Path) -> list[Group]:
    """The groups of a JSON Lines file or a table. Relative paths start from the file's folder."""
    return groups_of(TableSource(path))


def groups_of(source: TableSource) -> list[Group]:
    """Read the groups of a file, using the columns and filters that `source` names."""
    file = read_list(source.path)
    entries = _from_json(file, source) if file.holds_json else _from_table(file, source)
    members: dict[str | int, list[Member]] = defaultdict(list)
    for group, member in entries:
        members[group].append(member)
    if not members:
        hint = " in the rows that --where keeps: a pattern must match the whole cell, as *red* does"
        raise InputError(f"{source.path} lists no images{hint if source.where else ''}")
    return [make_group(group, listed) for group, listed in members.items()]


def make_group(name: str | int, members: Iterable[Member]) -> Group:
    """A group of the members, in which a file that is listed twice counts once."""
    listings: dict[str, dict[Columns, Member]] = defaultdict(dict)  # by image, then by its cells
    for member in members:
        by_cells = listings[member.identity]
        first = by_cells.setdefault(member.columns, member)
        if member.text is not None and not first.text:
            by_cells[member.columns] = replace(first, text=member.text)
        if len(listings) > MAX_GROUP:
            raise InputError(f"the group {name!r} has more than {MAX_GROUP:,} images: split it")
    unique = []
    for by_cells in listings.values():
        first, *repeats = by_cells.values()
        unique.append(replace(first, repeats=tuple(repeats)) if repeats else first)
    return Group(name, unique)


def select_targets(groups: Sequence[Group], targets: Sequence[str]) -> list[Group]:
    """The groups that hold a target, with their other images left as distractors only.

    A target is a path from the working folder, or an image's name as its group gives it.
    """
    identities: dict[str, set[str]] = defaultdict(set)  # by name, and by identity
    for group in groups:
        for member in group.members:
            identities[member.identity].add(member.identity)
            for listing in member.listings:
                identities[composed(listing.name)].add(member.identity)

    wanted = set()
    for target in targets:
        matches = identities[composed(target)] or identities[identity(local_path(target, Path()))]
        if not matches:
            raise InputError(f"--target {target} is not among the images")
        wanted |= matches

    selected = []
    for group in groups:
        members = [replace(each, is_target=each.identity in wanted) for each in group.members]
        if any(member.is_target for member in members):
            selected.append(Group(group.id, members))
    return selected


def download_photos(groups: Sequence[Group]) -> dict[str, str]:
    """Download the photos that the cache lacks. Returns the errors, by the members' identities."""
    members = [each for group in groups for each in group.members if is_address(each.name)]
    files = [(each, split_region(each.path)[0]) for each in members if is_download(each.path)]
    missing = {file: without_fragment(each.name) for each, file in files if not file.exists()}
    if not missing:
        return {}
    from rsa_caption.datasets.downloads import download  # httpx2 is slow to import

    errors = download(missing)
    return {each.identity: errors[file] for each, file in files if file in errors}


def _from_table(file: ListFile, source: TableSource) -> Iterator[_Entry]:
    table = PhotoTable(file, source)
    if table.dialect.name and not source.image_columns:
        headings = ", ".join(column.heading for column in table.columns)
        log.info(
            "%s is read as %s's table, with photos in %s", file.path, table.dialect.name, headings
        )
    for each in table.listings():
        if each.is_kept:
            yield each.group, Member(each.name, each.path, each.text, each.others, each.cells)


def _from_json(file: ListFile, source: TableSource) -> Iterator[_Entry]:
    if source.image_columns or source.group_column or source.where or source.text_columns:
        raise InputError(f"{file.path} is JSON, so it has no columns to name")
    listed: dict[str | int, list[str]] = {}
    for number, (where, record) in enumerate(json_records(file.text, file.path), start=1):
        check_version(where, record.get("version", 1), VERSION)
        group = record.get("id", f"#{number}")
        images = record.get("images")
        if not (
            isinstance(group, str | int)
            and isinstance(images, list)
            and all(isinstance(image, str) and image.strip() for image in images)
        ):
            raise InputError(f'{where}: expected {{"id": "a name", "images": ["a.jpg", ...]}}')
        if group in listed:
            raise InputError(f"{where}: the group {group!r} is listed twice")
        if not images:
            raise InputError(f"{where}: the group {group!r} has no images")
        for image in images:
            check_file_name(image, where)
        listed[group] = images
    paths = photo_paths(chain.from_iterable(listed.values()), source)
    return ((group, Member(name, paths[name])) for group in listed for name in listed[group])
