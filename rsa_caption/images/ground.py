"""Choosing the background colour for a transparent picture."""

import numpy as np
from PIL import Image, ImageFilter

WHITE = (255, 255, 255)
GREY = (96, 96, 96)  # shows white artwork, and any black beside it

CLEAR = 16  # an opacity below this, of 255, shows nothing
PALE = 225  # a brightness above this hardly shows on white
# Both are needed: a white mug with a dark edge shows on white, and so does a dark coat with a
# white fringe.
PALE_SHARE_OF_OUTLINE = 0.4
PALE_SHARE_OF_AREA = 0.1


def ground_for(colours: Image.Image, opacity: Image.Image | None) -> tuple[int, int, int]:
    """The background is white, or grey if much of the artwork would be invisible on white."""
    if opacity is None:
        return WHITE
    is_drawn = np.asarray(opacity) >= CLEAR
    is_near_clear = np.asarray(opacity.filter(ImageFilter.MinFilter(3))) < CLEAR
    is_outline = is_drawn & is_near_clear
    if not is_outline.any():
        return WHITE
    is_pale = np.asarray(colours.convert("L")) > PALE
    has_pale_outline = is_pale[is_outline].mean() >= PALE_SHARE_OF_OUTLINE
    has_pale_area = is_pale[is_drawn].mean() >= PALE_SHARE_OF_AREA
    return GREY if has_pale_outline and has_pale_area else WHITE
