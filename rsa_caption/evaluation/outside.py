"""Captions that another tool wrote, matched to a test set's items."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from rsa_caption.datasets.photo_table import GROUP_HEADINGS
from rsa_caption.errors import InputError
from rsa_caption.evaluation.systems import System, Written
from rsa_caption.evaluation.testset import TestSet
from rsa_caption.images.regions import identity
from rsa_caption.io.files import half_a_character, json_records
from rsa_caption.io.lists import ListFile, read_list
from rsa_caption.io.names import check_file_name, composed, local_path
from rsa_caption.io.tables import CAPTION_HEADINGS, IMAGE_HEADINGS, read_table

ANY_GROUP = ""


class _Given(NamedTuple):
    """One caption of the file."""

    where: str
    name: str
    group: str
    caption: str


def outside_system(path: Path, test: TestSet, baseline: str | None) -> System:
    """Read records of `image`, `caption` and optionally `group`, as JSON or as a table.

    An image is its path from the file's folder, or its file name, or COCO's `image_id`.
    """
    written = _captions_by_image(path, test.references.names)
    captions: list[str] = []
    for image, item in zip(test.targets, test.items, strict=True):
        group = str(test.ids[item.cluster])
        found = written[image, group] or written[image, ANY_GROUP]
        if len(found) != 1:
            count = "several captions" if found else "no caption"
            raise InputError(
                f"{path} has {count} for {test.references.names[image]} in the group {group}"
            )
        captions += found
    digest = hashlib.sha256(json.dumps(captions).encode()).hexdigest()[:12]
    signature = f"file={path.name}#{digest}"
    return System(path.name, "given", {}, signature, lambda: list(map(Written, captions)), baseline)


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
    file = read_list(path)
    for given in _from_json(file) if file.holds_json else _from_table(file):
        check_file_name(given.name, given.where)
        at_path = Path(identity(local_path(given.name, path.parent)))
        name = composed(PureWindowsPath(given.name).name)
        images = {at_path} if at_path in names else by_name[name] or by_number[name]
        if len(images) > 1:
            raise InputError(
                f"{given.where}: several images are called {given.name}: give its path"
            )
        for image in images:
            written[image, given.group].add(given.caption)
            written[image, ANY_GROUP].add(given.caption)
    return written


def _from_table(file: ListFile) -> Iterator[_Given]:
    required = {"image": (*IMAGE_HEADINGS, "image id"), "caption": CAPTION_HEADINGS}
    for row in read_table(file, required, {"group": GROUP_HEADINGS}):
        where = f"{file.path}, line {row.line}"
        group = row.cells.get("group", ANY_GROUP)
        yield _Given(where, row.cells["image"], group, row.cells["caption"])


def _from_json(file: ListFile) -> Iterator[_Given]:
    for where, record in json_records(file.text, file.path):
        name = record.get("image", record.get("image_id"))
        caption = record.get("caption")
        if name is not None and isinstance(caption, str):
            try:
                caption.encode()
            except UnicodeEncodeError as error:
                raise half_a_character(error, where) from None
            yield _Given(where, str(name), str(record.get("group", ANY_GROUP)), caption)
        elif "error" not in record:
            raise InputError(f'{where}: expected {{"image": "a.jpg", "caption": "a dog"}}')
