"""Images with the captions that people wrote, from a file that lists them or from a folder."""

import logging
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from rsa_caption.datasets.caption_files import SPLITS, Entry, read_entries
from rsa_caption.datasets.folders import group_of_inputs
from rsa_caption.datasets.own_results import stored_results
from rsa_caption.images.paths import SUFFIXES, list_images
from rsa_caption.images.regions import image_exists, split_region
from rsa_caption.io.files import read_text
from rsa_caption.io.names import folded_name, local_path
from rsa_caption.io.tables import heading_of

FLICKR8K_CAPTIONS = "Flickr8k.token.txt"
IMAGE_FOLDERS = ("images", "Images", "Flicker8k_Dataset", "../Flicker8k_Dataset")  # sic
METADATA_FILES = ("metadata.jsonl", "metadata.csv")  # as in a Hugging Face image folder
SIDECAR_SUFFIXES = (".txt", ".caption")
NOT_PROSE = re.compile(rb"\A\s*[<{\[]|[\x00-\x08]")  # XML, JSON or binary

log = logging.getLogger(__name__)


class Example(NamedTuple):
    """One caption as it was written, with its split where the files give one."""

    image: Path
    caption: str
    split: str | None


def read_examples(path: Path, images: Path | None = None, flat: bool = False) -> list[Example]:
    """Read a file of captions, or a folder of captioned pictures.

    Args:
        path: The file or the folder.
        images: The folder that a file's names start from, if it is not a usual one.
        flat: Read only a folder's own pictures and .txt files, as the first release did.
    """
    if not path.is_dir():
        return _from_file(path, images)
    flickr8k = [*path.glob(FLICKR8K_CAPTIONS), *path.glob(f"*/{FLICKR8K_CAPTIONS}")]
    if flickr8k:
        return _from_file(flickr8k[0], images)
    if flat:
        return list(read_sidecars(list_images(path), [".txt"]))
    return _from_folder(path)


def _from_file(path: Path, images: Path | None) -> list[Example]:
    stored = stored_results(path)
    entries = (
        read_entries(path)
        if stored.captions is None
        else [Entry(*each) for each in stored.captions]
    )
    folder = images or _image_folder(path, [entry.name for entry in entries])
    known = {} if images else stored.photos

    def photo(name: str) -> Path:
        is_there = name in known and image_exists(known[name])
        return known[name] if is_there else local_path(name, folder)

    return [Example(photo(each.name), each.caption, each.split) for each in entries]


def _image_folder(path: Path, names: list[str]) -> Path:
    """Of the usual folders near a captions file, choose the one that has most of its images."""
    sample = names[:: len(names) // 100 + 1]

    def images_in(folder: Path) -> int:
        files = (split_region(local_path(name, folder))[0] for name in sample)
        return len([file for file in files if os.path.lexists(file)])

    return max((path.parent / name for name in (".", *IMAGE_FOLDERS)), key=images_in)


def _from_folder(root: Path) -> list[Example]:
    """Read a folder's captions. A picture's own text file overrides a metadata file's line."""
    pictures = [member.path for member in group_of_inputs([str(root)], recursive=True).members]
    beside = list(read_sidecars(pictures, SIDECAR_SUFFIXES))
    listed = [each for path in _metadata_files(root, pictures) for each in _from_file(path, None)]
    with_own_text = {example.image for example in beside if example.caption.strip()}
    listed = [example for example in listed if example.image not in with_own_text]
    listed_images = {example.image for example in listed}
    examples = [example for example in beside if example.image not in listed_images]
    examples = _with_other_sidecars(examples) + listed
    return [each._replace(split=each.split or _split_of(each.image, root)) for each in examples]


def _with_other_sidecars(examples: list[Example]) -> list[Example]:
    """Fill in missing captions from the commonest other kind of text file beside the pictures."""
    bare = [example.image for example in examples if not example.caption.strip()]
    stems = {picture.parent / name for picture in bare for name in (picture.name, picture.stem)}
    files = (file for folder in {each.parent for each in bare} for file in folder.iterdir())
    beside = (file for file in files if file.parent / file.stem in stems)
    counts = Counter(file.suffix.lower() for file in sorted(beside) if _is_prose(file))
    if not counts:
        return examples
    ((suffix, count),) = counts.most_common(1)
    log.warning("note: %d picture(s) have no .txt file, so their %s files are read", count, suffix)
    found = {example.image: example for example in read_sidecars(bare, [suffix])}
    return [found.get(example.image, example) for example in examples]


def _is_prose(file: Path) -> bool:
    if file.suffix.lower() in ("", *SUFFIXES, *SIDECAR_SUFFIXES) or not file.is_file():
        return False
    with file.open("rb") as opened:
        return not NOT_PROSE.search(opened.read(1_000))


def _metadata_files(root: Path, pictures: list[Path]) -> Iterator[Path]:
    """Find the metadata files between the root and each picture, at most one in a folder."""
    folders = {root}
    for folder in {picture.parent for picture in pictures}:
        folders.update(each for each in (folder, *folder.parents) if each.is_relative_to(root))
    for folder in sorted(folders):
        present = [folder / name for name in METADATA_FILES if (folder / name).is_file()]
        yield from present[:1]


def _split_of(image: Path, root: Path) -> str | None:
    """The split that the image's top subfolder names, such as train/ or val/, if it names one."""
    if not image.parent.is_relative_to(root) or image.parent == root:
        return None
    return SPLITS.get(heading_of(image.relative_to(root).parts[0]))


def read_sidecars(pictures: list[Path], suffixes: Sequence[str]) -> Iterator[Example]:
    """Each picture, with the first text file beside it. The caption is empty if it has none."""

    @cache
    def files_in(folder: Path) -> dict[str, Path]:
        files = (entry for entry in os.scandir(folder) if os.path.isfile(entry))  # noqa: PTH113
        return {folded_name(entry.name): Path(entry) for entry in files}

    for picture in pictures:
        files = files_in(picture.parent)
        stems = (picture.name, picture.stem)
        names = [folded_name(stem + suffix) for suffix in suffixes for stem in stems]
        sidecars = [files[name] for name in names if name in files]
        yield Example(picture, read_text(sidecars[0]) if sidecars else "", None)
