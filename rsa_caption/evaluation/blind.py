"""Blind labelling: sheets that show photos with every system's captions, and the labels read back.

A label belongs to a photo and a caption, never to a system, so the labeller needs no key.
"""

import io
import logging
import random
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from PIL import Image, ImageDraw, ImageOps

from rsa_caption.errors import InputError, check_version
from rsa_caption.images.pictures import load_picture
from rsa_caption.io.lists import read_list
from rsa_caption.io.ownership import save
from rsa_caption.io.records import as_spreadsheet, as_typed
from rsa_caption.io.tables import heading_of, read_table
from rsa_caption.pipeline.wording import words_of

VERSION = 2
LABELS = "labels.csv"
COLUMNS = ("number", "image", "caption", "true", "false_words", "labeller", "version")
VERDICTS = {
    **dict.fromkeys(["yes", "y", "true", "1"], True),
    **dict.fromkeys(["no", "n", "false", "0"], False),
}

ACROSS, DOWN = 4, 2  # photos on a sheet
SIDE = 400  # pixels
FONT_SIZE, LINE_HEIGHT, LINE_LENGTH = 17, 21, 44

log = logging.getLogger(__name__)


class Photo(NamedTuple):
    """One entry of a sheet."""

    path: Path
    name: str
    captions: list[str]  # different ones, shuffled


@dataclass(frozen=True)
class BlindLabels:
    """A filled-in table of labels.

    Attributes:
        path: The table's file.
        by_image: Whether captions are true in every detail, by image name and `plain` caption.
        false_words: The words that make a caption false, where the labeller named them.
    """

    path: Path
    by_image: Mapping[str, Mapping[str, bool]]
    false_words: Mapping[tuple[str, str], tuple[str, ...]]

    def verdicts(self, names: Sequence[str], captions: Sequence[str]) -> list[bool | None] | None:
        """For each target, its label, or None if its photo was not on the sheets.

        If any caption of a labelled photo has no label, a share would be biased, so there is none.
        """
        verdicts = []
        for name, caption in zip(names, captions, strict=True):
            labelled = self.by_image.get(name, {})
            if labelled and plain(caption) not in labelled:
                log.warning("note: %s has no label for %r of %s", self.path, caption, name)
                return None
            verdicts.append(labelled.get(plain(caption)))
        return verdicts if any(verdict is not None for verdict in verdicts) else None


def plain(caption: str) -> str:
    """Without the capitals and punctuation that would give a system away."""
    return " ".join(words_of(caption))


def choose_photos(
    captions: Mapping[Path, Iterable[str]], names: Mapping[Path, str], count: int, seed: int
) -> list[Photo]:
    """A random `count` of the images, each with the captions that any system gave it."""
    draw = random.Random(seed)
    photos = []
    for image in draw.sample(list(captions), min(count, len(captions))):
        different = sorted({plain(caption) for caption in captions[image]})
        random.Random(f"{seed} {names[image]}").shuffle(different)
        photos.append(Photo(image, names[image], different))
    return photos


def write_sheets(photos: Sequence[Photo], folder: Path) -> None:
    """Write the sheets, and the table to fill in. Labels that it already holds are kept."""
    table = folder / LABELS
    earlier = {}
    if table.exists():
        earlier = {(row["image"], plain(row["caption"])): row for _, row in _rows(table)}
    rows = []
    for number, photo in enumerate(photos, start=1):
        for place, caption in enumerate(photo.captions, start=1):
            row = earlier.pop((photo.name, caption), {"image": photo.name, "caption": caption})
            rows.append(row | {"number": f"{number}/{place}", "version": VERSION})
    rows += [row | {"number": ""} for row in earlier.values() if _is_labelled(row)]
    save(table, as_spreadsheet(rows, COLUMNS, "csv"), "labels")

    on_a_sheet = ACROSS * DOWN
    for page, first in enumerate(range(0, len(photos), on_a_sheet), start=1):
        sheet = _sheet(photos[first : first + on_a_sheet], first + 1)
        save(folder / f"sheet-{page:02}.png", sheet, "sheet")


def read_blind_labels(path: Path) -> BlindLabels:
    """The filled-in table. Rows with no verdict are passed over."""
    by_image: dict[str, dict[str, bool]] = {}
    false_words = {}
    for line, row in _rows(path):
        if not _is_labelled(row):
            continue
        where = f"{path}, line {line}"
        caption = plain(row["caption"])
        verdict = VERDICTS.get(row["true"].casefold() or "no")
        if verdict is None:
            raise InputError(f"{where}: true must be yes or no, not {row['true']!r}")
        if named := words_of(row.get("false_words", "")):
            if verdict:
                raise InputError(f"{where}: a true caption cannot have false words")
            if strays := set(named) - set(caption.split()):
                raise InputError(f"{where}: the false word {min(strays)!r} is not in the caption")
            false_words[row["image"], caption] = named
        if by_image.setdefault(row["image"], {}).setdefault(caption, verdict) != verdict:
            raise InputError(f"{where}: an earlier row labels this caption otherwise")
    if not by_image:
        raise InputError(f"{path} has no labels yet: write yes or no in its column true")
    return BlindLabels(path, by_image, false_words)


def _is_labelled(row: Mapping[str, str]) -> bool:
    return bool(row["true"] or row.get("false_words"))


def _rows(path: Path) -> list[tuple[int, dict[str, str]]]:
    required = {name: [name] for name in ("image", "caption", "true")}
    optional = {name: [heading_of(name)] for name in COLUMNS if name not in required}
    rows = []
    for line, row, _ in read_table(read_list(path), required, optional):
        if row.get("version", "").isdecimal():
            check_version(str(path), int(row["version"]), VERSION)
        rows.append((line, {name: as_typed(cell) for name, cell in row.items()}))
    return rows


def _sheet(photos: Sequence[Photo], first_number: int) -> bytes:
    texts = [
        [
            line
            for place, caption in enumerate(photo.captions, start=1)
            for line in textwrap.wrap(f"{number}/{place}  {caption}", LINE_LENGTH)
        ]
        for number, photo in enumerate(photos, start=first_number)
    ]
    height = SIDE + LINE_HEIGHT * (max(map(len, texts)) + 1)
    sheet = Image.new("RGB", (ACROSS * SIDE, DOWN * height), "white")
    pen = ImageDraw.Draw(sheet)
    for place, (photo, lines) in enumerate(zip(photos, texts, strict=True)):
        left = place % ACROSS * SIDE
        top = place // ACROSS * height
        sheet.paste(ImageOps.contain(load_picture(photo.path), (SIDE - 8, SIDE)), (left, top))
        for n, line in enumerate(lines):
            pen.text((left + 4, top + SIDE + n * LINE_HEIGHT), line, "black", font_size=FONT_SIZE)
    content = io.BytesIO()
    sheet.save(content, "PNG")
    return content.getvalue()
