"""Colour words: whether a caption names a product's colour, and a listener that hears only them."""

from collections.abc import Sequence

from rsa_caption.pipeline.wording import words_of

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
    values = list(dict.fromkeys(value.casefold() for value in values))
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
