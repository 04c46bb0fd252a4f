"""Which objects an image holds: by the nouns of its captions, or by a file of labels."""

import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

from rsa_caption.errors import InputError

IRREGULAR = {"child": "children", "goose": "geese", "knife": "knives", "calf": "calves"}
OUR_NAMES = {"orange": "orange fruit"}  # for COCO's; in a caption, "orange" is mostly a colour


def objects_named(captions: Iterable[str]) -> set[str]:
    """The COCO categories that normalised captions mention. "A hot dog" is not a dog."""
    pattern, category = _names()
    return {category[name] for name in pattern.findall("\n".join(captions).replace("-", " "))}


def labelled_objects(content: Any, path: Path) -> dict[str, set[str]]:
    """The objects in parsed JSON: Visual Genome's by image id, or COCO's by file name."""
    try:
        if isinstance(content, list):
            return {
                str(image["image_id"]): {
                    name.lower() for thing in image["objects"] for name in thing["names"]
                }
                for image in content
            }
        files = {image["id"]: image["file_name"] for image in content["images"]}
        categories = {each["id"]: each["name"] for each in content["categories"]}
        labels: dict[str, set[str]] = {name: set() for name in files.values()}
        for box in content["annotations"]:
            category = categories[box["category_id"]]
            labels[files[box["image_id"]]].add(OUR_NAMES.get(category, category))
    except (KeyError, TypeError, AttributeError):
        raise InputError(f"{path} is neither COCO instances nor Visual Genome objects") from None
    return labels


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
