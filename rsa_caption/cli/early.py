"""Finding bad input before torch is imported, since that alone takes a second or more."""

import logging
from collections.abc import Callable, Sequence

from rsa_caption.collection.fields import VERSION
from rsa_caption.datasets.groups import Group, Member
from rsa_caption.errors import InputError
from rsa_caption.images.pictures import load_picture
from rsa_caption.images.regions import image_exists
from rsa_caption.io.outputs import is_stream
from rsa_caption.io.records import Record


def check_present(members: Sequence[Member]) -> None:
    """Refuse the first image that is missing, in the words that reading it would."""
    for member in members:
        if not (image_exists(member.path) or is_stream(member.path)):
            load_picture(member.path)


def records_if_all_missing(group: Group) -> list[Record]:
    """An error record for each target. There are none if some image of the group is there."""
    records: list[Record] = []
    for member in group.members:
        try:
            check_present([member])
        except InputError as error:
            fields = {"image": member.name, "group": group.id, "error": str(error)}
            records += [fields | {"version": VERSION}] if member.is_target else []
        else:
            return []
    return records


def try_reading(read: Callable[[], object]) -> None:
    """Read a file only to see it refused. Its notes are left for the reading that counts."""
    logging.disable(logging.WARNING)
    try:
        read()
    finally:
        logging.disable(logging.NOTSET)
