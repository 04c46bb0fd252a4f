"""Readers for files that list images with their captions. The content decides the format."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from rsa_caption.datasets.own_results import JSON_START, SPREADSHEET_START, is_rejected
from rsa_caption.errors import InputError
from rsa_caption.io.files import json_records, parse_json, read_text
from rsa_caption.io.lists import ListFile, read_list
from rsa_caption.io.tables import (
    CAPTION_HEADINGS,
    IMAGE_HEADINGS,
    find_columns,
    heading_of,
    read_table,
)

FLICKR8K_LINE = re.compile(r"(.+?)#\d+\t(.*)")
NEXT_JSON_LINE = re.compile(r"\}[ \t]*[\r\n]\s*\{")  # within one document, a comma lies between
REQUIRED = {"image": IMAGE_HEADINGS, "caption": CAPTION_HEADINGS}
OPTIONAL = {"split": ["split"], "status": ["status"]}
SPLITS = {
    **dict.fromkeys(["train", "training", "restval"], "train"),
    **dict.fromkeys(["dev", "val", "valid", "validation"], "dev"),
    **dict.fromkeys(["test", "testing"], "test"),
    "": None,
}


class Entry(NamedTuple):
    """One caption, with its image's name as the file writes it."""

    name: str
    caption: str
    split: str | None = None


def read_entries(path: Path) -> list[Entry]:
    """Read Flickr8k, COCO JSON, Karpathy JSON, JSON Lines, a table, or an output of `caption`."""
    file = read_list(path)
    # With --format, our own results may have any name.
    if JSON_START.match(file.text) or (file.holds_json and not SPREADSHEET_START.match(file.text)):
        return _json(file)
    if FLICKR8K_LINE.match(file.text.lstrip()):
        return list(_flickr8k(file))
    return list(_table(file))


def split_named(name: str, where: str) -> str | None:
    """Turn any usual name of a split into "train", "dev" or "test", or None if it is blank."""
    if heading_of(name) not in SPLITS:
        raise InputError(f"{where}: the split {name!r} is not train, dev, val or test")
    return SPLITS[heading_of(name)]


def _flickr8k(file: ListFile) -> Iterator[Entry]:
    splits: dict[str, str] = {}  # by image
    for split in ("train", "dev", "test"):
        listing = file.path.with_name(f"Flickr_8k.{split}Images.txt")
        if listing.exists():
            splits |= {name.strip(): split for name in read_text(listing).splitlines()}
    if_unlisted = "unlisted" if splits else None

    for number, line in enumerate(re.split("\r\n?|\n", file.text), start=1):
        if match := FLICKR8K_LINE.match(line.lstrip()):
            name, caption = match.groups()
            yield Entry(name, caption, splits.get(name, if_unlisted))
        elif line.strip():
            raise InputError(
                f"{file.path}, line {number}: expected 'photo.jpg#0', a tab and a caption"
            )


def _table(file: ListFile) -> Iterator[Entry]:
    for row in read_table(file, REQUIRED, OPTIONAL):
        split = split_named(row.cells.get("split", ""), f"{file.path}, line {row.line}")
        if not is_rejected(row.cells.get("status")):
            yield Entry(row.cells["image"], row.cells["caption"], split)


def _json(file: ListFile) -> list[Entry]:
    if NEXT_JSON_LINE.search(file.text):
        return list(_records(file))
    data = parse_json(file.text, str(file.path))
    first = data[0] if isinstance(data, list) and data else data
    # COCO and Karpathy JSON both have the key "images".
    is_record = isinstance(first, dict) and "images" not in first
    if data == [] or (is_record and find_columns(list(first), REQUIRED)):
        return list(_records(file))
    try:
        entries = list(_coco(data) if "annotations" in data else _karpathy(data, file.path))
    except (KeyError, TypeError, AttributeError) as error:
        lack = f": it lacks {error}" if isinstance(error, KeyError) else ""
        raise InputError(
            f"{file.path} is neither COCO caption JSON, Karpathy JSON nor records of an image "
            f"and its caption{lack}"
        ) from None
    return [Entry(str(entry.name), str(entry.caption or ""), entry.split) for entry in entries]


def _records(file: ListFile) -> Iterator[Entry]:
    """Read JSON records whose keys are a table's headings, as in metadata.jsonl or our results."""
    for where, record in json_records(file.text, file.path):
        values = list(record.values())
        columns = find_columns(list(record), REQUIRED | OPTIONAL)
        fields = {name: values[place] for name, place in columns.items()}
        if "error" in record and "caption" not in fields:  # a file that `caption` could not read
            continue
        if is_rejected(fields.get("status")):
            continue
        written = fields.get("caption") or ""
        captions = written if isinstance(written, list) else [written]
        texts = [fields.get("image"), *captions]
        if "caption" not in fields or not all(isinstance(text, str) for text in texts):
            raise InputError(f'{where}: expected {{"file_name": "a.jpg", "text": "a dog"}}')
        split = split_named(str(fields.get("split") or ""), where)
        for caption in captions:
            yield Entry(fields["image"], caption, split)


def _coco(data: Any) -> Iterator[Entry]:
    names = {str(image["id"]): image["file_name"] for image in data["images"]}
    for annotation in data["annotations"]:
        yield Entry(names.get(str(annotation["image_id"]), ""), annotation["caption"])


def _karpathy(data: Any, path: Path) -> Iterator[Entry]:
    for image in data["images"]:
        name = str(Path(image.get("filepath") or "", image["filename"]))
        split = split_named(image.get("split") or "", f"{path}, image {name}")
        for sentence in image["sentences"]:
            yield Entry(name, sentence.get("raw") or " ".join(sentence["tokens"]), split)
