"""Invented text: a name, number or quotation in a caption that the photo's row does not bear out.

This measures captions, and shares no rule with the stage that cuts such text out.
"""

import re
from collections.abc import Collection, Mapping

from rsa_caption.pipeline.wording import words_of

QUOTATION = re.compile(r"""["“]([^"”]+)["”]?|(?<!\w)['‘]([^'’]+)""")  # noqa: RUF001
READ_OUT = re.compile(r"\b(?:says|reads|the words?|the letters?|the name) +(\w+)", re.IGNORECASE)
WITH_A_DIGIT = re.compile(r"\b\w*\d\w*")
CAPITALISED = re.compile(r"(?<=[^.!?\s]) +([A-Z]\w+)")  # inside a sentence; "T-shirt" is not


def invents_text(caption: str, cells: Mapping[str, str], brands: Collection[str]) -> bool:
    """`cells` are the photo's row. `brands` are the whole table's, and count in any case."""
    claims = ["".join(groups) for groups in QUOTATION.findall(caption)]
    for pattern in (READ_OUT, WITH_A_DIGIT, CAPITALISED):
        claims += pattern.findall(caption)
    said = f" {' '.join(words_of(caption))} "
    claims += [brand for brand in brands if f" {' '.join(words_of(brand))} " in said]
    borne_out = {word for cell in cells.values() for word in words_of(cell)}
    return any(not borne_out.issuperset(words_of(claim)) for claim in claims)
