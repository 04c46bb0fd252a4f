"""Each caption in a text file beside its photo, as training tools read them."""

import logging
import os
import re
import stat
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import NamedTuple

from rsa_caption.errors import InputError
from rsa_caption.images.paths import SUFFIXES
from rsa_caption.images.regions import split_region
from rsa_caption.io.files import write_atomically
from rsa_caption.io.names import folded_name
from rsa_caption.io.ownership import content_of
from rsa_caption.io.records import as_utf8

DEFAULT_EXTENSION = ".txt"
EXTENSION = re.compile(r"\.[\w-]{1,30}")

log = logging.getLogger(__name__)


class Sidecar(NamedTuple):
    """A caption to write beside its image."""

    key: str  # of its record
    image: Path
    caption: str
    earlier: Sequence[str | None]  # what runs on the same output may have written there


@dataclass
class Outcome:
    """What became of the sidecars."""

    written: dict[str, str] = field(default_factory=dict)  # what its file now holds, by key
    errors: dict[str, str] = field(default_factory=dict)  # by key
    kept: list[Path] = field(default_factory=list)  # that hold the user's text
    links: list[Path] = field(default_factory=list)
    taken: list[Path] = field(default_factory=list)  # that the run uses for something else
    regions: int = 0


def sidecar_extension(typed: str) -> str:
    """The extension with its dot, whether or not that was typed."""
    extension = f".{typed.strip().removeprefix('.')}"
    if not EXTENSION.fullmatch(extension) or extension.lower() in SUFFIXES:
        raise InputError(f"--sidecar-extension must be one such as .txt or .caption, not {typed!r}")
    return extension


def write_sidecars(
    sidecars: Sequence[Sidecar], replace: bool, taken: Sequence[Path], extension: str
) -> Outcome:
    """Write all that can be written.

    Args:
        sidecars: An image that is in several groups gets the first one's caption.
        replace: Replace the user's text too. That is any but what we last wrote.
        taken: The run's own files, which are never a sidecar.
        extension: With its dot.
    """
    writer = _Writer(sidecars, replace, taken, extension)
    done = set()
    for sidecar in sidecars:
        place = _place_of(sidecar.image)
        if split_region(sidecar.image)[1]:
            writer.outcome.regions += 1
        elif place not in done:
            done.add(place)
            try:
                writer.write(sidecar)
            except OSError as error:
                writer.outcome.errors[sidecar.key] = (
                    f"cannot write {error.filename}: {error.strerror}"
                )
    _note(writer.outcome)
    return writer.outcome


class _Folder:
    """The names in a folder, whatever their case and Unicode form."""

    def __init__(self, path: Path) -> None:
        files = sorted(path.iterdir())
        pictures = [
            file for file in files if file.suffix.lower() in SUFFIXES and file.name[0] != "."
        ]
        self._path = path
        self._exact = {file.name for file in files}
        self._files = {folded_name(file.name): file for file in files}
        self._stems = Counter(folded_name(picture.stem) for picture in pictures)

    def find(self, name: str) -> Path | None:
        return self._path / name if name in self._exact else self._files.get(folded_name(name))

    def is_shared(self, stem: str) -> bool:
        """Whether several pictures have this stem."""
        return self._stems[folded_name(stem)] > 1


class _Writer:
    def __init__(
        self, sidecars: Sequence[Sidecar], replace: bool, taken: Sequence[Path], extension: str
    ) -> None:
        self.outcome = Outcome()
        self._replace = replace
        self._extension = extension
        self._taken = {os.path.realpath(path) for path in taken}
        self._folder = cache(_Folder)
        self._ours: dict[Path, set[bytes]] = defaultdict(set)  # by the images' path and stem
        for sidecar in sidecars:
            texts = (sidecar.caption, *sidecar.earlier, "")
            self._ours[_stem_of(sidecar.image)].update(as_utf8(text or "") for text in texts)

    def write(self, sidecar: Sidecar) -> None:
        path = self._path_for(sidecar.image)
        caption = as_utf8(sidecar.caption)
        if path.is_symlink():
            self.outcome.links.append(path)
        elif os.path.realpath(path) in self._taken or path == sidecar.image:
            self.outcome.taken.append(path)
        elif self._is_theirs(path, sidecar.image) and not self._replace:
            self.outcome.kept.append(path)
        else:
            if content_of(path).strip() != caption:
                _check_writable(path)
                write_atomically(path, caption + b"\n", durable=False)
            self.outcome.written[sidecar.key] = sidecar.caption

    def _path_for(self, image: Path) -> Path:
        """dog.txt, or dog.jpg.txt if that exists or another picture is called dog."""
        folder = self._folder(image.parent)
        long = folder.find(image.name + self._extension)
        short = folder.find(image.stem + self._extension)
        if long:
            return long
        if not folder.is_shared(image.stem):
            return short or image.with_name(image.stem + self._extension)
        if short and not self._replace and self._is_theirs(short, image):
            return short  # a file with the longer name would be read in place of theirs
        return image.with_name(image.name + self._extension)

    def _is_theirs(self, path: Path, image: Path) -> bool:
        is_taken = os.path.realpath(path) in self._taken
        return not is_taken and content_of(path).strip() not in self._ours[_stem_of(image)]


def _place_of(image: Path) -> Path:
    """Equal for two ways to one name in one folder. A link to a picture has its own sidecar."""
    return Path(os.path.realpath(image.parent), image.name)


def _stem_of(image: Path) -> Path:
    return Path(os.path.realpath(image.parent), f"{folded_name(image.stem)}.txt")


def _check_writable(path: Path) -> None:
    """A rename would replace a read-only file, or a pipe, without complaint."""
    if not path.exists():
        return
    if not path.is_file():
        raise OSError(None, "it is a folder" if path.is_dir() else "it is not a file", str(path))
    if not path.stat().st_mode & stat.S_IWUSR:
        raise OSError(None, "it is read-only", str(path))


def _note(outcome: Outcome) -> None:
    kept = list(dict.fromkeys(outcome.kept))
    if kept:
        log.warning(
            "note: kept %d text file(s) that hold something else, such as %s: "
            "--replace-sidecars replaces them",
            len(kept),
            kept[0],
        )
    if outcome.links:
        log.warning(
            "note: skipped %d text file(s) that are links, such as %s",
            len(outcome.links),
            outcome.links[0],
        )
    for path in outcome.taken:
        log.warning("note: skipped the text file %s, which this run uses for something else", path)
    if outcome.regions:
        log.warning(
            "note: %d region(s) have no file of their own, so no text file", outcome.regions
        )
