"""Each caption in a text file beside its photo, as training tools read them."""

import logging
import os
import re
import stat
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from rsa_caption.datasets.addresses import is_download
from rsa_caption.errors import InputError
from rsa_caption.images.paths import SUFFIXES
from rsa_caption.images.regions import split_region
from rsa_caption.io.files import decode, read_text, replacing
from rsa_caption.io.names import folded_name
from rsa_caption.io.ownership import content_of
from rsa_caption.io.records import as_utf8

DEFAULT_EXTENSION = ".txt"
EXTENSION = re.compile(r"\.[\w-]{1,30}")
KEPT = (
    "note: kept %d text file(s) that hold something else, such as %s: "
    "--replace-sidecars replaces them"
)
LINKS = "note: skipped %d text file(s) that are links, such as %s"
TAKEN = "note: skipped %d text file(s) that this run uses for something else, such as %s"
DOWNLOADS = "note: %d downloaded photo(s) get no sidecar, such as %s: give --image-root"
REGIONS = "note: %d region(s) have no file of their own, so no text file, such as %s"

log = logging.getLogger(__name__)


class Sidecar(NamedTuple):
    """A caption to write beside its image."""

    row: str  # its id
    image: Path
    caption: str
    earlier: Sequence[str]  # the row's other captions, which we may have written there


def sidecar_extension(typed: str) -> str:
    """The extension with its dot, whether or not that was typed."""
    extension = f".{typed.strip().removeprefix('.')}"
    if not EXTENSION.fullmatch(extension) or extension.lower() in SUFFIXES:
        raise InputError(f"--sidecar-extension must be one such as .txt or .caption, not {typed!r}")
    return extension


def write_sidecars(
    sidecars: Sequence[Sidecar],
    extension: str,
    taken: Sequence[Path],
    on_replace: Callable[[str, str], None] | None,
) -> dict[str, str]:
    """Write all that can be written. Returns the errors, by row.

    Args:
        sidecars: An image that has several gets the first one's caption.
        extension: With its dot.
        taken: The run's own files, which are never a sidecar.
        on_replace: If given, the user's texts are replaced too, and it is told each path and text.
    """
    writer = _Writer(sidecars, extension, taken, on_replace)
    errors = {}
    done = set()
    for sidecar in sidecars:
        place = _place_of(sidecar.image)
        if split_region(sidecar.image)[1]:
            writer.skipped[REGIONS].append(sidecar.image)
        elif is_download(sidecar.image):
            writer.skipped[DOWNLOADS].append(sidecar.image)
        elif place not in done:
            done.add(place)
            try:
                writer.write(sidecar)
            except OSError as error:
                errors[sidecar.row] = f"cannot write {error.filename}: {error.strerror}"
    for note, paths in writer.skipped.items():
        log.warning(note, len(set(paths)), paths[0])
    return errors


def renew_sidecar(sidecar: Sidecar, extension: str) -> None:
    """Put the caption in a text file that is there already, if that still holds our text."""
    image = sidecar.image
    paths = (image.with_name(stem + extension) for stem in (image.name, image.stem))
    path = next((path for path in paths if path.exists()), None)
    ours = {as_utf8(text) for text in (*sidecar.earlier, "")}
    if path and not path.is_symlink() and _held(path) in ours:
        try:
            _write(path, sidecar.caption)
        except OSError as error:
            log.warning("note: cannot write %s: %s", error.filename, error.strerror)


class Folder:
    """The names in a folder, whatever their case and Unicode form."""

    def __init__(self, path: Path, suffixes: frozenset[str] = SUFFIXES) -> None:
        files = sorted(path.iterdir())
        pictures = [
            file for file in files if file.suffix.lower() in suffixes and file.name[0] != "."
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
        self,
        sidecars: Sequence[Sidecar],
        extension: str,
        taken: Sequence[Path],
        on_replace: Callable[[str, str], None] | None,
    ) -> None:
        self.skipped: dict[str, list[Path]] = defaultdict(list)  # by the note that says why
        self._on_replace = on_replace
        self._extension = extension
        self._taken = {os.path.realpath(path) for path in taken}
        self._folder = cache(Folder)
        self._ours: dict[Path, set[bytes]] = defaultdict(set)  # by the images' path and stem
        for sidecar in sidecars:
            texts = (sidecar.caption, *sidecar.earlier, "")
            self._ours[_stem_of(sidecar.image)].update(as_utf8(text) for text in texts)

    def write(self, sidecar: Sidecar) -> None:
        path = self._path_for(sidecar.image)
        if path.is_symlink():
            self.skipped[LINKS].append(path)
        elif os.path.realpath(path) in self._taken or path == sidecar.image:
            self.skipped[TAKEN].append(path)
        elif not self._is_theirs(path, sidecar.image):
            _write(path, sidecar.caption)
        elif self._on_replace:
            self._on_replace(str(path), read_text(path))
            _write(path, sidecar.caption)
        else:
            self.skipped[KEPT].append(path)

    def _path_for(self, image: Path) -> Path:
        """dog.txt, or dog.jpg.txt if that exists or another picture is called dog."""
        folder = self._folder(image.parent)
        long = folder.find(image.name + self._extension)
        short = folder.find(image.stem + self._extension)
        if long:
            return long
        if not folder.is_shared(image.stem):
            return short or image.with_name(image.stem + self._extension)
        if short and not self._on_replace and self._is_theirs(short, image):
            return short  # a file with the longer name would be read in place of theirs
        return image.with_name(image.name + self._extension)

    def _is_theirs(self, path: Path, image: Path) -> bool:
        is_taken = os.path.realpath(path) in self._taken
        return not is_taken and _held(path) not in self._ours[_stem_of(image)]


def _place_of(image: Path) -> Path:
    """Equal for two ways to one name in one folder. A link to a picture has its own sidecar."""
    return Path(os.path.realpath(image.parent), image.name)


def _stem_of(image: Path) -> Path:
    return Path(os.path.realpath(image.parent), f"{folded_name(image.stem)}.txt")


def _held(path: Path) -> bytes:
    """A text file's text in UTF-8, however it was saved."""
    text, _ = decode(content_of(path), path)
    return as_utf8(text.strip())


def _write(path: Path, caption: str) -> None:
    if _held(path) == as_utf8(caption):
        return
    # A rename would replace a read-only file, or a pipe, without complaint.
    if path.exists() and not path.is_file():
        raise OSError(None, "it is a folder" if path.is_dir() else "it is not a file", str(path))
    if path.exists() and not path.stat().st_mode & stat.S_IWUSR:
        raise OSError(None, "it is read-only", str(path))
    with replacing(path, as_utf8(caption) + b"\n", durable=False):
        pass
