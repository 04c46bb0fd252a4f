"""Each caption in a text file beside its photo, as training tools read them."""

import logging
import os
import re
import stat
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path

from rsa_caption.collection.fields import NOT_LISTED
from rsa_caption.collection.placeholders import is_placeholder
from rsa_caption.collection.rows import Row
from rsa_caption.collection.store import Store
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


def sidecar_extension(typed: str) -> str:
    """The extension with its dot, whether or not that was typed."""
    extension = f".{typed.strip().removeprefix('.')}"
    if not EXTENSION.fullmatch(extension) or extension.lower() in SUFFIXES:
        raise InputError(f"--sidecar-extension must be one such as .txt or .caption, not {typed!r}")
    return extension


def renew_sidecar(image: Path, extension: str, caption: str, earlier: Iterable[str]) -> None:
    """Put the caption in the image's text file, if there is one and it holds an earlier caption."""
    paths = (image.with_name(stem + extension) for stem in (image.name, image.stem))
    path = next((path for path in paths if path.exists()), None)
    ours = {as_utf8(text) for text in (*earlier, "")}
    if path and not path.is_symlink() and _held(path) in ours:
        try:
            _write(path, caption)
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


class SidecarWriter:
    """Writes one run's sidecars. A file that holds someone else's text stays, with a note.

    Args:
        extension: With its dot.
        taken: The run's own files, which are never a sidecar.
        store: Knows the captions that we wrote before, and keeps the texts that are replaced.
    """

    def __init__(
        self,
        extension: str,
        taken: Sequence[Path],
        store: Store | None,
        replaces_all: bool,
        replaces_placeholders: bool,
    ) -> None:
        self._extension = extension
        self._taken = {os.path.realpath(path) for path in taken}
        self._store = store
        self._replaces_all = replaces_all
        self._replaces_placeholders = replaces_placeholders
        self._folder = cache(Folder)
        self._ours: dict[Path, set[bytes]] = defaultdict(set)  # by the images' path and stem
        self._skipped: dict[str, list[Path]] = defaultdict(list)  # by the note that says why

    def write(self, rows: Sequence[Row], paths: Mapping[tuple[str, str], Path]) -> dict[str, str]:
        """Write all that can be written, and return the errors by row. Of a photo's rows, one that
        a person corrected wins. `paths` are the photos' files, by group and image.
        """
        left_behind = self._store.captions_by_place() if self._store else {}  # by renamed photos
        winners: dict[Path, Row] = {}
        for row in sorted(rows, key=lambda row: (not row.text, not row.is_final)):
            if not (row.caption is None or "error" in row.fields or NOT_LISTED in row.review):
                image = paths[row.group, row.image]
                winners.setdefault(_place_of(image), row)
                earlier = self._store.captions(row.id) if self._store else []
                ours = (row.text, "", *earlier, *left_behind.get(row.place, ()))
                self._ours[_stem_of(image)].update(map(as_utf8, ours))

        errors = {}
        for row in winners.values():
            try:
                self._write_beside(paths[row.group, row.image], row.text)
            except OSError as error:
                errors[row.id] = f"cannot write {error.filename}: {error.strerror}"
        for note, skipped in self._skipped.items():
            log.warning(note, len(set(skipped)), skipped[0])
        return errors

    def _write_beside(self, image: Path, caption: str) -> None:
        if split_region(image)[1]:
            self._skipped[REGIONS].append(image)
        elif is_download(image):
            self._skipped[DOWNLOADS].append(image)
        elif (path := self._path_for(image)).is_symlink():
            self._skipped[LINKS].append(path)
        elif os.path.realpath(path) in self._taken or path == image:
            self._skipped[TAKEN].append(path)
        elif not self._is_theirs(path, image):
            _write(path, caption)
        elif self._replaces_all:
            if self._store:
                self._store.keep_replaced(str(path), read_text(path))
            _write(path, caption)
        else:
            self._skipped[KEPT].append(path)

    def _path_for(self, image: Path) -> Path:
        """dog.txt, or dog.jpg.txt if that exists or another picture is called dog."""
        folder = self._folder(image.parent)
        long = folder.find(image.name + self._extension)
        short = folder.find(image.stem + self._extension)
        if long:
            return long
        if not folder.is_shared(image.stem):
            return short or image.with_name(image.stem + self._extension)
        if short and not self._replaces_all and self._is_theirs(short, image):
            return short  # a file with the longer name would be read in place of theirs
        return image.with_name(image.name + self._extension)

    def _is_theirs(self, path: Path, image: Path) -> bool:
        if os.path.realpath(path) in self._taken:
            return False
        held = _held(path)
        gives_way = self._replaces_placeholders and is_placeholder(held.decode(), image.name)
        return not gives_way and held not in self._ours[_stem_of(image)]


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
