"""The one way in for pictures: a file, PIL image or array becomes an upright RGB picture."""

import io
import os
import warnings
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import numpy as np
import pillow_heif
import torch
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageCms, UnidentifiedImageError

from rsa_caption.errors import InputError
from rsa_caption.images.regions import crop, split_region

pillow_heif.register_heif_opener()

ImageLike = str | os.PathLike[str] | Image.Image | NDArray[Any] | torch.Tensor

FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "HEIF", "PPM")
UPRIGHT = {  # by EXIF orientation
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def load_picture(image: ImageLike, least: int | None = None) -> Image.Image:
    """The picture that a viewer would show: upright, 8-bit RGB, transparency laid on white.

    With `least`, a large JPEG is decoded at a reduced size, of at least so many pixels a side.
    """
    if isinstance(image, str | os.PathLike):
        return _open(image, least)
    if isinstance(image, np.ndarray | torch.Tensor):
        image = _from_array(image)
    if not isinstance(image, Image.Image):
        raise InputError(
            f"an image must be a path, a PIL image or a uint8 array, not {type(image).__name__}"
        )
    return _as_shown(image)


def quiet_pillow() -> AbstractContextManager[object]:
    """Hides Pillow's remarks on large photos and odd EXIF data.

    Filters belong to the process, so code that reads on threads enters this around its pool too.
    """
    return warnings.catch_warnings(action="ignore")


def _open(name: str | os.PathLike[str], least: int | None) -> Image.Image:
    path, region = split_region(name)
    try:
        with quiet_pillow(), Image.open(path, formats=FORMATS) as picture:
            if region:
                return crop(_as_shown(picture), region)
            if least:
                picture.draft(None, (least, least))
            return _as_shown(picture)
    except UnidentifiedImageError:
        reason = "the file is empty" if path.stat().st_size == 0 else "not a picture format we read"
    except Image.DecompressionBombError:
        reason = f"more than the limit of {2 * (Image.MAX_IMAGE_PIXELS or 0):,} pixels"
    except Exception as error:  # a damaged file can make a decoder raise nearly anything
        reason = getattr(error, "strerror", None) or " ".join(str(error).split())
    raise InputError(f"cannot read {Path(name)}: {reason}")


def _from_array(array: NDArray[Any] | torch.Tensor) -> Image.Image:
    if array.dtype not in (np.uint8, torch.uint8):
        raise InputError(f"an image array must be uint8: the scale of {array.dtype} is unclear")
    pixels = array.numpy(force=True) if isinstance(array, torch.Tensor) else array
    if pixels.ndim == 3:
        first, last = pixels.shape[0] <= 4, pixels.shape[2] <= 4
        if first and (not last or isinstance(array, torch.Tensor)):
            pixels = pixels.transpose(1, 2, 0)
        if pixels.shape[2] == 1:
            pixels = pixels[..., 0]
    if pixels.size == 0 or not (pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] <= 4)):
        raise InputError(f"an array of shape {tuple(array.shape)} is not one picture")
    return Image.fromarray(pixels)


def _as_shown(picture: Image.Image) -> Image.Image:
    picture.load()  # which turns a TIFF upright, and clears its tag
    # Not ImageOps.exif_transpose, which writes all tags back and fails on a camera's faulty one.
    if (turn := UPRIGHT.get(picture.getexif().get(ExifTags.Base.Orientation, 1))) is not None:
        picture = picture.transpose(turn)
    if picture.mode == "F":
        raise InputError("the scale of floating-point pixels is unclear: convert them to 8 bits")
    if picture.mode.startswith("I"):
        picture = _from_16_bits(picture)
    if picture.mode == "CMYK" and picture.info.get("icc_profile"):
        picture = _from_print_profile(picture)
    if picture.has_transparency_data:
        cut_out = picture.convert("RGBA")
        picture = Image.new("RGB", cut_out.size, "white")
        picture.paste(cut_out, mask=cut_out)
    return picture if picture.mode == "RGB" else picture.convert("RGB")


def _from_16_bits(picture: Image.Image) -> Image.Image:
    levels = np.asarray(picture)
    grey = (levels.clip(0, 65535) >> 8).astype(np.uint8)
    if "transparency" in picture.info:
        grey[levels == picture.info["transparency"]] = 255
    return Image.fromarray(grey)


def _from_print_profile(picture: Image.Image) -> Image.Image:
    profile, srgb = io.BytesIO(picture.info["icc_profile"]), ImageCms.createProfile("sRGB")
    try:
        return ImageCms.profileToProfile(picture, profile, srgb, outputMode="RGB") or picture
    except ImageCms.PyCMSError:  # viewers ignore a broken profile too
        return picture
