"""Blind labelling: sheets that show photos with every system's captions, and the labels read back.

A label belongs to a photo and a caption, never to a system, so the labeller needs no key.
"""

import io
import logging
import random
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from PIL import Image, ImageDraw, ImageOps

from rsa_caption.errors import InputError, check_version
from rsa_caption.evaluation.testset import TestSet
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

    def verdicts(self, test: TestSet, captions: Sequence[str]) -> list[bool | None]:
        """Each target's label. It is None for a photo that came before, or was on no sheet.

        If any caption of a labelled photo has no label, a share would be biased, so there are none.
        """
        verdicts: dict[int, bool] = {}
        for target in test.first_targets:
            name, caption = test.names[target], captions[target]
            if labelled := self.by_image.get(name):
                if plain(caption) not in labelled:
                    log.warning("note: %s has no label for %r of %s", self.path, caption, name)
                    return []
                verdicts[target] = labelled[plain(caption)]
        return [verdicts.get(target) for target in range(len(captions))] if verdicts else []


def plain(caption: str) -> str:
    """Without the capitals and punctuation that would give a system away."""
    return " ".join(words_of(caption))


def write_sheets(
    test: TestSet, by_system: Sequence[Sequence[str]], count: int, seed: int, folder: Path
) -> None:
    """Write sheets of `count` random photos with each system's captions, and the table to fill in.

    Labels that the table already holds are kept.
    """
    table = folder / LABELS
    stored = _rows(table) if table.exists() else []
    earlier = {(row["image"], plain(row["caption"])): row for _, row in stored}
    rows, entries = [], []
    chosen = random.Random(seed).sample(test.first_targets, min(count, len(test.images)))
    for number, target in enumerate(chosen, start=1):
        name = test.names[target]
        different = sorted({plain(captions[target]) for captions in by_system})
        random.Random(f"{seed} {name}").shuffle(different)
        lines = []
        for place, caption in enumerate(different, start=1):
            row = earlier.pop((name, caption), {"image": name, "caption": caption})
            rows.append(row | {"number": f"{number}/{place}", "version": VERSION})
            lines += textwrap.wrap(f"{number}/{place}  {caption}", LINE_LENGTH)
        entries.append((test.targets[target], lines))
    rows += [row | {"number": ""} for row in earlier.values() if _is_labelled(row)]
    save(table, as_spreadsheet(rows, COLUMNS, "csv"), "labels")
    for page, first in enumerate(range(0, len(entries), ACROSS * DOWN), start=1):
        sheet = _sheet(entries[first : first + ACROSS * DOWN])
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


def _sheet(entries: Sequence[tuple[Path, list[str]]]) -> bytes:
    """A PNG of photos, each above its lines of text."""
    height = SIDE + LINE_HEIGHT * (max(len(lines) for _, lines in entries) + 1)
    sheet = Image.new("RGB", (ACROSS * SIDE, DOWN * height), "white")
    pen = ImageDraw.Draw(sheet)
    for place, (photo, lines) in enumerate(entries):
        left = place % ACROSS * SIDE
        top = place // ACROSS * height
        sheet.paste(ImageOps.contain(load_picture(photo), (SIDE - 8, SIDE)), (left, top))
        for n, line in enumerate(lines):
            pen.text((left + 4, top + SIDE + n * LINE_HEIGHT), line, "black", font_size=FONT_SIZE)
    content = io.BytesIO()
    sheet.save(content, "PNG")
    return content.getvalue()
