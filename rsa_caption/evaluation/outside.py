"""Captions that another tool wrote, matched to a test set's targets."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import Any

from rsa_caption.datasets.photo_table import GROUP_HEADINGS
from rsa_caption.errors import InputError
from rsa_caption.evaluation.systems import System
from rsa_caption.evaluation.testset import TestSet
from rsa_caption.images.regions import identity
from rsa_caption.io.files import half_a_character, json_records
from rsa_caption.io.lists import read_list
from rsa_caption.io.names import check_file_name, composed, local_path
from rsa_caption.io.tables import CAPTION_HEADINGS, IMAGE_HEADINGS, read_table

ANY_GROUP = ""


def outside_system(path: Path, test: TestSet, baseline: str | None) -> System:
    """Read records of `image`, `caption` and optionally `group`, as JSON or as a table.

    An image is its path from the file's folder, or its file name, or COCO's `image_id`.
    """
    written = _captions_by_image(path, test.data.names)
    captions: list[str] = []
    for image, name, cluster in zip(test.targets, test.names, test.cluster_of, strict=True):
        group = str(test.ids[cluster])
        found = written[image, group] or written[image, ANY_GROUP]
        if len(found) != 1:
            count = "several captions" if found else "no caption"
            raise InputError(f"{path} has {count} for {name} in the group {group}")
        captions += found
    digest = hashlib.sha256(json.dumps(captions).encode()).hexdigest()[:12]
    return System(path.name, "given", f"file={path.name}#{digest}", captions, baseline=baseline)


def _captions_by_image(
    path: Path, names: dict[Path, str]
) -> defaultdict[tuple[Path, str], set[str]]:
    """By image and group."""
    by_name = defaultdict[str, set[Path]](set)
    by_number = defaultdict[str, set[Path]](set)
    for image, name in names.items():
        stem = Path(name).stem
        by_name[composed(name)].add(image)
        by_name[composed(stem)].add(image)
        padded_id = stem.rpartition("_")[2]  # COCO ends a file's name with it
        by_number[padded_id.lstrip("0") or "0"].add(image)

    written = defaultdict[tuple[Path, str], set[str]](set)
    for where, record in _records(path):
        if "error" in record and not isinstance(record.get("caption"), str):
            continue  # our own record of a photo that failed
        given, caption = _image_and_caption(record, where)
        at_path = Path(identity(local_path(given, path.parent)))
        name = composed(PureWindowsPath(given).name)
        images = {at_path} if at_path in names else by_name[name] or by_number[name]
        if len(images) > 1:
            raise InputError(f"{where}: several images are called {given}: give its path")
        for image in images:
            written[image, str(record.get("group", ANY_GROUP))].add(caption)
            written[image, ANY_GROUP].add(caption)
    return written


def _records(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each record of JSON or row of a table, with its place in the file."""
    file = read_list(path)
    if file.holds_json:
        return json_records(file.text, path)
    required = {"image": (*IMAGE_HEADINGS, "image id"), "caption": CAPTION_HEADINGS}
    rows = read_table(file, required, {"group": GROUP_HEADINGS})
    return ((f"{path}, line {row.line}", row.cells) for row in rows)


def _image_and_caption(record: dict[str, Any], where: str) -> tuple[str, str]:
    image = record.get("image", record.get("image_id"))
    caption = record.get("caption")
    if image is None or not isinstance(caption, str):
        raise InputError(f'{where}: expected {{"image": "a.jpg", "caption": "a dog"}}')
    check_file_name(str(image), where)
    try:
        caption.encode()
    except UnicodeEncodeError as error:
        raise half_a_character(error, where) from None
    return str(image), caption
