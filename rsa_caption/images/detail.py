"""Whether two pictures differ by more than resizing and saving again can explain.

No fixed tolerance can tell: compression changes a sharp edge more than another stone changes a
ring. So the original is saved as a poor JPEG, to see how much damage each place of it can take.
"""

import io
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

Grid = NDArray[np.int16]  # [channel, line, column], in levels of 255

MOST_PIXELS = 800_000  # a page of A4 at 90 dots an inch, where print is still legible
LONGEST_SIDE = 16_000  # well within what a JPEG can hold
POOR_QUALITY = 35
LEAST_DAMAGE = 0.25  # the share of the poor JPEG's damage that any pair is allowed


class Check(NamedTuple):
    """One comparison: channels are averaged over square cells, and each cell has a tolerance."""

    channels: tuple[str, ...]
    cell: int  # pixels a side
    reach: int  # cells to which damage may spread, as the copy's JPEG blocks lie elsewhere
    levels: float  # allowed everywhere
    per_damage: float  # allowed for each level of damage nearby
    per_contrast: float  # allowed after resizing, which blurs, for each level of contrast nearby


# Chosen on dev photos, as in scripts/check_copies.py. JPEG keeps colour less well than brightness.
CHECKS = (
    Check(("Y",), cell=2, reach=2, levels=5, per_damage=2.4, per_contrast=0.18),
    Check(("Y",), cell=8, reach=1, levels=4, per_damage=2, per_contrast=0.1),
    Check(("Cb", "Cr"), cell=4, reach=2, levels=6, per_damage=1.5, per_contrast=0.02),
    Check(("Cb", "Cr"), cell=12, reach=1, levels=3, per_damage=1.5, per_contrast=0),
)


def common_size(first: tuple[int, int], second: tuple[int, int]) -> tuple[int, int]:
    """The size at which two pictures are compared: the smaller of each side, up to a limit."""
    width = min(first[0], second[0], LONGEST_SIDE)
    height = min(first[1], second[1], LONGEST_SIDE)
    scale = min(1, math.sqrt(MOST_PIXELS / (width * height)))
    return max(1, round(width * scale)), max(1, round(height * scale))


def agree(original: Image.Image, copy: Image.Image, was_resized: bool) -> bool:
    """Whether `copy` may be `original` saved again. Both are RGB, at their common size."""
    versions = [picture.convert("YCbCr") for picture in (original, copy, _as_poor_jpeg(original))]
    for check in CHECKS:
        original_cells, copy_cells, poor_cells = (_cells(each, check) for each in versions)
        difference = np.abs(copy_cells - original_cells).max(axis=0)
        damage = np.abs(poor_cells - original_cells).max(axis=0)
        # A pair that is close on the whole was saved with care, and is allowed less.
        share = np.clip(difference.sum() / max(damage.sum(), 1), LEAST_DAMAGE, 1)
        allowed = check.levels + check.per_damage * share * _highest_near(damage, check.reach)
        if was_resized:
            allowed += check.per_contrast * _contrast(original_cells)
        if (difference > allowed).any():
            return False
    return True


def _as_poor_jpeg(picture: Image.Image) -> Image.Image:
    content = io.BytesIO()
    picture.save(content, "JPEG", quality=POOR_QUALITY, comment=b"")
    poor = Image.open(content)
    poor.draft("YCbCr", None)  # as the file holds it, which saves two conversions
    return poor


def _cells(picture: Image.Image, check: Check) -> Grid:
    size = max(1, picture.width // check.cell), max(1, picture.height // check.cell)
    grids = [
        picture.getchannel(name).resize(size, Image.Resampling.BILINEAR, reducing_gap=2)
        for name in check.channels
    ]
    return np.stack([np.asarray(grid) for grid in grids]).astype(np.int16)


def _contrast(cells: Grid) -> Grid:
    """The range of each cell and its neighbours, in the channel where that is widest."""
    highest = _highest_near(cells, 1)
    lowest = -_highest_near(-cells, 1)
    widest: Grid = (highest - lowest).max(axis=0)
    return widest


def _highest_near(cells: Grid, reach: int) -> Grid:
    """For each cell, the highest value within `reach` cells of it."""
    highest = cells.copy()
    for lines in (highest, highest.swapaxes(-1, -2)):
        for _ in range(reach):
            lines[..., 1:] = np.maximum(lines[..., 1:], lines[..., :-1])
            lines[..., :-1] = np.maximum(lines[..., :-1], lines[..., 1:])
    return highest
