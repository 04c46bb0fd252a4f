"""What is known of a test set's images: reference captions, a table's cells, or object labels."""

import logging
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from rsa_caption.datasets.caption_files import split_named
from rsa_caption.datasets.captions import Example, read_examples
from rsa_caption.errors import InputError
from rsa_caption.evaluation.objects import labelled_objects
from rsa_caption.images.regions import identity, image_exists
from rsa_caption.io.files import parse_json, read_text
from rsa_caption.io.lists import read_list
from rsa_caption.io.names import local_path
from rsa_caption.io.tables import CAPTION_HEADINGS, IMAGE_HEADINGS, heading_of, read_table
from rsa_caption.speakers.normalising import normalise

TABLES = (".csv", ".tsv", ".xlsx")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Data:
    """One split of a data set. Its images go by their resolved paths."""

    name: str
    captions: dict[Path, list[str]]  # normalised, perhaps none, in the order of the names
    words: frozenset[str]  # of the whole set, whatever the split
    names: dict[Path, str]  # as the data writes them, since a link may lead to another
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


def load_data(path: Path, split: str, images: Path | None = None) -> Data:
    """Read captioned images in any training format, a table of products, or COCO instances."""
    wanted = split_named(split, "split")
    if path.suffix.lower() in TABLES:
        return _from_table(path, wanted, images)
    if path.is_file() and (file := read_list(path)).holds_json and '"categories"' in file.text:
        content = parse_json(file.text, str(path))
        if _is_coco_instances(content):
            labels = labelled_objects(content, path)
            held = {_located(name, path, images): labels[name] for name in labels}
            data = _one_split(path, [Example(i, "", None) for i in held], wanted, captioned=False)
            objects = {Path(identity(i)): held[i] for i in held if image_exists(i)}
            return replace(data, objects=objects, objects_file=path.name, has_every_object=True)
    return _one_split(path, read_examples(path, images), wanted)


def _is_coco_instances(content: Any) -> bool:
    """Whether parsed JSON holds COCO's object labels, not its captions."""
    if not isinstance(content, dict) or not content.get("categories"):
        return False
    annotations = content.get("annotations")
    return isinstance(annotations, list) and all(
        isinstance(each, dict) and "caption" not in each for each in annotations
    )


def _from_table(path: Path, wanted: str | None, images: Path | None) -> Data:
    optional = {"caption": CAPTION_HEADINGS, "split": ["split"]}
    rows = list(read_table(read_list(path), {"image": IMAGE_HEADINGS}, optional))
    has_splits = any(own.get("split") for _, own, _ in rows)
    listed, cells = [], {}
    for line, own, others in rows:
        image = _located(own["image"], path, images)
        split = split_named(own.get("split", ""), f"{path}, line {line}")
        listed.append(Example(image, "", split))
        filled = {heading_of(heading): cell for heading, cell in others if cell}
        if filled and image_exists(image) and (split == wanted or not has_splits):
            cells[Path(identity(image))] = filled
    captioned = any("caption" in own for _, own, _ in rows)
    examples = read_examples(path, images) if captioned else listed
    return replace(_one_split(path, examples, wanted, captioned), cells=cells)


def _located(name: str, listed_in: Path, images: Path | None) -> Path:
    """Where a listed image is, or else where it should be."""
    folders = [images] if images else [listed_in.parent, listed_in.parent / "images"]
    places = [local_path(name, folder) for folder in folders]
    return next(filter(image_exists, places), places[0])


def _one_split(
    path: Path, examples: list[Example], wanted: str | None, captioned: bool = True
) -> Data:
    """The split's images that are on disk. A file that names no splits is taken whole."""
    examples = [example._replace(caption=normalise(example.caption)) for example in examples]
    has_splits = any(example.split for example in examples)
    name = f"{path.resolve().name}:{wanted}" if has_splits else path.resolve().name
    captions: dict[Path, list[str]] = {}
    names = {}
    missing = set()
    for listed, caption, split in examples:
        if (captioned and not caption) or (has_splits and split != wanted):
            continue
        if image_exists(listed):
            image = Path(identity(listed))
            captions.setdefault(image, []).extend([caption] if captioned else [])
            names[image] = listed.name
        else:
            missing.add(listed)
    if len(captions) < 2:
        raise InputError(
            f"{name} has {len(captions)} {'captioned ' if captioned else ''}image(s) on disk, and "
            "scores need at least two: check the split, and give the images' folder with --images"
        )
    if missing:
        log.warning("%s: skipped %d missing image(s), such as %s", name, len(missing), min(missing))
    words = frozenset(word for example in examples for word in example.caption.split())
    in_order = {image: captions[image] for image in sorted(captions, key=names.__getitem__)}
    return Data(name, in_order, words, names)
