"""Result records as a COCO results list."""

import re
from collections.abc import Iterable
from pathlib import PureWindowsPath

from rsa_caption.io.records import Record
from rsa_caption.io.tables import heading_of

ImageId = str | int

NUMBER = re.compile(r"0|[1-9][0-9]{0,17}")
PADDED_AS_IN_COCO = re.compile(r"[0-9]{12}")
NUMBERED_NAME = re.compile(r"(?:COCO_\w+_)?([0-9]{1,18})")


def as_coco(records: Iterable[Record]) -> list[Record]:
    """One result for each image, or for each id that a table gives it."""
    firsts: dict[tuple[str, str], Record] = {}  # by image, and the id in its row
    for record in records:
        if "caption" in record:
            firsts.setdefault((record["image"], _id_cell(record)), record)

    taken = {int(cell) for _, cell in firsts if NUMBER.fullmatch(cell)}
    results = []
    for (image, cell), record in firsts.items():
        image_id = _id_from_cell(cell, taken) if cell else _id_from_name(image, taken)
        if isinstance(image_id, int) and not cell:
            taken.add(image_id)
        results.append({"image_id": image_id, "caption": record["caption"], "image": image})
    return results


def _id_cell(record: Record) -> str:
    cells = {heading_of(name): cell for name, cell in record.items()}
    return str(cells.get("image id") or cells.get("id") or "")


def _id_from_cell(cell: str, taken: set[int]) -> ImageId:
    """An id such as 007 stays text, since 7 may be another."""
    if NUMBER.fullmatch(cell) or (PADDED_AS_IN_COCO.fullmatch(cell) and int(cell) not in taken):
        return int(cell)
    return cell


def _id_from_name(image: str, taken: set[int]) -> ImageId:
    """The number that COCO names a file by, or the path if another image has that number."""
    number = NUMBERED_NAME.fullmatch(PureWindowsPath(image).stem)
    return int(number[1]) if number and int(number[1]) not in taken else image
