"""Working on a large picture without a second copy of it."""

import zlib
from collections.abc import Iterator

from PIL import Image

STRIP_PIXELS = 250_000
SAMPLE_SIDE = 512


def strips(picture: Image.Image) -> Iterator[tuple[int, Image.Image]]:
    """The picture in strips of whole lines, each with its distance from the top."""
    height = max(1, STRIP_PIXELS // picture.width)
    for top in range(0, picture.height, height):
        bottom = min(top + height, picture.height)
        yield top, picture.crop((0, top, picture.width, bottom))


def checksum(picture: Image.Image) -> int:
    """The CRC-32 of the pixels."""
    so_far = 0
    for _, strip in strips(picture):
        so_far = zlib.crc32(strip.tobytes(), so_far)
    return so_far


def sample(picture: Image.Image) -> Image.Image:
    """Evenly spaced pixels with their values unchanged, for judging the picture as a whole."""
    size = min(picture.width, SAMPLE_SIDE), min(picture.height, SAMPLE_SIDE)
    return picture.resize(size, Image.Resampling.NEAREST)
