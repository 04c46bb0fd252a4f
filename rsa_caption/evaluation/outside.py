"""Captions that another tool wrote, matched to a test set's items."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath

from rsa_caption.datasets.groups import GROUP_HEADINGS
from rsa_caption.errors import InputError
from rsa_caption.evaluation.systems import System, Written
from rsa_caption.evaluation.testset import TestSet
from rsa_caption.images.regions import identity
from rsa_caption.io.files import holds_json, json_records, read_text
from rsa_caption.io.tables import CAPTION_HEADINGS, IMAGE_HEADINGS, local_path, read_table


def outside_system(path: Path, test: TestSet, baseline: str | None) -> System:
    """Read records of `image`, `caption` and optionally `group`, as JSON or as a table.

    An image is its path from the file's folder, or its file name, or COCO's `image_id`.
    """
    known = defaultdict[str, set[Path]](set)
    for image, name in test.references.names.items():
        number = Path(name).stem.rpartition("_")[2]  # COCO ends a file's name with its padded id
        for key in {str(image), name, Path(name).stem, number.lstrip("0") or "0"}:
            known[key].add(image)
    written = defaultdict[tuple[Path, str], set[str]](set)
    for where, name, group, caption in _records(path):
        images = known[identity(local_path(name, path.parent))]
        images = images or known[PureWindowsPath(name).name]
        if len(images) > 1:
            raise InputError(f"{where}: several images are called {name}: give its path")
        for image in images:
            written[image, group].add(caption)
            written[image, ""].add(caption)

    captions: list[str] = []
    for image, item in zip(test.targets, test.items, strict=True):
        group = str(test.ids[item.cluster])
        found = written[image, group] or written[image, ""]
        if len(found) != 1:
            count = "several captions" if found else "no caption"
            raise InputError(
                f"{path} has {count} for {test.references.names[image]} in the group {group}"
            )
        captions += found
    digest = hashlib.sha256(json.dumps(captions).encode()).hexdigest()[:12]
    signature = f"file={path.name}#{digest}"
    return System(path.name, "given", {}, signature, lambda: list(map(Written, captions)), baseline)


def _records(path: Path) -> Iterator[tuple[str, str, str, str]]:
    text = read_text(path)
    if not holds_json(text, path):
        required = {"image": (*IMAGE_HEADINGS, "image id"), "caption": CAPTION_HEADINGS}
        for line, row in read_table(text, path, required, {"group": GROUP_HEADINGS}):
            yield f"{path}, line {line}", row["image"], row.get("group", ""), row["caption"]
        return
    for where, record in json_records(text, path):
        name = record.get("image", record.get("image_id"))
        if name is not None and isinstance(record.get("caption"), str):
            yield where, str(name), str(record.get("group", "")), record["caption"]
        elif "error" not in record:
            raise InputError(f'{where}: expected {{"image": "a.jpg", "caption": "a dog"}}')
