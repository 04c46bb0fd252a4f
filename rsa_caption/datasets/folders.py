"""Groups made of the files and folders that a command line names."""

import logging
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from rsa_caption.datasets.groups import Group, Member, make_group
from rsa_caption.errors import InputError
from rsa_caption.images.paths import FolderContents, list_folder
from rsa_caption.io.text import printable

log = logging.getLogger(__name__)


def group_of_inputs(inputs: Sequence[str], recursive: bool = False) -> Group:
    """One group of the given files and of the pictures in the given folders."""
    return make_group("1", (member for name in inputs for member in _members(name, recursive)))


def groups_of_folders(inputs: Sequence[str]) -> list[Group]:
    """A group for each folder that holds some of the pictures, at any depth."""
    folders: dict[str, list[Member]] = {}
    for name in inputs:
        for member in _members(name, recursive=True):
            folders.setdefault(os.path.realpath(member.path.parent), []).append(member)
    return [make_group(str(members[0].path.parent), members) for members in folders.values()]


def _members(name: str, recursive: bool) -> list[Member]:
    """List one input: a file, or a folder's pictures. A note names anything that is skipped."""
    if not os.path.isdir(name):  # noqa: PTH112, Path.is_dir raises for a name that is too long
        return [Member(name, Path(name))]
    members = []
    unread = Counter[str]()
    for folder, contents in _walk(name, recursive):
        members += [Member(_as_typed(folder, path), path) for path in contents.pictures]
        unread.update(path.suffix.lower() for path in contents.unread)
        for path, fault in contents.skipped.items():
            _note_skipped(str(path), fault)

    counts = ", ".join(f"{count:,} {suffix}" for suffix, count in sorted(unread.items()))
    if not members:
        problem = f"no pictures in a format we read, only {counts}" if unread else "no pictures"
        hint = "" if recursive else " (add --recursive to read subfolders)"
        raise InputError(f"the folder {printable(name)} holds {problem}{hint}")
    if unread:
        log.warning("note: %s: skipped formats that we do not read: %s", printable(name), counts)
    return members


def _walk(top: str, recursive: bool) -> Iterator[tuple[str, FolderContents]]:
    """List the folder and, if `recursive`, its subfolders. No folder is listed twice."""
    seen: set[str] = set()
    waiting = [top]
    while waiting:
        folder = waiting.pop()
        real_path = os.path.realpath(folder)
        if real_path in seen:
            _note_skipped(folder, "leads to a folder that was read already")
            continue
        seen.add(real_path)
        if folder != top and not os.access(folder, os.R_OK | os.X_OK):
            _note_skipped(folder, "cannot be read")
            continue
        contents = list_folder(Path(folder))
        yield folder, contents
        if recursive:
            waiting += [_as_typed(folder, path) for path in reversed(contents.folders)]


def _as_typed(folder: str, path: Path) -> str:
    """The path with its folder spelt as the user did: `Path` would drop a leading `./`."""
    return os.path.join(folder, path.name)  # noqa: PTH118


def _note_skipped(name: str, fault: str) -> None:
    log.warning("note: skipped %s, which %s", printable(name), fault)
