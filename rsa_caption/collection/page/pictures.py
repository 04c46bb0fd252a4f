"""The pictures that a page shows."""

import io
import threading
from collections.abc import Callable
from pathlib import Path


class Pictures:
    """Numbers each picture as it is first asked for. A page knows it by that number alone.

    Attributes:
        paths: By number.
    """

    def __init__(self, path_of: Callable[[str, str], Path | None]) -> None:
        self._path_of = path_of
        self._lock = threading.Lock()
        self._numbers: dict[Path, int] = {}
        self.paths: list[Path] = []

    def number_of(self, group: str, image: str) -> int | None:
        """None if the collection does not have that image."""
        path = self._path_of(group, image)
        if path is None:
            return None
        with self._lock:
            if path not in self._numbers:
                self._numbers[path] = len(self.paths)
                self.paths.append(path)
            return self._numbers[path]


def as_webp(path: Path, side: int, quality: int) -> bytes:
    """The upright picture or region, at most `side` pixels long, with none of its metadata."""
    from rsa_caption.images.pictures import load_picture  # slow to import

    picture = load_picture(path, side)
    picture.thumbnail((side, side))
    content = io.BytesIO()
    picture.save(content, "WEBP", quality=quality, method=2)
    return content.getvalue()
