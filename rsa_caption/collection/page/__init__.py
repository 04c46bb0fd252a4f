"""The page for checking captions by eye: `--report` saves it as a file, `review` serves it."""

import base64
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from tqdm import tqdm

from rsa_caption.collection.page.differences import mark_differences
from rsa_caption.collection.page.entries import Entries, Entry
from rsa_caption.collection.page.items import Item, item_of
from rsa_caption.collection.page.pictures import Pictures, as_webp
from rsa_caption.collection.page.template import render
from rsa_caption.errors import InputError
from rsa_caption.io.ownership import save
from rsa_caption.io.records import Record

SIDE_UP_TO = {300: 768, 2_000: 320}  # a report's number of pictures -> pixels on their long side
SMALLEST_SIDE = 128
QUALITY = 60

Places = Mapping[tuple[str, str], Path]  # (group, image) -> file


def save_page(
    path: Path, records: Sequence[Record], places: Places, settings: Mapping[str, Any]
) -> None:
    """Write the report, and keep any other file that was there."""
    save(path, render_page(records, places, settings), "report")


def render_page(records: Sequence[Record], places: Places, settings: Mapping[str, Any]) -> bytes:
    """The report, which holds every record, and each picture once."""
    entries = Entries(records, [str(number) for number in range(len(records))])
    pictures = Pictures(lambda group, image: places.get((group, image)))
    items = [item_of(entry, entries, pictures) | _report_fields(entry) for entry in entries]
    return render(settings, {"items": items, "thumbnails": _thumbnails(pictures.paths)})


def _report_fields(entry: Entry) -> Item:
    """A report searches by itself, and has no box, so it can mark the caption's own words."""
    literal = str(entry.record.get("literal") or entry.caption)
    return {"words": entry.words, "runs": mark_differences(entry.caption, literal)[0]}


def _thumbnails(paths: Sequence[Path]) -> list[str]:
    from rsa_caption.images.pictures import quiet_pillow  # slow to import

    sides = (side for most, side in SIDE_UP_TO.items() if len(paths) <= most)
    side = next(sides, SMALLEST_SIDE)
    with quiet_pillow(), ThreadPoolExecutor(2) as pool:
        made = pool.map(partial(_thumbnail, side=side), paths)
        return list(tqdm(made, desc="report", total=len(paths), leave=False, disable=None))


def _thumbnail(path: Path, side: int) -> str:
    try:
        return base64.b64encode(as_webp(path, side, QUALITY)).decode()
    except InputError:  # the page says that the photo cannot be shown
        return ""
