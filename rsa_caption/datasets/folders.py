"""Groups made of the files and folders that a command line names."""

import logging
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from rsa_caption.datasets.groups import Group, Member, make_group
from rsa_caption.errors import InputError
from rsa_caption.images.paths import SUFFIXES, UNREAD_SUFFIXES, list_folder
from rsa_caption.images.regions import split_region
from rsa_caption.io.names import folded_name

# OneTrainer's masks and conditioning images, and the folder where ai-toolkit writes its own.
TRAINERS_FILES = ("*-masklabel.*", "*-condlabel.*", "_controls")
ANY_PICTURE = SUFFIXES | UNREAD_SUFFIXES
SKIPPED = "note: skipped %s, which %s"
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
    for entry in _walk(name, recursive, [*TRAINERS_FILES, *exclude], left_out):
        path = Path(entry)
        if path.suffix.lower() in UNREAD_SUFFIXES:
            unread[path.suffix.lower()] += 1
        elif entry.is_file() or not path.exists():  # a link to a lost photo counts as failed
            members.append(Member(entry.path, path))
        else:
            log.warning(SKIPPED, entry.path, "is not a regular file")

    counts = ", ".join(f"{count:,} {suffix}" for suffix, count in sorted(unread.items()))
    if masks := [path for path in left_out if not _matches(path, exclude)]:
        log.warning(MASKS, len(masks), masks[0])
    if not members and len(masks) == len(left_out):
        problem = f"no pictures in a format we read, only {counts}" if unread else "no pictures"
        hint = "" if recursive else " (add --recursive to read subfolders)"
        raise InputError(f"the folder {name} holds {problem}{hint}")
    if unread:
        log.warning("note: %s: skipped formats that we do not read: %s", name, counts)
    return members


def _walk(
    top: str, recursive: bool, patterns: Sequence[str], left_out: list[Path]
) -> Iterator[os.DirEntry[str]]:
    """The pictures of any format in the folder and, if `recursive`, below it. No file is opened.

    The pictures and subfolders that match a pattern are put in `left_out` instead.
    """
    seen: set[str] = set()
    waiting = [top]
    while waiting:
        folder = waiting.pop()
        if os.path.realpath(folder) in seen:
            log.warning(SKIPPED, folder, "leads to a folder that was read already")
            continue
        seen.add(os.path.realpath(folder))
        subfolders = []
        for entry in list_folder(folder):
            path = Path(entry)
            try:
                is_folder = entry.is_dir()
            except OSError as error:  # links that form a loop, for one
                log.warning(SKIPPED, entry.path, f"cannot be followed ({error.strerror})")
                continue
            is_wanted = recursive if is_folder else path.suffix.lower() in ANY_PICTURE
            if not is_wanted:
                continue
            if _matches(path, patterns):
                left_out.append(path)
            elif not is_folder:
                yield entry
            elif os.access(path, os.R_OK | os.X_OK):
                subfolders.append(entry.path)
            else:
                log.warning(SKIPPED, entry.path, "cannot be read")
        waiting += reversed(subfolders)


def _matches(path: Path, patterns: Sequence[str]) -> bool:
    """Whether the path ends as one of the patterns does, in any letter case."""
    folded = Path(folded_name(str(path)))
    return any(folded.match(folded_name(pattern)) for pattern in patterns)
