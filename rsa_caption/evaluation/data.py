"""What is known of a test set's images: reference captions, a table's cells, or object labels."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from rsa_caption.datasets.caption_files import split_named
from rsa_caption.datasets.references import References, load_references
from rsa_caption.errors import InputError
from rsa_caption.evaluation.objects import labelled_objects
from rsa_caption.images.regions import identity, image_exists
from rsa_caption.io.files import parse_json, read_text
from rsa_caption.io.lists import read_list
from rsa_caption.io.names import local_path
from rsa_caption.io.tables import CAPTION_HEADINGS, IMAGE_HEADINGS, heading_of, read_table

TABLES = (".csv", ".tsv", ".xlsx")


@dataclass(frozen=True)
class Data(References):
    """The references, which may be empty lists, and whatever else captions are checked against."""

    cells: dict[Path, dict[str, str]] = field(default_factory=dict)  # a table's, by heading
    objects: dict[Path, set[str]] = field(default_factory=dict)
    objects_file: str = ""
    has_every_object: bool = False  # COCO labels all of its categories, unlike Visual Genome

    def with_labels(self, path: Path) -> Self:
        """With the objects of COCO's instances JSON or Visual Genome's objects JSON."""
        content = parse_json(read_text(path), str(path))
        by_stem = {Path(name).stem: held for name, held in labelled_objects(content, path).items()}
        stems = {image: Path(name).stem for image, name in self.names.items()}
        objects = {image: by_stem[stem] for image, stem in stems.items() if stem in by_stem}
        if not objects:
            raise InputError(f"{path} labels none of the data's images")
        is_coco = isinstance(content, dict)
        return replace(self, objects=objects, objects_file=path.name, has_every_object=is_coco)


def load_data(path: Path, split: str, images: Path | None) -> Data:
    """Read captioned images, a table of products, or COCO instance labels."""
    if path.suffix.lower() in TABLES:
        return _from_table(path, split, images)
    if path.is_file() and (file := read_list(path)).holds_json and '"categories"' in file.text:
        content = parse_json(file.text, str(path))
        if _is_coco_instances(content):
            listed = labelled_objects(content, path)
            found = _on_disk(listed, path, images)
            objects = {image: listed[name] for image, name in found.items()}
            data = _without_captions(path.name, found)
            return replace(data, objects=objects, objects_file=path.name, has_every_object=True)
    return Data(**vars(load_references(path, split, images)))


def _is_coco_instances(content: Any) -> bool:
    """Whether parsed JSON holds COCO's object labels, not its captions."""
    if not isinstance(content, dict) or not content.get("categories"):
        return False
    annotations = content.get("annotations")
    return isinstance(annotations, list) and all(
        isinstance(each, dict) and "caption" not in each for each in annotations
    )


def _from_table(path: Path, split: str, images: Path | None) -> Data:
    wanted = split_named(split, "split")
    optional = {"caption": CAPTION_HEADINGS, "split": ["split"]}
    rows = list(read_table(read_list(path), {"image": IMAGE_HEADINGS}, optional))
    has_splits = any(own.get("split") for _, own, _ in rows)
    listed = {
        own["image"]: {heading_of(heading): cell for heading, cell in others if cell}
        for line, own, others in rows
        if not has_splits or split_named(own["split"], f"{path}, line {line}") == wanted
    }
    found = _on_disk(listed, path, images)
    cells = {image: listed[name] for image, name in found.items() if listed[name]}
    if any("caption" in own for _, own, _ in rows):
        return Data(**vars(load_references(path, split, images)), cells=cells)
    name = f"{path.name}:{wanted}" if has_splits else path.name
    return replace(_without_captions(name, found), cells=cells)


def _on_disk(names: Iterable[str], listed_in: Path, images: Path | None) -> dict[Path, str]:
    """Each listed image that exists, with its name in the list."""
    folders = [images] if images else [listed_in.parent, listed_in.parent / "images"]
    return {
        Path(identity(path)): name
        for name in names
        if (path := next(filter(image_exists, (local_path(name, f) for f in folders)), None))
    }


def _without_captions(name: str, found: dict[Path, str]) -> Data:
    if len(found) < 2:
        raise InputError(
            f"{name} has {len(found)} image(s) on disk, and scores need at least two: "
            "check the split, and give the images' folder with --images"
        )
    names = {image: Path(listed).name for image, listed in found.items()}
    in_order = sorted(names, key=names.__getitem__)
    return Data(name, {image: [] for image in in_order}, frozenset(), names)
