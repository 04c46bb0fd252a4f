"""Signs of how true captions are, from a data set's object labels or the cells of its table.

These rules only measure. They share nothing with the stages that shape a caption.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from rsa_caption.errors import InputError
from rsa_caption.evaluation.objects import objects_named
from rsa_caption.evaluation.statistics import Measure
from rsa_caption.evaluation.testset import TestSet
from rsa_caption.io.tables import heading_of
from rsa_caption.pipeline.wording import words_of
from rsa_caption.speakers.normalising import normalise

QUOTATION = re.compile(r"""["“]([^"”]+)["”]?|(?<!\w)['‘]([^'’]+)""")  # noqa: RUF001
READ_OUT = re.compile(r"\b(?:says|reads|the words?|the letters?|the name) +(\w+)", re.IGNORECASE)
WITH_A_DIGIT = re.compile(r"\b\w*\d\w*")
CAPITALISED = re.compile(r"(?<=[^.!?\s]) +([A-Z]\w+)")  # inside a sentence; "T-shirt" is not
# Words of one line are near shades of each other. A word between two colours is on both lines.
SHADES = [
    line.split()
    for line in """
    black charcoal
    white cream ivory
    grey gray charcoal silver steel metallic
    red maroon burgundy crimson pink
    pink magenta fuchsia coral rose
    orange coral peach copper rust
    yellow gold golden mustard
    green olive lime mint teal turquoise
    blue navy teal turquoise aqua cyan
    purple violet lavender lilac plum magenta
    brown tan copper bronze
    beige cream tan khaki
    """.strip().splitlines()
]


def attribute_values(test: TestSet, attribute: str) -> list[str]:
    """Each target's cell in that column of the table, or "" if it has none."""
    values = [test.data.cells.get(i, {}).get(heading_of(attribute), "") for i in test.targets]
    if not any(values):
        raise InputError(f"the data gives no value of the attribute {attribute!r}")
    return values


def truth_measures(test: TestSet, captions: list[str], values: list[str]) -> dict[str, Measure]:
    """The scores that the data allows. `values` are the targets' `attribute_values`, if any."""
    objects, cells = test.data.objects, test.data.cells
    pairs = list(zip(captions, test.targets, strict=True))
    measures = {}
    if test.data.has_every_object:  # Rohrbach et al.'s CHAIRs: it names an object that is not there
        measures["chair"] = test.mean(
            bool(objects_named([normalise(text)]) - objects[image]) if image in objects else None
            for text, image in pairs
        )
    if cells:
        brands = {row["brand"] for row in cells.values() if "brand" in row}
        invented = (invents_text(text, cells.get(image, {}), brands) for text, image in pairs)
        measures["invented"] = test.mean(invented)
    if values:
        targets = list(zip(captions, values, test.cluster_of, strict=True))
        choices = defaultdict(list)  # by cluster
        for _, value, cluster in targets:
            choices[cluster].append(value)
        measures["attribute_named"] = test.mean(
            names_value(text, value) if value else None for text, value, _ in targets
        )
        measures["attribute_picked"] = test.mean(
            chance_of_picking(text, value, choices[cluster]) if value else None
            for text, value, cluster in targets
        )
    return measures


def invents_text(caption: str, cells: Mapping[str, str], brands: Collection[str]) -> bool:
    """Whether it has a name, number or quotation that `cells`, the photo's row, do not bear out.

    `brands` are the whole table's, and count as names in any letter case.
    """
    claims = ["".join(groups) for groups in QUOTATION.findall(caption)]
    for pattern in (READ_OUT, WITH_A_DIGIT, CAPITALISED):
        claims += pattern.findall(caption)
    said = f" {' '.join(words_of(caption))} "
    claims += [brand for brand in brands if f" {' '.join(words_of(brand))} " in said]
    borne_out = {word for cell in cells.values() for word in words_of(cell)}
    return any(not borne_out.issuperset(words_of(claim)) for claim in claims)


def names_value(caption: str, value: str) -> bool:
    """Whether the caption has a table's value: for a colour, a near shade; else its words."""
    said = words_of(caption)
    if shades := _near_shades(value):
        return not shades.isdisjoint(said)
    return set(words_of(value)) <= set(said)


def chance_of_picking(caption: str, own: str, values: Sequence[str]) -> float:
    """How likely a listener with no model is to pick the value `own` among `values`.

    It goes by the caption's first word that fits any of them, and prefers the very word to a near
    shade. Among values that fit alike, or if none does, it guesses.
    """
    values = list(dict.fromkeys(value.casefold() for value in values if value))
    picked = values
    for word in words_of(caption):
        exact = [value for value in values if word in words_of(value)]
        near = [value for value in values if word in _near_shades(value)]
        if exact or near:
            picked = exact or near
            break
    return 1 / len(picked) if own.casefold() in picked else 0.0


def _near_shades(value: str) -> set[str]:
    words = words_of(value)
    return {shade for shades in SHADES if any(w in shades for w in words) for shade in shades}
