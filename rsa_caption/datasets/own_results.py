"""The outputs of `caption`, as a source of training captions."""

import json
import re
from contextlib import suppress
from pathlib import Path

from rich.cells import cell_len

from rsa_caption.io.ownership import content_of

JSON_START = re.compile(r'\{"image": |\[\s*\{"image_id": ')
SPREADSHEET_START = re.compile(r"image[,\t]group[,\t]caption[,\t]")
TABLE_START = re.compile(r"(?:group {2,}+)?image {2,}+\S.*\n─+\r?\n")
HEADING = re.compile(r"\S+(?: \S+)*")


def aligned_captions(text: str) -> list[tuple[str, str]]:
    """Each image with its caption, from the table for people. Other lines are passed over."""
    lines = text.splitlines()
    found = []
    columns: dict[str, slice] = {}
    for line, next_line in zip(lines, [*lines[1:], ""], strict=True):
        cells = _by_cell(line)
        if next_line.startswith("─"):  # a later release may have added a table of its own
            starts = {match[0]: match.start() for match in HEADING.finditer(line)}
            ends = [*list(starts.values())[1:], None]
            columns = dict(zip(starts, map(slice, starts.values(), ends), strict=True))
        elif "caption" in columns and "image" in columns and not line.startswith("─"):
            image, caption = (
                "".join(cells[columns[name]]).strip() for name in ("image", "caption")
            )
            if image:
                found.append((image, caption))
    return found


def photos_of(output: Path) -> dict[str, Path]:
    """By its name, where each photo lay for the run that wrote this file, if one did."""
    photos = {}
    with suppress(ValueError, KeyError, TypeError, AttributeError, RecursionError):
        stored = json.loads(content_of(output.with_name(f"{output.name}.settings.json")))
        for key, place in stored["places"].items():
            # A key is a group's name, ": " and an image's name. Either may hold ": " too.
            for separator in re.finditer(": ", key):
                photos[key[separator.end() :]] = output.parent / place
    return photos


def _by_cell(line: str) -> list[str]:
    """What stands in each of a terminal's cells."""
    cells: list[str] = []
    for character in line:
        width = cell_len(character)
        if width == 0 and cells:
            cells[-1] += character
        else:
            cells += [character, ""] if width == 2 else [character]
    return cells
