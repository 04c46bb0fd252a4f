"""What a cell of a catalogue says: nothing, or a value that may be written in several ways."""

import re

from rsa_caption.attributes.grids import folded

# "none" and "no" are left out, since they say something: a shirt's pattern may be none.
PLACEHOLDERS = frozenset(
    {"n/a", "n.a", "na", "n / a", "#n/a", "not applicable", "not available"}
    | {"null", "nan", "tbd", "tba", "unknown", "(blank)", "(empty)"}
    | {"#div/0!", "#value!", "#ref!", "#name?", "#num!"}  # a spreadsheet's errors
)
FILLERS = "-\u2010\u2012\u2013\u2014\u2212_?. "  # dashes and the like
QUANTITY = re.compile(
    r"""
    (?P<sign>[+-]?)
    (?P<whole>
        [1-9][0-9]{0,2} (?:[ ,][0-9]{3})++ (?![0-9])  # 1,200 or 1 200
      | [1-9][0-9]{0,2} (?:\.[0-9]{3})++ (?=,)        # 1.200 of 1.200,5
      | [0-9]*+
    )
    (?:[.,] (?P<fraction>[0-9]++))?
    [ ]? (?P<unit>[^0-9.,]*+)
    """,
    re.VERBOSE,
)


def is_placeholder(cell: str) -> bool:
    """Whether the cell only says that there is no value."""
    text = folded(cell)
    return text in PLACEHOLDERS or not text.strip(FILLERS)


def same_value(cell: str) -> str:
    """Equal for 40, 40.0 and 40,00, and for 40cm and 40.0 cm. A code such as 007 is not 7."""
    text = folded(cell)
    match = QUANTITY.fullmatch(text)
    if not match or not (match["whole"] or match["fraction"]):
        return text
    whole = re.sub("[ ,.]", "", match["whole"]) or "0"
    fraction = (match["fraction"] or "").rstrip("0")
    number = f"{whole}.{fraction}" if fraction else whole
    return match["sign"] + number + match["unit"]
