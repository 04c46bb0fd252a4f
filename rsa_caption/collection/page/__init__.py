"""One self-contained HTML page for checking a run's captions by eye."""

import base64
import io
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from difflib import SequenceMatcher
from functools import partial
from pathlib import Path
from typing import Any

import jinja2
from tqdm import tqdm

from rsa_caption.collection.fields import FIELDS
from rsa_caption.errors import InputError
from rsa_caption.images.pictures import load_picture, quiet_pillow
from rsa_caption.io.records import Record

LARGE, SMALL = 256, 128  # pixels on a thumbnail's long side
MANY = 2_000  # photos, from which thumbnails are small

Places = Mapping[tuple[str, str], Path]  # (group, image) -> file


def render_page(records: Sequence[Record], places: Places, settings: Mapping[str, Any]) -> bytes:
    """The page. Each picture is stored once, and the browser shows fifty records at a time."""
    shown: dict[Path, int] = {}

    def picture(record: Record, name: str) -> tuple[str, int]:
        return name, shown.setdefault(places[str(record["group"]), name], len(shown))

    items = []
    for record in records:
        item = {
            name: record.get(name)
            for name in ("group", "error", "reason", "probability", "rival", "truncated")
        }
        item["picture"] = picture(record, record["image"])
        item["columns"] = [(name, cell) for name, cell in record.items() if name not in FIELDS]
        if "caption" in record:
            # A record kept from an earlier run may lack fields, or name photos that have gone.
            rivals = [*(record.get("distractors") or []), record.get("rival", "")]
            rivals = [name for name in rivals if (str(record["group"]), name) in places]
            item["rivals"] = [picture(record, name) for name in dict.fromkeys(rivals)]
            item["literal"], item["caption"] = mark_differences(
                record.get("literal", ""), record["caption"]
            )
        items.append(item)
    with quiet_pillow(), ThreadPoolExecutor(2) as pool:
        made = pool.map(partial(_thumbnail, side=SMALL if len(shown) > MANY else LARGE), shown)
        thumbnails = list(tqdm(made, "report", len(shown), leave=False, disable=None))
    environment = jinja2.Environment(loader=jinja2.PackageLoader(__name__, "."), autoescape=True)
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    data = {"items": items, "thumbnails": thumbnails}
    page = environment.get_template("page.html").render(data=data, settings=settings)
    return page.encode(errors="backslashreplace")


def mark_differences(first: str, second: str) -> tuple[list[str], list[str]]:
    """Each text as runs of words that are in turn shared and its own. A run may be empty."""
    words = first.split(), second.split()
    runs, done = (list[str](), list[str]()), [0, 0]
    for *starts, size in SequenceMatcher(None, *words, autojunk=False).get_matching_blocks():
        for side, start in enumerate(starts):
            own, shared = words[side][done[side] : start], words[side][start : start + size]
            runs[side].extend([" ".join(own), " ".join(shared)])
            done[side] = start + size
    return ["", *runs[0]], ["", *runs[1]]


def _thumbnail(path: Path, side: int) -> str:
    try:
        picture = load_picture(path, side)
    except InputError:  # the page shows the record's error in its place
        return ""
    picture.thumbnail((side, side))
    picture.save(content := io.BytesIO(), "WEBP", quality=60, method=2)
    return base64.b64encode(content.getvalue()).decode()
