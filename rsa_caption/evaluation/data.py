"""What is known of a test set's images: reference captions, a table's cells, or object labels."""

from dataclasses import dataclass, field
from pathlib import Path

from rsa_caption.datasets.caption_files import split_named
from rsa_caption.datasets.references import References, load_references
from rsa_caption.errors import InputError
from rsa_caption.evaluation.objects import is_coco_instances, read_instances
from rsa_caption.images.regions import identity, image_exists
from rsa_caption.io.files import parse_json
from rsa_caption.io.lists import read_list
from rsa_caption.io.names import local_path
from rsa_caption.io.tables import (
    CAPTION_HEADINGS,
    IMAGE_HEADINGS,
    heading_of,
    read_table,
)

TABLES = (".csv", ".tsv", ".xlsx")


@dataclass(frozen=True)
class Facts:
    """What captions are checked against. Both are by image, and either may be empty.

    Attributes:
        cells: The image's row of a table, by heading in lower case.
        objects: Every COCO category that the image holds.
    """

    cells: dict[Path, dict[str, str]] = field(default_factory=dict)
    objects: dict[Path, set[str]] = field(default_factory=dict)


def load_data(data: Path, split: str, images: Path | None) -> tuple[References, Facts]:
    """Read captioned images, a table of products, or COCO instance labels.

    The last two have no reference captions, so each image gets an empty list of them.
    """
    if data.suffix.lower() in TABLES:
        return _from_table(data, split, images)
    if data.is_file() and (file := read_list(data)).holds_json and '"categories"' in file.text:
        content = parse_json(file.text, str(data))
        if is_coco_instances(content):
            return _from_instances(read_instances(content, data), data, images)
    return load_references(data, split, images), Facts()


def _from_table(path: Path, split: str, images: Path | None) -> tuple[References, Facts]:
    wanted = split_named(split, "split")
    optional = {"caption": CAPTION_HEADINGS, "split": ["split"]}
    rows = list(read_table(read_list(path), {"image": IMAGE_HEADINGS}, optional))
    has_splits = any(own.get("split") for _, own, _ in rows)
    cells = {}
    names = {}
    for line, own, others in rows:
        if has_splits and split_named(own["split"], f"{path}, line {line}") != wanted:
            continue
        if image := _find(own["image"], path, images):
            cells[image] = {heading_of(heading): cell for heading, cell in others if cell}
            names[image] = Path(own["image"]).name
    facts = Facts(cells=cells if any(cells.values()) else {})
    if any("caption" in own for _, own, _ in rows):
        return load_references(path, split, images), facts
    name = f"{path.name}:{wanted}" if has_splits else path.name
    return _without_captions(name, names), facts


def _from_instances(
    labels: dict[str, set[str]], path: Path, images: Path | None
) -> tuple[References, Facts]:
    objects = {}
    names = {}
    for name, categories in labels.items():
        if image := _find(name, path, images):
            objects[image] = categories
            names[image] = Path(name).name
    return _without_captions(path.name, names), Facts(objects=objects)


def _find(name: str, listed_in: Path, images: Path | None) -> Path | None:
    folders = [images] if images else [listed_in.parent, listed_in.parent / "images"]
    for folder in folders:
        if image_exists(path := local_path(name, folder)):
            return Path(identity(path))
    return None


def _without_captions(name: str, names: dict[Path, str]) -> References:
    if len(names) < 2:
        raise InputError(
            f"{name} has {len(names)} image(s) on disk, and scores need at least two: "
            "check the split, and give the images' folder with --images"
        )
    in_order = sorted(names, key=names.__getitem__)
    return References(name, {image: [] for image in in_order}, frozenset(), names)
