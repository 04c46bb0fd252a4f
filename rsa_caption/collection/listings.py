"""The photos as the input lists them now, and which stored row belongs to each."""

import json
from collections.abc import Callable, Hashable, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from rsa_caption.collection.fields import passed_through
from rsa_caption.collection.matching import pair_up
from rsa_caption.collection.photos import place_of
from rsa_caption.collection.rows import Row, Rows
from rsa_caption.collection.templates import Templates
from rsa_caption.datasets.captions import read_sidecars
from rsa_caption.datasets.groups import Group, Member

Photo = tuple[int, str]  # a group's number, and a member's identity

# What a listing and its row must share, best first. A photo with no key could not be read.
SIGNS: Sequence[Callable[[Row], Hashable]] = (
    lambda row: row.picture_key and (row.place, row.picture_key),  # nothing has changed
    lambda row: row.picture_key,  # the photo was renamed or moved
    lambda row: row.place,  # it was replaced
    lambda row: row.image,  # it was moved and replaced, or the row came without a store
)


class Listing(NamedTuple):
    """A photo, as one row of the input lists it."""

    photo: Photo
    blank: Row  # all that the input says of it, with no caption
    is_target: bool
    path: Path
    text: str | None  # what the table says of it already, if it has a column for that


def listings_of(groups: Sequence[Group], templates: Templates, folder: Path) -> list[Listing]:
    """A listing for each row that the output is to have, in order."""
    return [
        Listing(
            (number, member.identity),
            blank_row(each, group.id, place_of(member.identity, folder), templates),
            member.is_target,
            member.path,
            each.text,
        )
        for number, group in enumerate(groups)
        for member in group.members
        for each in member.listings
    ]


def blank_row(member: Member, group: str | int, place: str, templates: Templates) -> Row:
    """A row with no id and no caption."""
    return Row(
        id="",
        fields={"image": member.name, "group": group},
        cells_json=json.dumps(passed_through(member.columns)),
        place=place,
        frame=templates.frame(member.cells),
        prompt=templates.prompt(member.cells),
    )


def texts_in_sidecars(listings: Sequence[Listing], extensions: Sequence[str]) -> dict[Path, str]:
    """The text in the file beside each photo that has one."""
    photos = [path for path in dict.fromkeys(each.path for each in listings) if path.is_file()]
    sidecars = read_sidecars(photos, extensions)
    return {each.image: each.caption.strip() for each in sidecars if each.caption.strip()}


def find_rows(blanks: Sequence[Row], rows: Rows) -> dict[int, str]:
    """The id of each blank's stored row, by the blank's position, where it has one."""
    return pair_up(dict(enumerate(blanks)), rows, SIGNS, _cells)


def _cells(row: Row) -> dict[str, object]:
    """The cells that tell apart the rows of one photo, or of identical files."""
    return row.added | row.cells | {"group": row.group, "image": PurePosixPath(row.image).name}
