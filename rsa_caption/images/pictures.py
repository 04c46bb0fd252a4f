"""The one way in for pictures: a file, PIL image or array becomes an upright sRGB picture."""

import os
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from rsa_caption.errors import InputError
from rsa_caption.images.cicp import note_code_points
from rsa_caption.images.colour import in_srgb
from rsa_caption.images.files import decode, reason_of
from rsa_caption.images.regions import crop, split_region

if TYPE_CHECKING:
    import torch

ImageLike: TypeAlias = "str | os.PathLike[str] | Image.Image | NDArray[Any] | torch.Tensor"

UPRIGHT = {  # by EXIF orientation
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
SIDEWAYS = {UPRIGHT[orientation] for orientation in (5, 6, 7, 8)}


class Shown(NamedTuple):
    """A picture as a viewer shows it."""

    picture: Image.Image
    full_size: tuple[int, int]  # larger than the picture if that was read at a reduced size


def load_picture(image: ImageLike, least: int | None = None) -> Image.Image:
    """The picture that a viewer would show: upright, 8-bit sRGB, with no transparency.

    With `least`, a large JPEG is decoded at a reduced size, of at least so many pixels a side,
    and a HEIF gives its embedded thumbnail if that is so large.
    """
    with reading(image, least) as shown:
        return shown.picture


@contextmanager
def reading(image: ImageLike, least: int | None = None) -> Iterator[Shown]:
    """Load a picture as `load_picture` does, and hold its share of the pixel budget.

    Shrink the picture within the block, and read no second picture there.
    """
    if not isinstance(image, str | os.PathLike):
        yield _from_memory(image)
        return
    with ExitStack() as stack:
        try:
            with quiet_pillow():
                shown = _from_file(image, least, stack)
        except Exception as error:  # damaged metadata can make Pillow raise nearly anything
            raise InputError(f"cannot read {Path(image)}: {reason_of(error)}") from None
        yield shown


def quiet_pillow() -> AbstractContextManager[object]:
    """Hides Pillow's remarks on large photos and odd EXIF data.

    Filters belong to the process, so code that reads on threads enters this around its pool too.
    """
    return warnings.catch_warnings(action="ignore")


def _from_file(name: str | os.PathLike[str], least: int | None, stack: ExitStack) -> Shown:
    path, region = split_region(name)
    stored, (width, height) = decode(path, None if region else least, stack)
    turn = _turn_of(stored)
    picture = in_srgb(stored)
    if picture is not stored:
        stored.close()  # so that no more than two forms of the picture are held at once
    if turn is not None:
        picture = _turned(picture, turn)
        stored.close()
    full_size = (height, width) if turn in SIDEWAYS else (width, height)
    if region:
        picture = crop(picture, region, full_size)
        full_size = picture.size
    return Shown(picture, full_size)


def _from_memory(image: object) -> Shown:
    import torch  # only here, so that showing a file need not wait for it

    if isinstance(image, np.ndarray | torch.Tensor):
        image = _from_array(image)
    if not isinstance(image, Image.Image):
        raise InputError(
            f"an image must be a path, a PIL image or a uint8 array, not {type(image).__name__}"
        )
    if 0 in image.size:
        raise InputError("a PIL image has no pixels")
    try:
        if file := getattr(image, "fp", None):
            note_code_points(image, file)
        elif os.path.isfile(name := os.fsdecode(getattr(image, "filename", ""))):  # noqa: PTH113
            with Path(name).open("rb") as file:  # Pillow let go of it when the pixels were loaded
                note_code_points(image, file)
        image.load()
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read a PIL image: {reason_of(error)}") from None
    picture = in_srgb(image)
    if (turn := _turn_of(image)) is not None:
        picture = _turned(picture, turn)
    return Shown(picture, picture.size)


def _from_array(array: "NDArray[Any] | torch.Tensor") -> Image.Image:
    import torch

    if array.dtype not in (np.uint8, torch.uint8):
        raise InputError(f"an image array must be uint8: the scale of {array.dtype} is unclear")
    pixels = array.numpy(force=True) if isinstance(array, torch.Tensor) else array
    if pixels.ndim == 3:
        may_be_channels_first = pixels.shape[0] <= 4
        may_be_channels_last = pixels.shape[2] <= 4
        if may_be_channels_first and (isinstance(array, torch.Tensor) or not may_be_channels_last):
            pixels = pixels.transpose(1, 2, 0)
        if pixels.shape[2] == 1:
            pixels = pixels[..., 0]
    is_picture = pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] <= 4)
    if pixels.size == 0 or not is_picture:
        raise InputError(f"an array of shape {tuple(array.shape)} is not one picture")
    return Image.fromarray(pixels)


def _turn_of(picture: Image.Image) -> Image.Transpose | None:
    """The turn that makes a loaded picture upright. Pillow has already turned a TIFF.

    Not `ImageOps.exif_transpose`, which writes all tags back and fails on a camera's faulty one.
    """
    try:
        return UPRIGHT.get(picture.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # viewers ignore EXIF that they cannot parse
        return None


def _turned(picture: Image.Image, turn: Image.Transpose) -> Image.Image:
    upright = picture.transpose(turn)
    upright.info = {}  # or it would be turned again if it were passed back in
    return upright
