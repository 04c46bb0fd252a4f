"""A limit on the pixels that all of a process's threads hold at once."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from PIL import Image

PIXELS_AT_ONCE = 64_000_000
BLOCK_BYTES = 128 << 20
LARGE = 16_000_000  # pixels


class PixelBudget:
    """A limit on pixels in memory. A picture that is larger than the limit is read alone."""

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
