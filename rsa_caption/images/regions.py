"""Parts of a picture, named as in a W3C media fragment: `photo.jpg#xywh=10,20,200,150`."""

import os
import re
from pathlib import Path
from urllib.parse import unquote

from PIL.Image import Image

from rsa_caption.errors import InputError

NUMBER = r"(\d{1,9}(?:\.\d*)?)"
BOX = re.compile(rf"(percent:)?{NUMBER},{NUMBER},{NUMBER},{NUMBER}")
EMPTY_REGION = "?"  # stands for `#xywh=` with nothing after it, which `crop` refuses


def split_region(name: str | os.PathLike[str]) -> tuple[Path, str]:
    """Split a path into its file and the text after `xywh=`, unless a file has the whole name."""
    file, _, fragment = os.fspath(name).rpartition("#")
    is_in_a_folders_name = "/" in fragment or "\\" in fragment
    region = _region_in(fragment) if file and not is_in_a_folders_name else ""
    if not region or os.path.lexists(name):
        return Path(name), ""
    return Path(file), region


def _region_in(fragment: str) -> str:
    """The fragment's last `xywh`, in one spelling. Its other parts, such as a time, are ignored."""
    for part in reversed(fragment.split("&")):
        key, equals, value = part.partition("=")
        if equals and unquote(key).lower() == "xywh":
            without_spaces = "".join(unquote(value).lower().split())
            return without_spaces.removeprefix("pixel:") or EMPTY_REGION
    return ""


def identity(name: str | os.PathLike[str]) -> str:
    """A key that is the same for every way of writing one file, or one region of it."""
    path, region = split_region(name)
    real_path = os.path.realpath(path)
    return f"{real_path}#xywh={region}" if region else real_path


def image_exists(name: str | os.PathLike[str]) -> bool:
    """Whether the image's file exists. For a region, that is the file it is cut from."""
    path, _ = split_region(name)
    return os.path.isfile(path)  # noqa: PTH113, Path.is_file raises for a name that is too long


def crop(picture: Image, region: str, full_size: tuple[int, int] | None = None) -> Image:
    """Cut the region out of the upright picture. A box that reaches past the edge is clipped.

    If the picture was read at a reduced size, the region counts the pixels of `full_size`.
    """
    match = BOX.fullmatch(region)
    if not match:
        raise InputError("a region is written #xywh=LEFT,TOP,WIDTH,HEIGHT, none of them negative")
    in_percent, *numbers = match.groups()
    x, y, width, height = map(float, numbers)
    full_width, full_height = full_size or picture.size
    x_scale = picture.width / (100 if in_percent else full_width)
    y_scale = picture.height / (100 if in_percent else full_height)

    left = round(x * x_scale)
    top = round(y * y_scale)
    right = min(round(x * x_scale + width * x_scale), picture.width)
    bottom = min(round(y * y_scale + height * y_scale), picture.height)
    if right <= left or bottom <= top:
        raise InputError(f"the region is empty or outside the {full_width}x{full_height} picture")
    return picture.crop((left, top, right, bottom))
