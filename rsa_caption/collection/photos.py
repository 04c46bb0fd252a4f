"""Where a photo lies, and which picture it shows, whatever its name and its tags."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from tqdm import tqdm

from rsa_caption.collection.rows import Row
from rsa_caption.collection.store import Store
from rsa_caption.errors import InputError
from rsa_caption.images.regions import identity, image_exists, split_region

THREADS = min(8, os.cpu_count() or 1)


class PhotoFile(NamedTuple):
    """What a photo's file held when it was last read."""

    stamp: str | None
    sha256: str
    picture: str  # the digest of its pixels
    key: str


def folder_of(output: Path) -> Path:
    """The folder that places start from."""
    return Path(os.path.realpath(output.parent))


def place_of(real_path: str, folder: Path) -> str:
    """A file's path from the output's folder, which is the same however the user spells it."""
    try:
        return Path(os.path.relpath(real_path, folder)).as_posix()
    except ValueError:  # on another drive
        return real_path


def path_at(place: str | Path, folder: Path) -> Path:
    """The inverse of `place_of`."""
    return Path(os.path.normpath(folder / place))


def guess_place(image: str, folder: Path) -> str | None:
    """Find a photo that is known only by name: in the output's folder, here, or above."""
    paths = (start / image for start in (folder, Path.cwd(), *folder.parents) if "\0" not in image)
    return next((place_of(identity(path), folder) for path in paths if image_exists(path)), None)


def stamp_of(path: Path) -> str | None:
    """Changes whenever the file does, and costs no reading. None if there is no such file."""
    try:
        status = split_region(path)[0].stat()
    except (OSError, ValueError):
        return None
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def with_picture_keys(rows: Sequence[Row], store: Store, folder: Path) -> list[Row]:
    """The rows, each with the key of the picture that its file shows now, if that can be read.

    The key is the SHA-256 of the file that first showed the picture.
    Rows and paid answers are stored under it, so they survive a rename and a tagging.
    A file is hashed only if its stamp is new, and decoded only if its bytes are.
    """
    from rsa_caption.images.digests import file_digest, picture_digest  # slow to import
    from rsa_caption.images.pictures import quiet_pillow

    known = {name: PhotoFile(*value) for name, value in store.files.read_all().items()}
    by_sha256 = {file.sha256: file for file in known.values()}
    by_picture = {file.picture: file for file in known.values()}

    def read(place: str) -> PhotoFile | None:
        path = path_at(place, folder)
        stamp = stamp_of(path)
        last = known.get(ascii(place))
        if last and last.stamp == stamp:
            return last
        if (sha256 := file_digest(path)) is None:
            return None
        same_bytes = by_sha256.get(sha256)
        try:
            picture = same_bytes.picture if same_bytes else picture_digest(path)
        except InputError:  # the run reports it
            return None
        seen = (last, same_bytes, by_picture.get(picture))
        key = next((each.key for each in seen if each and each.picture == picture), sha256)
        return PhotoFile(stamp, sha256, picture, key)

    places = list(dict.fromkeys(row.place for row in rows if row.place))
    with quiet_pillow(), ThreadPoolExecutor(THREADS) as pool:
        found = tqdm(pool.map(read, places), "photos", len(places), leave=False, disable=None)
        files = {ascii(place): file for place, file in zip(places, found, strict=True) if file}
    store.files.update({name: file for name, file in files.items() if file != known.get(name)})
    keys = {name: file.key for name, file in files.items()}
    return [replace(row, picture_key=keys.get(ascii(row.place))) for row in rows]
