"""Which objects an image holds: by the nouns of its captions, or by a file of labels."""

import re
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from rsa_caption.errors import InputError
from rsa_caption.io.files import parse_json, read_text

IRREGULAR = {"child": "children", "goose": "geese", "knife": "knives", "calf": "calves"}
OUR_NAMES = {"orange": "orange fruit"}  # for COCO's; in a caption, "orange" is mostly a colour


class Labels(NamedTuple):
    """The objects that a file gives for each image."""

    source: str
    objects: dict[Path, set[str]]
    is_complete: bool  # every COCO category in an image is labelled


def objects_named(captions: Iterable[str]) -> set[str]:
    """The COCO categories that normalised captions mention. "A hot dog" is not a dog."""
    pattern, category = _names()
    return {category[name] for name in pattern.findall("\n".join(captions).replace("-", " "))}


def is_coco_instances(content: Any) -> bool:
    """Whether parsed JSON holds COCO's object labels, not its captions."""
    if not isinstance(content, dict) or not content.get("categories"):
        return False
    annotations = content.get("annotations")
    return isinstance(annotations, list) and all(
        isinstance(each, dict) and "caption" not in each for each in annotations
    )


def read_instances(content: Any, path: Path) -> dict[str, set[str]]:
    """The categories in each file of COCO's instances JSON, named as `objects_named` does."""
    try:
        files = {image["id"]: image["file_name"] for image in content["images"]}
        categories = {each["id"]: each["name"] for each in content["categories"]}
        labels: dict[str, set[str]] = {name: set() for name in files.values()}
        for box in content["annotations"]:
            category = categories[box["category_id"]]
            labels[files[box["image_id"]]].add(OUR_NAMES.get(category, category))
    except (KeyError, TypeError, AttributeError):
        raise InputError(f"{path} is neither COCO instances nor Visual Genome objects") from None
    return labels


def read_labels(path: Path, names: Mapping[Path, str]) -> Labels:
    """Each image's objects, from COCO's instances JSON or Visual Genome's objects JSON."""
    content = parse_json(read_text(path), str(path))
    is_coco = isinstance(content, dict)
    if is_coco:
        by_stem = {Path(name).stem: held for name, held in read_instances(content, path).items()}
    else:
        by_stem = _visual_genome(content, path)
    stems = {image: Path(name).stem for image, name in names.items()}
    objects = {image: by_stem[stem] for image, stem in stems.items() if stem in by_stem}
    if not objects:
        raise InputError(f"{path} labels none of the data's images")
    return Labels(path.name, objects, is_complete=is_coco)


def _visual_genome(content: Any, path: Path) -> dict[str, set[str]]:
    try:
        return {
            str(image["image_id"]): {
                name.lower() for thing in image["objects"] for name in thing["names"]
            }
            for image in content
        }
    except (KeyError, TypeError, AttributeError):
        raise InputError(f"{path} is neither COCO instances nor Visual Genome objects") from None


@cache
def _names() -> tuple[re.Pattern[str], dict[str, str]]:
    category: dict[str, str] = {}
    for line in Path(__file__).with_name("objects.txt").read_text("utf-8").splitlines()[1:]:
        names = [name.strip() for name in re.split("[:,]", line) if name.strip()]
        category |= {form: names[0] for name in names for form in (name, _plural(name))}
    longest_first = sorted(category, key=len, reverse=True)
    return re.compile(rf"\b(?:{'|'.join(longest_first)})\b"), category


def _plural(noun: str) -> str:
    if noun.endswith("man"):
        return noun[:-3] + "men"
    if re.search("[^aeiou]y$", noun):
        return noun[:-1] + "ies"
    return IRREGULAR.get(noun) or noun + ("es" if noun.endswith(("s", "x", "ch", "sh")) else "s")
