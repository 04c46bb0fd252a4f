"""Captions into the photos' own metadata."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from tqdm import tqdm

from rsa_caption.collection.export.exiftool import (
    ALT_TEXT,
    DESCRIPTION,
    MEDIA_TYPE,
    OLDER_DESCRIPTIONS,
    ExifTool,
    Tags,
)
from rsa_caption.io.files import write_atomically

BATCH = 32  # photos for one start of ExifTool
TAGS = (ALT_TEXT, DESCRIPTION)

MayReplace = Callable[[Path, str, str], bool]  # is asked of a photo, a tag and the text it holds


@dataclass(frozen=True)
class Embedded:
    """What became of one photo.

    Attributes:
        written: The tags that got the text.
        kept: The tags that did not, since the photo has another text there.
    """

    path: Path
    written: tuple[str, ...] = ()
    kept: tuple[str, ...] = ()
    error: str | None = None


def embed(texts: Mapping[Path, str], may_replace: MayReplace, dry_run: bool) -> list[Embedded]:
    """Write each text as its photo's alt text and description. One failure stops no other."""
    paths = list(texts)
    outcomes: list[Embedded] = []
    with tqdm(desc="export", total=len(paths), leave=False, disable=None) as progress:
        for start in range(0, len(paths), BATCH):
            batch = {path: texts[path] for path in paths[start : start + BATCH]}
            with tempfile.TemporaryDirectory() as folder:
                outcomes += _embed_batch(batch, Path(folder), may_replace, dry_run)
            progress.update(len(batch))
    return outcomes


def _embed_batch(
    texts: Mapping[Path, str], folder: Path, may_replace: MayReplace, dry_run: bool
) -> Iterator[Embedded]:
    """A photo is replaced by its copy, in one step, once the copy is seen to hold the text."""
    tool = ExifTool(folder)
    originals = {}  # by the copy's name
    for number, path in enumerate(texts):
        try:
            shutil.copyfile(path, folder / str(number))
            originals[str(number)] = path
        except OSError as error:
            yield Embedded(path, error=error.strerror or str(error))
    if not originals:
        return

    before = tool.read(list(originals))
    changes = {
        name: _changes(path, before[name], texts[path], may_replace)
        for name, path in originals.items()
    }
    remarks = tool.write({name: tags for name, tags in changes.items() if tags})
    after = tool.read(list(originals))

    for name, path in originals.items():
        written = tuple(changes[name])
        holding = [tag for tag in TAGS if after[name].get(tag) == texts[path]]
        failure = None
        if not before[name].get(MEDIA_TYPE, "").startswith("image/"):
            failure = "it is not a picture"
        elif not set(written).issubset(holding):
            failure = remarks.get(name, "ExifTool did not store the text")
        elif written:
            failure = _put_back(folder / name, path, dry_run)
        if failure:
            yield Embedded(path, error=failure)
        else:
            yield Embedded(path, written, kept=tuple(tag for tag in TAGS if tag not in holding))


def _changes(path: Path, found: Tags, text: str, may_replace: MayReplace) -> Tags:
    changes = {}
    for tag in TAGS:
        # An older description is not changed, but programs would show a new one in its place.
        in_the_way = OLDER_DESCRIPTIONS if tag == DESCRIPTION and tag not in found else (tag,)
        is_free = (may_replace(path, each, found.get(each, "")) for each in in_the_way)
        if found.get(tag) != text and all(is_free):
            changes[tag] = text
    return changes


def _put_back(copy: Path, original: Path, dry_run: bool) -> str | None:
    """Returns why it could not be done, if so."""
    if not os.access(original, os.W_OK):
        return "the file is read-only"
    if not dry_run:
        try:
            write_atomically(original, copy.read_bytes())
        except OSError as error:
            return error.strerror
    return None
