"""The texts in photos' own metadata, which includes their XMP sidecars."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path

from tqdm import tqdm

from rsa_caption.collection.export.exiftool import (
    ALT_TEXT,
    DESCRIPTIONS,
    IPTC_CAPTION,
    MEDIA_TYPE,
    SIDECAR,
    Changes,
    ExifTool,
    Tags,
)
from rsa_caption.collection.placeholders import is_placeholder
from rsa_caption.collection.sidecars import Folder
from rsa_caption.images.paths import RAW_SUFFIXES, SUFFIXES
from rsa_caption.io.files import replacing

BATCH = 32  # photos for one start of ExifTool
LONGEST_ALT_TEXT = 250  # characters, by IPTC
LONGEST_IPTC_CAPTION = 2_000

MayReplace = Callable[[Path, str, str], bool]  # is asked of a photo, a tag and the text it holds


@dataclass
class TaggedPhoto:
    """A photo's metadata, and what an export made of it.

    Attributes:
        files: The photo's sidecars, and then the photo itself.
        tags: What each of those files held. Empty if one could not be read.
        changes: For each file that gets the text, the tags to change.
        removed: Whether it held a text that was withdrawn.
        kept: The tags that do not get the text, since the photo has another one there.
    """

    path: Path
    files: list[Path]
    tags: dict[Path, Tags] = field(default_factory=dict)
    changes: dict[Path, Changes] = field(default_factory=dict)
    removed: bool = False
    kept: list[str] = field(default_factory=list)
    error: str | None = None

    def found(self, names: Sequence[str]) -> Iterator[tuple[Path, str, str]]:
        """The file, name and text of each of these tags that the photo or its sidecars held."""
        for file, held in self.tags.items():
            yield from ((file, name, held[name].strip()) for name in names if name in held)


def read_texts(photos: Sequence[Path]) -> dict[Path, str]:
    """The alt text, or else the description, of each photo that has one.

    An empty alt text is given too: it says that the photo is decorative.
    """
    texts = {}
    for _, batch in _batches(photos):
        for photo in batch:
            alt_texts = [text for _, _, text in photo.found([ALT_TEXT])]
            descriptions = [text for _, _, text in photo.found(DESCRIPTIONS) if text]
            descriptions.sort(key=partial(is_placeholder, image=photo.path.name))
            if alt_texts or descriptions:
                texts[photo.path] = (alt_texts or descriptions)[0]
    return texts


def embed(
    texts: Mapping[Path, str | None],
    may_replace: MayReplace,
    dry_run: bool,
    is_withdrawn: Callable[[Path, str], bool] = lambda _photo, _text: False,
) -> list[TaggedPhoto]:
    """Write each text as its photo's alt text and description. One failure stops no other.

    Every photo loses its withdrawn texts. If its text is None, nothing else happens to it.
    """
    photos = []
    for tool, batch in _batches(list(texts)):
        for photo in batch:
            for file, tag, old in photo.found([ALT_TEXT, *DESCRIPTIONS]):
                if is_withdrawn(photo.path, old):
                    photo.changes.setdefault(file, {})[tag] = None
                    photo.removed = True
            if not photo.error and (text := texts[photo.path]) is not None:
                _plan(photo, text.strip(), may_replace)
        failures = tool.write({file: tags for each in batch for file, tags in each.changes.items()})
        for photo in batch:
            for file in photo.changes:
                photo.error = photo.error or failures.get(file)
            for file in photo.changes:
                photo.error = photo.error or _put_back(tool.copies[file], file, dry_run)
        photos += batch
    return photos


def _batches(paths: Sequence[Path]) -> Iterator[tuple[ExifTool, list[TaggedPhoto]]]:
    """A few photos at a time, with their tags and the tool that has their copies."""

    @cache
    def folder_at(path: Path) -> Folder:
        return Folder(path, SUFFIXES | RAW_SUFFIXES)

    def files_of(photo: Path) -> list[Path]:
        """NAME.xmp is nobody's if two pictures have that stem, such as a JPEG and its raw file."""
        folder = folder_at(photo.parent)
        stems = [photo.name] if folder.is_shared(photo.stem) else [photo.name, photo.stem]
        return [*filter(None, (folder.find(stem + SIDECAR) for stem in stems)), photo]

    with tqdm(desc="metadata", total=len(paths), leave=False, disable=None) as progress:
        for start in range(0, len(paths), BATCH):
            batch = [TaggedPhoto(path, files_of(path)) for path in paths[start : start + BATCH]]
            with tempfile.TemporaryDirectory() as folder:
                tool = ExifTool(Path(folder))
                _read_tags(batch, tool)
                yield tool, batch
            progress.update(len(batch))


def _read_tags(photos: Sequence[TaggedPhoto], tool: ExifTool) -> None:
    for photo in photos:
        try:
            for file in photo.files:
                tool.copy(file)
        except OSError as error:
            photo.error = error.strerror or str(error)
    tags = tool.read(tool.copies)
    for photo in photos:
        photo.tags = {} if photo.error else {file: tags[file] for file in photo.files}


def _plan(photo: TaggedPhoto, text: str, may_replace: MayReplace) -> None:
    """Fill in the changes to the photo's files, and the tags that keep the owner's text.

    The text goes into the sidecars, or into the photo if it has none. It also takes the place of
    every older text, since programs differ in which of them they show.
    """
    if not photo.tags[photo.path].get(MEDIA_TYPE, "").startswith("image/"):
        photo.error = "it is not a picture"
        return
    homes = photo.files[:-1] or [photo.path]
    for tags in [(ALT_TEXT,), DESCRIPTIONS] if text else [(ALT_TEXT,)]:
        found = list(photo.found(tags))
        older = [(file, tag, old) for file, tag, old in found if old not in ("", text)]
        if not all(may_replace(photo.path, tag, old) for _, tag, old in older):
            photo.kept.append(tags[0])
            continue
        for file in homes:
            if (file, tags[0], text) not in found:
                photo.changes.setdefault(file, {})[tags[0]] = text
        for file, tag, old in older:
            if file in homes or not is_placeholder(old, photo.path.name):
                photo.changes.setdefault(file, {})[tag] = text if _can_hold(tag, text) else None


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
