"""Each caption in a text file beside its photo, as training tools read them."""

import logging
from collections import Counter
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from rsa_caption.images.paths import list_images
from rsa_caption.images.regions import split_region
from rsa_caption.io.files import write_atomically

log = logging.getLogger(__name__)


class Sidecar(NamedTuple):
    """A caption to write beside its image."""

    image: Path
    caption: str
    last_written: str | None  # by an earlier run on the same output


def write_sidecars(sidecars: Sequence[Sidecar], replace: bool) -> None:
    """A file that differs from what we last wrote is the user's, and stays unless `replace`."""

    @cache
    def stems(folder: Path) -> Counter[str]:
        return Counter(image.stem.casefold() for image in list_images(folder))

    done = set()
    kept = []
    regions = 0
    for image, caption, last in sidecars:
        path = image.with_name(f"{image.name}.txt")
        if split_region(image)[1]:
            regions += 1
            continue
        if not path.exists() and stems(image.parent)[image.stem.casefold()] < 2:
            path = image.with_suffix(".txt")
        if path == image or path.resolve() in done:  # in several groups: the first one's caption
            continue
        done.add(path.resolve())
        old = path.read_bytes().strip() if path.exists() else b""
        if old not in (b"", caption.encode(), (last or "").encode()) and not replace:
            kept.append(path)
        elif old != caption.encode():
            write_atomically(path, f"{caption}\n".encode(), durable=False)
    if kept:
        log.warning(
            "note: kept %d text file(s) that hold something else, such as %s: "
            "--replace-sidecars replaces them",
            len(kept),
            kept[0],
        )
    if regions:
        log.warning("note: %d region(s) have no file of their own, so no text file", regions)
