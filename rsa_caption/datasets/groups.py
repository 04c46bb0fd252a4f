"""Which images are told apart from which, and reading that from a groups file."""

import logging
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from rsa_caption.errors import InputError, check_version
from rsa_caption.images.regions import identity
from rsa_caption.io.files import holds_json, json_records, read_text
from rsa_caption.io.tables import IMAGE_HEADINGS, local_path, read_whole_table

VERSION = 1
MAX_GROUP = 500_000  # images
GROUP_HEADINGS = ("group", "groups", "group id", "group name")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Member:
    """An image of a group."""

    name: str  # as the user gave it
    path: Path
    is_target: bool = True
    columns: tuple[tuple[str, str], ...] = ()  # a table's other cells, which pass through

    @cached_property
    def identity(self) -> str:
        """Equal for two ways of writing one file's path."""
        return identity(self.path)


@dataclass(frozen=True)
class Group:
    """Images to tell apart, each listed once."""

    id: str | int
    members: list[Member]


Columns = tuple[tuple[str, str], ...]


def read_groups(path: Path) -> list[Group]:
    """The groups of a JSON Lines file or a table. Relative paths start from the file's folder."""
    text = read_text(path)
    members: dict[str | int, list[Member]] = {}
    for group, name, columns in (
        _from_json(text, path) if holds_json(text, path) else _from_table(text, path)
    ):
        if "\0" in name:
            raise InputError(f"{path}: {name!r} is not a file name")
        member = Member(name, local_path(name, path.parent), columns=columns)
        members.setdefault(group, []).append(member)
    if not members:
        raise InputError(f"{path} lists no images")
    return [make_group(group, listed) for group, listed in members.items()]


def select_targets(groups: Sequence[Group], targets: Sequence[str]) -> list[Group]:
    """The groups that hold a target, with their other images left as distractors only.

    A target is a path from the working folder, or an image's name as its group gives it.
    """
    known: dict[str, set[str]] = {}
    for member in (member for group in groups for member in group.members):
        for name in (member.name, member.identity):
            known.setdefault(name, set()).add(member.identity)
    wanted = set()
    for target in targets:
        if not (matches := known.get(target) or known.get(identity(target))):
            raise InputError(f"--target {target} is not among the images")
        wanted |= matches
    marked = (
        Group(group.id, [replace(m, is_target=m.identity in wanted) for m in group.members])
        for group in groups
    )
    return [group for group in marked if any(member.is_target for member in group.members)]


def make_group(name: str | int, members: Iterable[Member]) -> Group:
    """A group of the members, in which a file that is listed twice counts once."""
    unique: dict[str, Member] = {}
    for member in members:
        unique.setdefault(member.identity, member)
        if len(unique) > MAX_GROUP:
            raise InputError(f"the group {name!r} has more than {MAX_GROUP:,} images: split it")
    return Group(name, list(unique.values()))


def _from_table(text: str, path: Path) -> Iterator[tuple[str, str, Columns]]:
    """Tables are typed by people, so "Buses" and "buses" are one group, with a note."""
    spellings: dict[str, list[str]] = {}
    required = {"group": GROUP_HEADINGS, "image": IMAGE_HEADINGS}
    for line, row, others in read_whole_table(text, path, required):
        if empty := [column for column, cell in row.items() if not cell]:
            raise InputError(f"{path}, line {line}: the {empty[0]} cell is empty")
        group = row["group"]
        key = " ".join(unicodedata.normalize("NFKC", group).casefold().rstrip(".").split())
        seen = spellings.setdefault(key, [group])
        if group not in seen:
            seen.append(group)
            log.warning(
                "note: %s, line %d: %r is taken as the group %r", path, line, group, seen[0]
            )
        yield seen[0], row["image"], tuple(others)


def _from_json(text: str, path: Path) -> Iterator[tuple[str | int, str, Columns]]:
    seen = set()
    for number, (where, record) in enumerate(json_records(text, path), start=1):
        check_version(where, record.get("version", 1), VERSION)
        group, images = record.get("id", f"#{number}"), record.get("images")
        if not (
            isinstance(group, str | int)
            and isinstance(images, list)
            and all(isinstance(image, str) and image.strip() for image in images)
        ):
            raise InputError(f'{where}: expected {{"id": "a name", "images": ["a.jpg", ...]}}')
        if group in seen or not images:
            problem = "is listed twice" if group in seen else "has no images"
            raise InputError(f"{where}: the group {group!r} {problem}")
        seen.add(group)
        yield from ((group, image, ()) for image in images)
