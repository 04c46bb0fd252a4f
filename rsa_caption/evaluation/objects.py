"""Which objects an image holds: by the nouns of its captions, or by a file of labels."""

import re
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path

from rsa_caption.errors import InputError
from rsa_caption.io.files import parse_json, read_text

IRREGULAR = {"child": "children", "goose": "geese", "knife": "knives", "calf": "calves"}


def objects_named(captions: Iterable[str]) -> set[str]:
    """The COCO categories that normalised captions mention. "A hot dog" is not a dog."""
    pattern, category = _names()
    return {category[name] for name in pattern.findall("\n".join(captions).replace("-", " "))}


def read_labels(path: Path, names: Mapping[Path, str]) -> dict[Path, set[str]]:
    """Each image's objects, from COCO's instances JSON or Visual Genome's objects JSON."""
    data = parse_json(read_text(path), str(path))
    labels: dict[str, set[str]] = {}  # by the file's name without its extension
    try:
        if isinstance(data, dict):
            stems = {image["id"]: Path(image["file_name"]).stem for image in data["images"]}
            kinds = {category["id"]: category["name"] for category in data["categories"]}
            for box in data["annotations"]:
                labels.setdefault(stems[box["image_id"]], set()).add(kinds[box["category_id"]])
        else:
            for image in data:
                named = {name.lower() for thing in image["objects"] for name in thing["names"]}
                labels[str(image["image_id"])] = named
    except (KeyError, TypeError, AttributeError):
        raise InputError(f"{path} is neither COCO instances nor Visual Genome objects") from None
    found = {i: labels[Path(name).stem] for i, name in names.items() if Path(name).stem in labels}
    if not found:
        raise InputError(f"{path} labels none of the data's images")
    return found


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
