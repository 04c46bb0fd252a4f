"""Which images are told apart from which: from the command line, or from a groups file."""

import logging
import os
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from rsa_caption.errors import InputError, check_version
from rsa_caption.files import holds_json, json_records, read_text
from rsa_caption.images import list_images
from rsa_caption.tables import IMAGE_HEADINGS, local_path, read_table

VERSION = 1
GROUP_HEADINGS = ("group", "groups", "group id", "group name")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Member:
    """An image of a group."""

    name: str  # as the user gave it
    path: Path
    is_target: bool = True

    @property
    def identity(self) -> str:
        """Equal for two ways of writing one file's path."""
        return os.path.realpath(self.path)


@dataclass(frozen=True)
class Group:
    """Images to tell apart, each listed once."""

    id: str | int
    members: list[Member]


def group_of_inputs(inputs: Sequence[str]) -> Group:
    """One group of the given files and of the pictures in the given folders."""
    members = []
    for name in inputs:
        if not Path(name).is_dir():
            members.append(Member(name, Path(name)))
        elif paths := list_images(Path(name)):
            members += [Member(os.path.join(name, p.name), p) for p in paths]  # noqa: PTH118
        else:
            raise InputError(f"the folder {name} holds no pictures (subfolders are not read)")
    return _group("1", members)


def read_groups(path: Path) -> list[Group]:
    """The groups of a JSON Lines file or a table. Relative paths start from the file's folder."""
    text = read_text(path)
    members: dict[str | int, list[Member]] = {}
    for group, name in (
        _from_json(text, path) if holds_json(text, path) else _from_table(text, path)
    ):
        if "\0" in name:
            raise InputError(f"{path}: {name!r} is not a file name")
        members.setdefault(group, []).append(Member(name, local_path(name, path.parent)))
    if not members:
        raise InputError(f"{path} lists no images")
    return [_group(group, listed) for group, listed in members.items()]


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
        if not (matches := known.get(target) or known.get(os.path.realpath(target))):
            raise InputError(f"--target {target} is not among the images")
        wanted |= matches
    marked = (
        Group(group.id, [replace(m, is_target=m.identity in wanted) for m in group.members])
        for group in groups
    )
    return [group for group in marked if any(member.is_target for member in group.members)]


def _group(name: str | int, members: Iterable[Member]) -> Group:
    unique: dict[str, Member] = {}
    for member in members:
        unique.setdefault(member.identity, member)
    return Group(name, list(unique.values()))


def _from_table(text: str, path: Path) -> Iterator[tuple[str, str]]:
    """Tables are typed by people, so "Buses" and "buses" are one group, with a note."""
    spellings: dict[str, list[str]] = {}
    for line, row in read_table(text, path, {"group": GROUP_HEADINGS, "image": IMAGE_HEADINGS}):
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
        yield seen[0], row["image"]


def _from_json(text: str, path: Path) -> Iterator[tuple[str | int, str]]:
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
        yield from ((group, image) for image in images)
