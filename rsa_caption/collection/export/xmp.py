"""The texts in photos' own metadata, which includes their XMP sidecars."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from tqdm import tqdm

from rsa_caption.collection.export.exiftool import (
    ALT_TEXT,
    DESCRIPTIONS,
    IPTC_CAPTION,
    MEDIA_TYPE,
    Changes,
    ExifTool,
)
from rsa_caption.collection.placeholders import is_placeholder
from rsa_caption.collection.sidecars import Folder
from rsa_caption.images.paths import RAW_SUFFIXES, SUFFIXES
from rsa_caption.io.files import replacing

BATCH = 32  # photos for one start of ExifTool
SIDECAR = ".xmp"
LONGEST_ALT_TEXT = 250  # characters, by IPTC
LONGEST_IPTC_CAPTION = 2_000

MayReplace = Callable[[Path, str, str], bool]  # is asked of a photo, a tag and the text it holds


@dataclass(frozen=True)
class Embedded:
    """What became of one photo.

    Attributes:
        written: The files that were changed: the photo, or its sidecars.
        kept: The tags that did not get the text, since the photo has another one there.
    """

    path: Path
    written: tuple[Path, ...] = ()
    kept: tuple[str, ...] = ()
    error: str | None = None


def read_texts(photos: Sequence[Path]) -> dict[Path, str]:
    """The alt text, or else the description, of each photo that has one.

    An empty alt text is given too: it says that the photo is decorative.
    """
    texts = {}
    for batch in _batches(photos):
        for photo in batch.files:
            alt_texts = [text for _, _, text in batch.found(photo, [ALT_TEXT])]
            descriptions = [text for _, _, text in batch.found(photo, DESCRIPTIONS) if text]
            descriptions.sort(key=partial(is_placeholder, image=photo.name))
            if alt_texts or descriptions:
                texts[photo] = (alt_texts or descriptions)[0]
    return texts


def embed(texts: Mapping[Path, str], may_replace: MayReplace, dry_run: bool) -> list[Embedded]:
    """Write each text as its photo's alt text and description. One failure stops no other."""
    outcomes: list[Embedded] = []
    for batch in _batches(list(texts)):
        outcomes += [Embedded(photo, error=error) for photo, error in batch.errors.items()]
        plans = {photo: _plan(batch, photo, texts[photo], may_replace) for photo in batch.files}
        failures = batch.write({f: tags for plan, _ in plans.values() for f, tags in plan.items()})
        for photo, (plan, kept) in plans.items():
            error = next((failures[file] for file in plan if file in failures), None)
            if not batch.is_picture(photo):
                error = "it is not a picture"
            for file in plan:
                error = error or _put_back(batch.copy_of(file), file, dry_run)
            outcomes.append(
                Embedded(photo, error=error) if error else Embedded(photo, tuple(plan), kept)
            )
    return outcomes


class _Batch:
    """Copies of some photos and their sidecars, for ExifTool to work on.

    Attributes:
        files: Each photo's sidecars, and then the photo itself.
        errors: Why each of the other photos could not be copied.
    """

    def __init__(self, files: Mapping[Path, list[Path]], folder: Path) -> None:
        self.files: dict[Path, list[Path]] = {}
        self.errors: dict[Path, str] = {}
        self._folder = folder
        self._tool = ExifTool(folder)
        self._names: dict[Path, str] = {}  # of the copies
        for photo, its_files in files.items():
            try:
                for file in its_files:
                    name = f"{len(self._names)}{'' if file == photo else SIDECAR}"
                    shutil.copyfile(file, folder / name)
                    self._names[file] = name
                self.files[photo] = its_files
            except OSError as error:
                self.errors[photo] = error.strerror or str(error)
        self._tags = self._read(self._names)

    def copy_of(self, file: Path) -> Path:
        return self._folder / self._names[file]

    def is_picture(self, photo: Path) -> bool:
        return self._tags[photo].get(MEDIA_TYPE, "").startswith("image/")

    def found(self, photo: Path, tags: Sequence[str]) -> Iterator[tuple[Path, str, str]]:
        """The file, name and text of each of these tags that the photo or its sidecars had."""
        for file in self.files[photo]:
            held = self._tags[file]
            yield from ((file, tag, held[tag].strip()) for tag in tags if tag in held)

    def write(self, changes: Mapping[Path, Changes]) -> dict[Path, str]:
        """Change the copies. Returns why, for each that does not then hold its texts."""
        remarks = self._tool.write({self._names[file]: tags for file, tags in changes.items()})
        return {
            file: remarks.get(self._names[file], "ExifTool did not store the text")
            for file, held in self._read(changes).items()
            if any(held.get(tag) != text for tag, text in changes[file].items())
        }

    def _read(self, files: Collection[Path]) -> dict[Path, dict[str, str]]:
        tags = self._tool.read([self._names[file] for file in files]) if files else {}
        return {file: tags[self._names[file]] for file in files}


def _batches(photos: Sequence[Path]) -> Iterator[_Batch]:
    @cache
    def folder_at(path: Path) -> Folder:
        return Folder(path, SUFFIXES | RAW_SUFFIXES)

    def files_of(photo: Path) -> list[Path]:
        """NAME.xmp is nobody's if two pictures have that stem, such as a JPEG and its raw file."""
        folder = folder_at(photo.parent)
        stems = [photo.name] if folder.is_shared(photo.stem) else [photo.name, photo.stem]
        return [*filter(None, (folder.find(stem + SIDECAR) for stem in stems)), photo]

    with tqdm(desc="metadata", total=len(photos), leave=False, disable=None) as progress:
        for start in range(0, len(photos), BATCH):
            files = {photo: files_of(photo) for photo in photos[start : start + BATCH]}
            with tempfile.TemporaryDirectory() as folder:
                yield _Batch(files, Path(folder))
            progress.update(len(files))


def _plan(
    batch: _Batch, photo: Path, text: str, may_replace: MayReplace
) -> tuple[dict[Path, Changes], tuple[str, ...]]:
    """The changes to each of a photo's files, and the tags that keep the owner's text.

    The text goes into the sidecars, or into the photo if it has none. It also takes the place of
    every older text, since programs differ in which of them they show.
    """
    text = text.strip()
    homes = batch.files[photo][:-1] or [photo]
    changes: dict[Path, Changes] = defaultdict(dict)
    kept = []
    for tags in [(ALT_TEXT,), DESCRIPTIONS] if text else [(ALT_TEXT,)]:
        found = list(batch.found(photo, tags))
        older = [(file, tag, old) for file, tag, old in found if old not in ("", text)]
        if not all(may_replace(photo, tag, old) for _, tag, old in older):
            kept.append(tags[0])
            continue
        for file in homes:
            if (file, tags[0], text) not in found:
                changes[file][tags[0]] = text
        for file, tag, old in older:
            if file in homes or not is_placeholder(old, photo.name):
                changes[file][tag] = text if _can_hold(tag, text) else None
    return changes, tuple(kept)


def _can_hold(tag: str, text: str) -> bool:
    """IPTC's encoding is set for all of a file's tags at once, so only ASCII is safe there."""
    return tag != IPTC_CAPTION or (text.isascii() and len(text) <= LONGEST_IPTC_CAPTION)


def _put_back(copy: Path, original: Path, dry_run: bool) -> str | None:
    """Replace a file by its copy, in one step. Returns why that could not be done, if so."""
    if not os.access(original, os.W_OK):
        return f"{original.name} is read-only"
    if dry_run:
        return None
    try:
        with replacing(original, copy.read_bytes()) as new:
            if sys.platform == "darwin":  # where Python cannot copy extended attributes
                subprocess.run(["/bin/cp", "-p", original.absolute(), new], check=True)
                new.write_bytes(copy.read_bytes())
            shutil.copystat(original, new)
            if original.suffix.lower() == SIDECAR:  # photo managers read it again by its date
                new.touch()
    except (OSError, subprocess.CalledProcessError) as error:
        return str(getattr(error, "strerror", error))
    return None
