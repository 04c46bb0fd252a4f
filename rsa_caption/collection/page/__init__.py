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
from rsa_caption.io.ownership import save
from rsa_caption.io.records import Record, as_utf8

LARGE_THUMBNAIL = 256  # pixels on the long side
SMALL_THUMBNAIL = 128
MANY = 2_000  # photos, from which thumbnails are small
SHOWN_AS_THEY_ARE = ("group", "error", "reason", "probability", "rival", "truncated")
FIRST_RELEASE_MARKS = (b"<title>Captions</title>", b'<script id="data" type="application/json">')

Places = Mapping[tuple[str, str], Path]  # (group, image) -> file


def save_page(
    path: Path, records: Sequence[Record], places: Places, settings: Mapping[str, Any]
) -> None:
    """Write the page, and keep any other file that was there."""
    save(path, render_page(records, places, settings), "report", recognise=_is_our_page)


def render_page(records: Sequence[Record], places: Places, settings: Mapping[str, Any]) -> bytes:
    """The page. Each picture is stored once, and the browser shows fifty records at a time."""
    pictures = _Pictures(places)
    items = [_item(record, pictures) for record in records]
    data = {"items": items, "thumbnails": pictures.thumbnails()}
    environment = jinja2.Environment(loader=jinja2.PackageLoader(__name__, "."), autoescape=True)
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    return as_utf8(environment.get_template("page.html").render(data=data, settings=settings))


def mark_differences(first: str, second: str) -> tuple[list[str], list[str]]:
    """Each text as runs of words that are in turn shared and its own. A run may be empty."""
    first_words = first.split()
    second_words = second.split()
    matches = SequenceMatcher(None, first_words, second_words, autojunk=False).get_matching_blocks()
    return (
        _runs(first_words, [range(match.a, match.a + match.size) for match in matches]),
        _runs(second_words, [range(match.b, match.b + match.size) for match in matches]),
    )


def _runs(words: list[str], shared: list[range]) -> list[str]:
    runs = [""]
    done = 0
    for span in shared:
        runs.append(" ".join(words[done : span.start]))
        runs.append(" ".join(words[span.start : span.stop]))
        done = span.stop
    return runs


class _Pictures:
    """The pictures that the page shows, numbered as they are first asked for."""

    def __init__(self, places: Places) -> None:
        self._places = places
        self._numbers: dict[Path, int] = {}

    def has(self, group: str, name: str) -> bool:
        return (group, name) in self._places

    def named(self, group: str, name: str) -> tuple[str, int]:
        """The name, with the number of its thumbnail."""
        path = self._places[group, name]
        return name, self._numbers.setdefault(path, len(self._numbers))

    def thumbnails(self) -> list[str]:
        count = len(self._numbers)
        side = SMALL_THUMBNAIL if count > MANY else LARGE_THUMBNAIL
        with quiet_pillow(), ThreadPoolExecutor(2) as pool:
            made = pool.map(partial(_thumbnail, side=side), self._numbers)
            return list(tqdm(made, desc="report", total=count, leave=False, disable=None))


def _item(record: Record, pictures: _Pictures) -> dict[str, Any]:
    """What the page's script needs of a record."""
    group = str(record["group"])
    item = {name: record.get(name) for name in SHOWN_AS_THEY_ARE}
    item["picture"] = pictures.named(group, record["image"])
    item["columns"] = [(name, cell) for name, cell in record.items() if name not in FIELDS]
    if "caption" in record:
        # A record kept from an earlier run may lack fields, or name photos that have gone.
        others = dict.fromkeys([*(record.get("distractors") or []), record.get("rival", "")])
        item["rivals"] = [
            pictures.named(group, name) for name in others if pictures.has(group, name)
        ]
        literal = record.get("literal", "")
        item["literal"], item["caption"] = mark_differences(literal, record["caption"])
    return item


def _is_our_page(content: bytes) -> bool:
    """The first release kept no ledger."""
    is_whole = content.startswith(b"<!doctype html>") and content.endswith(b"</body>\n</html>")
    return is_whole and all(mark in content for mark in FIRST_RELEASE_MARKS)


def _thumbnail(path: Path, side: int) -> str:
    try:
        picture = load_picture(path, side)
    except InputError:  # the page shows the record's error in its place
        return ""
    picture.thumbnail((side, side))
    content = io.BytesIO()
    picture.save(content, "WEBP", quality=60, method=2)
    return base64.b64encode(content.getvalue()).decode()
