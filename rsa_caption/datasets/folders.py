"""Groups made of the files and folders that a command line names."""

import logging
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from rsa_caption.datasets.groups import Group, Member, make_group
from rsa_caption.errors import InputError
from rsa_caption.images.paths import SUFFIXES, FolderContents, list_folder
from rsa_caption.images.regions import split_region
from rsa_caption.io.names import folded_name
from rsa_caption.io.text import printable

# OneTrainer's masks and conditioning images, and the folder where ai-toolkit writes its own.
TRAINERS_FILES = ("*-masklabel.*", "*-condlabel.*", "_controls")
MASKS = "note: left out %d mask(s) or conditioning image(s) of a trainer, such as %s"

log = logging.getLogger(__name__)


def group_of_inputs(
    inputs: Sequence[str], recursive: bool = False, exclude: Sequence[str] = ()
) -> Group:
    """One group of the given files and of the pictures in the given folders.

    `exclude` has patterns for the names of files and subfolders to leave out.
    """
    return make_group("1", _all_members(inputs, recursive, exclude))


def groups_of_folders(inputs: Sequence[str], exclude: Sequence[str] = ()) -> list[Group]:
    """A group for each folder that holds some of the pictures, at any depth."""
    folders: dict[str, list[Member]] = {}
    for member in _all_members(inputs, True, exclude):
        folders.setdefault(os.path.realpath(member.path.parent), []).append(member)
    return [make_group(str(members[0].path.parent), members) for members in folders.values()]


def _all_members(inputs: Sequence[str], recursive: bool, exclude: Sequence[str]) -> list[Member]:
    if not all(Path(pattern).parts for pattern in exclude):
        raise InputError("--exclude takes a name or a pattern, such as '*_mask.png'")
    members = [member for name in inputs for member in _members(name, recursive, exclude)]
    if exclude and not members:
        raise InputError("--exclude leaves no pictures")
    return members


def _members(name: str, recursive: bool, exclude: Sequence[str]) -> list[Member]:
    """List one input: a file, or a folder's pictures. A note names anything that is skipped."""
    if not os.path.isdir(name):  # noqa: PTH112, Path.is_dir raises for a name that is too long
        file, _ = split_region(name)
        if not os.path.lexists(file) and file.suffix.lower() not in SUFFIXES:
            raise InputError(f"there is no file or folder {name}")  # a lost photo gets a record
        return [] if _matches(Path(name), exclude) else [Member(name, Path(name))]
    members = []
    unread = Counter[str]()
    left_out: list[Path] = []
    for folder, contents in _walk(name, recursive, [*TRAINERS_FILES, *exclude], left_out):
        members += [Member(_as_typed(folder, path), path) for path in contents.pictures]
        unread.update(path.suffix.lower() for path in contents.unread)
        for path, fault in contents.skipped.items():
            _note_skipped(str(path), fault)

    counts = ", ".join(f"{count:,} {suffix}" for suffix, count in sorted(unread.items()))
    if masks := [path for path in left_out if not _matches(path, exclude)]:
        log.warning(MASKS, len(masks), printable(str(masks[0])))
    if not members and len(masks) == len(left_out):
        problem = f"no pictures in a format we read, only {counts}" if unread else "no pictures"
        hint = "" if recursive else " (add --recursive to read subfolders)"
        raise InputError(f"the folder {printable(name)} holds {problem}{hint}")
    if unread:
        log.warning("note: %s: skipped formats that we do not read: %s", printable(name), counts)
    return members


def _walk(
    top: str, recursive: bool, patterns: Sequence[str], left_out: list[Path]
) -> Iterator[tuple[str, FolderContents]]:
    """List the folder and, if `recursive`, its subfolders. No folder is listed twice.

    The pictures and subfolders that match a pattern are put in `left_out` instead.
    """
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
        for paths in (contents.pictures, contents.folders if recursive else []):
            unwanted = {path: None for path in paths if _matches(path, patterns)}
            left_out += unwanted
            paths[:] = [path for path in paths if path not in unwanted]
        yield folder, contents
        if recursive:
            waiting += [_as_typed(folder, path) for path in reversed(contents.folders)]


def _matches(path: Path, patterns: Sequence[str]) -> bool:
    """Whether the path ends as one of the patterns does, in any letter case."""
    folded = Path(folded_name(str(path)))
    return any(folded.match(folded_name(pattern)) for pattern in patterns)


def _as_typed(folder: str, path: Path) -> str:
    """The path with its folder spelt as the user did: `Path` would drop a leading `./`."""
    return os.path.join(folder, path.name)  # noqa: PTH118


def _note_skipped(name: str, fault: str) -> None:
    log.warning("note: skipped %s, which %s", printable(name), fault)
