"""Decoding a picture file, within the limits on pixels and memory."""

import io
import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

from PIL import Image, JpegImagePlugin, UnidentifiedImageError

from rsa_caption.errors import InputError
from rsa_caption.images.cicp import note_code_points
from rsa_caption.images.memory import BUDGET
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

Decoded = tuple[Image.Image, tuple[int, int]]  # the pixels as stored, and their size if not reduced


def decode(path: Path, least: int | None, stack: ExitStack) -> Decoded:
    """The first frame, whose pixels count against the budget until the stack is closed.

    With `least`, a JPEG or a HEIF may come at a reduced size, of at least so many pixels a side.
    """
    with path.open("rb") as opened:
        file = opened if opened.seekable() else io.BytesIO(opened.read())  # a pipe
        try:
            return stack.enter_context(_decoded(file, least))
        except InputError:
            raise
        except Exception as error:  # a damaged file can make a decoder raise nearly anything
            reason = reason_of(error)
        with suppress(Exception):  # the first fault is the one to report
            for content in mended(file):
                with suppress(Exception):
                    return stack.enter_context(_decoded(io.BytesIO(content), least))
    raise InputError(reason)


@contextmanager
def _decoded(file: IO[bytes], least: int | None) -> Iterator[Decoded]:
    picture = _opened(file)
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
        note_code_points(picture, file)
        if picture.info.get("default_image"):  # shown only where PNGs cannot be animated
            picture.seek(1)
        picture.load()
        # Not always the header's size: loading turns a TIFF upright.
        yield picture, full_size if is_reduced else picture.size


def _opened(file: IO[bytes]) -> Image.Image:
    """Open the picture, reading only its header."""
    start = file.read(16)
    try:
        return Image.open(file, formats=FORMATS)
    except UnidentifiedImageError:
        if "HEIF" not in FORMATS and start[4:10] == b"ftyphe":
            raise OSError("HEIC needs the package pillow-heif") from None
        raise OSError("not a picture format we read" if start else "the file is empty") from None
    except Image.DecompressionBombError:
        if not start.startswith(JPEG_SIGNATURE):
            raise InputError(f"more than the limit of {_pixel_limit(LIMIT):,} pixels") from None
    file.seek(0)
    picture = JpegImagePlugin.JpegImageFile(file)  # which spares raising Pillow's global limit
    if math.prod(picture.size) > _pixel_limit(JPEG_LIMIT):
        raise InputError(f"more than the limit of {_pixel_limit(JPEG_LIMIT):,} pixels for a JPEG")
    return picture


def _pixel_limit(multiple: int) -> float:
    return multiple * (Image.MAX_IMAGE_PIXELS or math.inf)


def reason_of(error: Exception) -> str:
    """What went wrong, in one line."""
    reason = getattr(error, "strerror", None) or " ".join(str(error).split())
    return reason or type(error).__name__
