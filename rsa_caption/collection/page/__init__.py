"""The page for checking captions by eye: `--report` saves it as a file, `review` serves it."""

import base64
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import jinja2
from tqdm import tqdm

from rsa_caption.collection.page.items import item_of
from rsa_caption.collection.page.pictures import Pictures, as_webp
from rsa_caption.collection.rows import Row
from rsa_caption.errors import InputError
from rsa_caption.io.ownership import save
from rsa_caption.io.records import Record, as_utf8

SIDE_UP_TO = {300: 768, 2_000: 320}  # a report's number of pictures -> pixels on their long side
SMALLEST_SIDE = 128
QUALITY = 60

Places = Mapping[tuple[str, str], Path]  # (group, image) -> file


def render(
    name: str, settings: Mapping[str, Any], report: Mapping[str, Any] | None = None
) -> bytes:
    """The page's HTML. With a report's items and thumbnails it needs no server."""
    loader = jinja2.PackageLoader("rsa_caption.collection.page", ".")
    environment = jinja2.Environment(loader=loader, autoescape=True)
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    page = environment.get_template("page.html").render(
        is_served=report is None,
        data={"maxCharacters": settings.get("max_characters"), "report": report},
        name=name,
        settings={key: value for key, value in settings.items() if value not in (None, "", {})},
    )
    return as_utf8(page)


def save_page(
    path: Path, records: Sequence[Record], places: Places, settings: Mapping[str, Any]
) -> None:
    """Write the report, which holds every record and each picture once. Keep any other file."""
    pictures = Pictures(lambda group, image: places.get((group, image)))
    rows = (Row(id=str(number), fields=record) for number, record in enumerate(records))
    items = [item_of(row, pictures) for row in rows]
    report = {"items": items, "thumbnails": _thumbnails(pictures.paths)}
    save(path, render(path.name, settings, report), "report")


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
