"""Finding the file that a name in a list file refers to."""

import os
import unicodedata
from pathlib import Path

from rsa_caption.errors import InputError
from rsa_caption.images.regions import split_region
from rsa_caption.io.records import as_typed

MAX_NAME = 4_096  # characters, the longest path that Linux opens


def local_path(name: str, folder: Path) -> Path:
    """The file that a list in `folder` means by `name`, whether or not it exists.

    A file of exactly that name wins. Otherwise the name may have Windows' separators, the
    apostrophe that guards a cell of our own CSV, no-break spaces for plain ones, or its accents in
    the other Unicode form.
    """
    exact = folder / name
    with_slashes = name.replace("\\", "/")
    spellings = dict.fromkeys(
        [with_slashes, as_typed(with_slashes), with_slashes.replace("\xa0", " ")]
    )
    has_one_spelling = name.isascii() and list(spellings) == [name]
    if has_one_spelling or len(name) > MAX_NAME or _exists(exact):
        return exact
    for spelling in spellings:
        path = _with_accents_as_on_disk(spelling, folder)
        if _exists(path):
            return path
    return folder / with_slashes


def check_file_name(name: str, where: str) -> None:
    """Refuse a name that no file can have."""
    if "\0" in name or len(name) > MAX_NAME:
        raise InputError(f"{where}: {name[:80]!r} is not a file name")
    try:
        os.fsencode(name)
    except UnicodeEncodeError as error:
        raise InputError(
            f"{where}: {name!r} cannot be a file name in this system's encoding, {error.encoding}"
        ) from None


def composed(name: str) -> str:
    """The name in composed Unicode form, so that the way its accents are stored is ignored."""
    return unicodedata.normalize("NFC", name) if len(name) <= MAX_NAME else name


def folded_name(name: str) -> str:
    """A key that is the same for two names that Windows or macOS would treat as one."""
    return composed(name).casefold()


def _with_accents_as_on_disk(name: str, folder: Path) -> Path:
    """Spell each part of the path as it is on disk: macOS decomposes accents, and others do not."""
    path = folder
    for part in Path(name).parts:
        forms = (part, unicodedata.normalize("NFC", part), unicodedata.normalize("NFD", part))
        found = [form for form in dict.fromkeys(forms) if _exists(path / form)]
        if not found:
            return folder / name
        path /= found[0]
    return path


def _exists(path: Path) -> bool:
    return os.path.lexists(split_region(path)[0])
