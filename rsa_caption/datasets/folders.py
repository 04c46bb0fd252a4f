"""Groups made of the files and folders that a command line names."""

import logging
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from rsa_caption.datasets.groups import Group, Member, make_group
from rsa_caption.errors import InputError
from rsa_caption.images.paths import list_images

log = logging.getLogger(__name__)


def group_of_inputs(inputs: Sequence[str], recursive: bool = False) -> Group:
    """One group of the given files and of the pictures in the given folders."""
    return make_group("1", (member for name in inputs for member in _members(name, recursive)))


def groups_of_folders(inputs: Sequence[str]) -> list[Group]:
    """A group for each folder that holds some of the pictures, at any depth."""
    folders: dict[str, list[Member]] = {}
    for member in (member for name in inputs for member in _members(name, recursive=True)):
        folders.setdefault(os.path.realpath(member.path.parent), []).append(member)
    return [make_group(str(members[0].path.parent), members) for members in folders.values()]


def _members(name: str, recursive: bool) -> list[Member]:
    if not Path(name).is_dir():
        return [Member(name, Path(name))]
    members = [
        Member(os.path.join(folder, path.name), path)  # noqa: PTH118, as it was typed
        for folder in (_folders_under(name, set()) if recursive else [name])
        for path in list_images(Path(folder))
    ]
    if not members:
        hint = "" if recursive else " (add --recursive to read subfolders)"
        raise InputError(f"the folder {name} holds no pictures{hint}")
    return members


def _folders_under(folder: str, seen: set[str]) -> Iterator[str]:
    """The folder and those within it, hidden ones aside. A link's target comes only once."""
    if (real := os.path.realpath(folder)) not in seen:
        seen.add(real)
        yield folder
        for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
            if not entry.is_dir() or entry.name.startswith("."):
                continue
            if os.access(entry.path, os.R_OK | os.X_OK):
                yield from _folders_under(entry.path, seen)
            else:
                log.warning("note: skipped %s, which cannot be read", entry.path)
