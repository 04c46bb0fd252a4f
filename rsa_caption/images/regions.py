"""Parts of a picture, named as in a W3C media fragment: `photo.jpg#xywh=10,20,200,150`."""

import os
import re
from pathlib import Path

from PIL.Image import Image

from rsa_caption.errors import InputError

FRAGMENT = re.compile(r"(.+)#xywh=([^#/\\]*)", re.IGNORECASE | re.DOTALL)
BOX = re.compile(r"(?:(pixel|percent):)?" + ",".join([r"(\d{1,9}(?:\.\d*)?)"] * 4))


def split_region(name: str | os.PathLike[str]) -> tuple[Path, str]:
    """The file, and what follows `#xywh=`, if anything. A file that has the whole name wins."""
    match = FRAGMENT.fullmatch(os.fspath(name))
    if not match or os.path.lexists(name):
        return Path(name), ""
    return Path(match[1]), "".join(match[2].lower().split()).removeprefix("pixel:") or "?"


def identity(name: str | os.PathLike[str]) -> str:
    """Equal for two ways of writing one file, or one region of it."""
    path, region = split_region(name)
    return os.path.realpath(path) + (region and f"#xywh={region}")


def image_exists(name: str | os.PathLike[str]) -> bool:
    """Whether there is such a file, or a file for such a region."""
    return split_region(name)[0].is_file()


def crop(picture: Image, region: str) -> Image:
    """That part of the upright picture. A box that reaches past the edge is clipped."""
    if not (match := BOX.fullmatch(region)):
        raise InputError("a region is written #xywh=LEFT,TOP,WIDTH,HEIGHT, none of them negative")
    units = [side / 100 if match[1] == "percent" else 1 for side in picture.size] * 2
    x, y, width, height = (float(n) * u for n, u in zip(match.groups()[1:], units, strict=True))
    left, top = round(x), round(y)
    right, bottom = min(round(x + width), picture.width), min(round(y + height), picture.height)
    if right <= left or bottom <= top:
        raise InputError(
            f"the region is empty or outside the {picture.width}x{picture.height} picture"
        )
    return picture.crop((left, top, right, bottom))
