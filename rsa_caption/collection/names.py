"""The same job may name its images in other ways: from another folder, or as ./photos.

A record is known by its group and its image as they were typed. What stays the same is the image's
place, which is its real path from the output's folder.
"""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from rsa_caption.collection.fields import KEY_SEPARATOR, key_of
from rsa_caption.datasets.groups import Group
from rsa_caption.images.regions import identity
from rsa_caption.io.records import Record


class Name(NamedTuple):
    """What this run calls an image."""

    group: str | int
    image: str

    @property
    def key(self) -> str:
        return key_of({"group": self.group, "image": self.image})


class Names:
    """The names of this run's images, and of those that an earlier run called otherwise.

    Attributes:
        places: Of this run's images, by key.
    """

    def __init__(self, groups: Sequence[Group], output: Path) -> None:
        self._folder = folder_of(output)
        self._names_at: dict[str, list[Name]] = defaultdict(list)
        self._renamed: dict[str, Name] = {}  # by the earlier key
        self.places: dict[str, str] = {}
        for group in groups:
            for member in group.members:
                place = place_of(member.identity, self._folder)
                for listing in member.listings:
                    name = Name(group.id, listing.name)
                    self._names_at[place].append(name)
                    self.places[name.key] = place

    def follow(self, old_keys: Iterable[str], old_places: Mapping[str, str]) -> None:
        """Find what this run calls the images of an earlier one."""
        for key in dict.fromkeys([*old_keys, *old_places]):
            if key in self.places and old_places.get(key) in (None, self.places[key]):
                continue
            places = [old_places[key]] if key in old_places else self._likely_places(key)
            names = next((self._names_at[at] for at in places if at in self._names_at), [])
            if names:
                of_its_group = [n for n in names if key.startswith(f"{n.group}{KEY_SEPARATOR}")]
                self._renamed[key] = (of_its_group or names)[0]

    def rekeyed(self, by_old_key: Mapping[str, str]) -> dict[str, str]:
        """The same values, under this run's keys."""
        renamed = {old: name.key for old, name in self._renamed.items()}
        return {renamed.get(key, key): value for key, value in by_old_key.items()}

    def respelt(self, record: Record) -> Record:
        """An earlier run's record, with its images named as this run names them."""

        def name_now(image: str) -> Name:
            name = Name(record["group"], image)
            return self._renamed.get(name.key, name)

        own = name_now(record["image"])
        changes: Record = {"image": own.image, "group": own.group}
        if isinstance(record.get("distractors"), list):
            changes["distractors"] = [name_now(image).image for image in record["distractors"]]
        if record.get("rival"):
            changes["rival"] = name_now(record["rival"]).image
        return record | changes

    def _likely_places(self, key: str) -> Iterator[str]:
        """The first release stored no places. It ran here, or in or above the output's folder."""
        image = key.partition(KEY_SEPARATOR)[2]
        if "\0" not in image:
            for folder in (Path(), self._folder, *self._folder.parents):
                yield place_of(identity(folder / image), self._folder)


def folder_of(output: Path) -> Path:
    """The folder that places start from."""
    return Path(os.path.realpath(output.parent))


def place_of(real_path: str, folder: Path) -> str:
    """The way from a folder to a file."""
    try:
        return Path(os.path.relpath(real_path, folder)).as_posix()
    except ValueError:  # on another drive
        return real_path
