"""Readers for the forms that captioned images come in. The form is told from the content."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from rsa_caption.errors import InputError
from rsa_caption.images.paths import list_images
from rsa_caption.images.regions import image_exists
from rsa_caption.io.files import holds_json, parse_json, read_text
from rsa_caption.io.tables import (
    CAPTION_HEADINGS,
    IMAGE_HEADINGS,
    heading_of,
    local_path,
    read_table,
)

FLICKR8K_CAPTIONS = "Flickr8k.token.txt"
FLICKR8K_LINE = re.compile(r"(.+?)#\d+\t(.*)")
IMAGE_FOLDERS = ("images", "Images", "Flicker8k_Dataset", "../Flicker8k_Dataset")  # sic
SPLITS = {
    **dict.fromkeys(["train", "training", "restval"], "train"),
    **dict.fromkeys(["dev", "val", "valid", "validation"], "dev"),
    **dict.fromkeys(["test", "testing"], "test"),
    "": None,
}


class Example(NamedTuple):
    """One caption as it was written, with its split where the files give one."""

    image: Path
    caption: str
    split: str | None


class _Entry(NamedTuple):
    name: str
    caption: str
    split: str | None = None


def read_examples(path: Path, images: Path | None = None) -> list[Example]:
    """Read Flickr8k, COCO JSON, Karpathy JSON, a table, or a folder with .txt captions."""
    if path.is_dir():
        found = [*path.glob(FLICKR8K_CAPTIONS), *path.glob(f"*/{FLICKR8K_CAPTIONS}")]
        if not found:
            return list(_sidecars(path))
        path = found[0]
    text = read_text(path)
    if holds_json(text, path):
        entries = _json(parse_json(text, str(path)), path)
    elif FLICKR8K_LINE.match(text.lstrip()):
        entries = list(_flickr8k(text, path))
    else:
        entries = list(_table(text, path))
    folder = images or _image_folder(path, [entry.name for entry in entries])
    return [Example(local_path(name, folder), caption, split) for name, caption, split in entries]


def _image_folder(path: Path, names: list[str]) -> Path:
    """The usual place beside the captions file that holds most of a sample of its images."""
    sample = names[:: len(names) // 100 + 1]
    folders = [path.parent / name for name in (".", *IMAGE_FOLDERS)]
    return max(folders, key=lambda at: sum(image_exists(local_path(name, at)) for name in sample))


def _sidecars(folder: Path) -> Iterator[Example]:
    texts = {path.name.casefold(): path for path in folder.iterdir() if path.is_file()}
    for image in list_images(folder):
        sidecar = texts.get(f"{image.name}.txt".casefold()) or texts.get(
            f"{image.stem}.txt".casefold()
        )
        yield Example(image, read_text(sidecar) if sidecar else "", None)


def _flickr8k(text: str, path: Path) -> Iterator[_Entry]:
    splits = {
        name.strip(): split
        for split in ("train", "dev", "test")
        if (listing := path.with_name(f"Flickr_8k.{split}Images.txt")).exists()
        for name in read_text(listing).splitlines()
    }
    for number, line in enumerate(re.split("\r\n?|\n", text), start=1):
        if match := FLICKR8K_LINE.match(line.lstrip()):
            yield _Entry(match[1], match[2], splits.get(match[1], "unlisted" if splits else None))
        elif line.strip():
            raise InputError(f"{path}, line {number}: expected 'photo.jpg#0', a tab and a caption")


def _table(text: str, path: Path) -> Iterator[_Entry]:
    required = {"image": IMAGE_HEADINGS, "caption": CAPTION_HEADINGS}
    for line, row in read_table(text, path, required, {"split": ["split"]}):
        split = split_named(row.get("split", ""), f"{path}, line {line}")
        yield _Entry(row["image"], row["caption"], split)


def _json(data: Any, path: Path) -> list[_Entry]:
    try:
        entries = list(_coco(data) if "annotations" in data else _karpathy(data, path))
    except (KeyError, TypeError, AttributeError) as error:
        lack = f": it lacks {error}" if isinstance(error, KeyError) else ""
        raise InputError(f"{path} is neither COCO caption JSON nor Karpathy JSON{lack}") from None
    return [_Entry(str(name), str(caption or ""), split) for name, caption, split in entries]


def _coco(data: Any) -> Iterator[_Entry]:
    names = {str(image["id"]): image["file_name"] for image in data["images"]}
    for annotation in data["annotations"]:
        yield _Entry(names.get(str(annotation["image_id"]), ""), annotation["caption"])


def _karpathy(data: Any, path: Path) -> Iterator[_Entry]:
    for image in data["images"]:
        name = str(Path(image.get("filepath") or "", image["filename"]))
        split = split_named(image.get("split") or "", f"{path}, image {name}")
        for sentence in image["sentences"]:
            yield _Entry(name, sentence.get("raw") or " ".join(sentence["tokens"]), split)


def split_named(name: str, where: str) -> str | None:
    """Train, dev or test, by any of their usual names."""
    if heading_of(name) not in SPLITS:
        raise InputError(f"{where}: the split {name!r} is not train, dev, val or test")
    return SPLITS[heading_of(name)]
