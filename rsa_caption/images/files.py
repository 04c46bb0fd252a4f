"""Decoding a picture file, within the limits on pixels and memory."""

import io
import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from PIL import Image, JpegImagePlugin, UnidentifiedImageError

from rsa_caption.errors import InputError
from rsa_caption.images.budget import BUDGET
from rsa_caption.images.cicp import note_code_points
from rsa_caption.images.mending import JPEG_SIGNATURE, mended

FORMATS = ["JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "PPM"]

# Its wheels hold GPL code, so whoever ships a bundle may leave it out.
with suppress(ImportError):
    import pillow_heif

    pillow_heif.register_heif_opener()
    FORMATS.append("HEIF")

# As multiples of Pillow's MAX_IMAGE_PIXELS, which a program may change.
LIMIT = 2  # Pillow's own
JPEG_LIMIT = 3  # room for a phone's 200 megapixels, which are decoded at half the size


class Decoded(NamedTuple):
    """A file's pixels as it stores them."""

    pixels: Image.Image
    full_size: tuple[int, int]  # larger than `pixels` if they were decoded at a reduced size


@contextmanager
def decoded(path: Path, least: int | None) -> Iterator[Decoded]:
    """The first frame, whose pixels count against the budget until the block ends.

    With `least`, a JPEG or a HEIF may come at a reduced size, of at least so many pixels a side.
    """
    with ExitStack() as stack:
        try:
            found = stack.enter_context(_decoded(path, least))
        except InputError:
            raise
        except Exception as error:  # a damaged file can make a decoder raise nearly anything
            found = _after_mending(path, least, stack, _reason(error, path))
        yield found


def _after_mending(path: Path, least: int | None, stack: ExitStack, reason: str) -> Decoded:
    with suppress(Exception):  # the first fault is the one to report
        if path.is_file() and (content := mended(path)):
            return stack.enter_context(_decoded(io.BytesIO(content), least))
    raise InputError(reason)


@contextmanager
def _decoded(source: Path | io.BytesIO, least: int | None) -> Iterator[Decoded]:
    picture = _opened(source)
    full_size = picture.size
    is_past_limit = math.prod(full_size) > _pixel_limit(LIMIT)
    if is_past_limit:
        half = min(full_size) // 2
        least = min(least or half, half)
    if least:
        picture.draft(None, (least, least))
    # A progressive JPEG's decoder holds every coefficient, whatever size it is asked for.
    held_size = full_size if picture.info.get("progressive") else picture.size
    is_reduced = picture.size != full_size

    with BUDGET.reserve(math.prod(held_size)):
        _load_first_frame(picture)
        # Not always the header's size: loading turns a TIFF upright.
        yield Decoded(picture, full_size if is_reduced else picture.size)


def _load_first_frame(picture: Image.Image) -> None:
    """Decode the pixels, and close the file."""
    try:
        with picture:
            note_code_points(picture)
            if picture.info.get("default_image"):  # shown only where PNGs cannot be animated
                picture.seek(1)
            picture.load()
    except Exception:
        picture.close()  # or the traceback would hold its memory
        raise


def _opened(source: Path | io.BytesIO) -> Image.Image:
    """Open the picture, reading only its header."""
    try:
        return Image.open(source, formats=FORMATS)
    except Image.DecompressionBombError:
        if _start_of(source).startswith(JPEG_SIGNATURE):
            return _large_jpeg(source)
        raise InputError(f"more than the limit of {_pixel_limit(LIMIT):,} pixels") from None


def _large_jpeg(source: Path | io.BytesIO) -> Image.Image:
    """Open a JPEG that exceeds Pillow's pixel limit, without raising that global limit."""
    if isinstance(source, io.BytesIO):
        source.seek(0)
    picture = JpegImagePlugin.JpegImageFile(source)
    if math.prod(picture.size) > _pixel_limit(JPEG_LIMIT):
        picture.close()
        raise InputError(f"more than the limit of {_pixel_limit(JPEG_LIMIT):,} pixels for a JPEG")
    return picture


def _pixel_limit(multiple: int) -> float:
    return multiple * (Image.MAX_IMAGE_PIXELS or math.inf)


def _start_of(source: Path | io.BytesIO) -> bytes:
    if isinstance(source, io.BytesIO):
        return source.getvalue()[:16]
    if not source.is_file():  # a pipe can be read only once
        return b""
    with source.open("rb") as file:
        return file.read(16)


def _reason(error: Exception, path: Path) -> str:
    if not isinstance(error, UnidentifiedImageError):
        return reason_of(error)
    if path.stat().st_size == 0:
        return "the file is empty"
    if "HEIF" not in FORMATS and _start_of(path)[4:10] == b"ftyphe":
        return "HEIC needs the package pillow-heif"
    return "not a picture format we read"


def reason_of(error: Exception) -> str:
    """What went wrong, in one line."""
    reason = getattr(error, "strerror", None) or " ".join(str(error).split())
    return reason or type(error).__name__
