"""Progress on standard error: a bar on a terminal, and elsewhere a line now and then."""

import logging
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tqdm import tqdm

SECONDS_BETWEEN_LINES = 30

log = logging.getLogger(__name__)


class Progress:
    """Counts what has been done of a piece of work."""

    def __init__(self, name: str, total: int, bar: "tqdm[Any]", writes_lines: bool) -> None:
        self._name = name
        self._total = total
        self._bar = bar
        self._writes_lines = writes_lines
        self._done = 0
        self._last_line = time.monotonic()

    def update(self, count: int) -> None:
        """Note that so many more are done."""
        self._bar.update(count)
        self._done = min(self._done + count, self._total)
        if self._writes_lines and time.monotonic() - self._last_line >= SECONDS_BETWEEN_LINES:
            log.info("%s: %d of %d", self._name, self._done, self._total)
            self._last_line = time.monotonic()


@contextmanager
def showing_progress(name: str, total: int, shown: bool = True) -> Iterator[Progress]:
    """Show the progress of work on `total` images."""
    has_bar = shown and sys.stderr is not None and sys.stderr.isatty()
    with tqdm(desc=name, total=total, leave=False, unit="image", disable=not has_bar) as bar:
        yield Progress(name, total, bar, writes_lines=shown and not has_bar)
