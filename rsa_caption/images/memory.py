"""Bounding the memory that large pictures take: by a budget, and by working on them in strips."""

import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

from PIL import Image

PIXELS_AT_ONCE = 64_000_000
BLOCK_BYTES = 128 << 20
LARGE = 16_000_000  # pixels
STRIP_PIXELS = 250_000
SAMPLE_SIDE = 512


class PixelBudget:
    """A limit on the pixels that all threads hold at once. A larger picture is read alone."""

    def __init__(self, pixels: int) -> None:
        self._total = pixels
        self._free = pixels
        self._changed = threading.Condition()

    @contextmanager
    def reserve(self, pixels: int) -> Iterator[None]:
        """Wait until there is room. A thread must not reserve while it holds a reservation."""
        # Under glibc, Pillow's usual blocks of 16 MB stay with the thread that freed them, so each
        # reader would keep a picture's worth. Larger ones go back to the system as soon as they
        # are freed. The size of the blocks changes no result.
        if pixels > LARGE and Image.core.get_block_size() < BLOCK_BYTES:
            Image.core.set_block_size(BLOCK_BYTES)
        pixels = min(pixels, self._total)
        with self._changed:
            self._changed.wait_for(lambda: self._free >= pixels)
            self._free -= pixels
        try:
            yield
        finally:
            with self._changed:
                self._free += pixels
                self._changed.notify_all()


BUDGET = PixelBudget(PIXELS_AT_ONCE)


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
