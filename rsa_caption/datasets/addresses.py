"""Which file stands for a photo that is given by its http or https address."""

import hashlib
import os
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import unquote

from rsa_caption.images.regions import split_region
from rsa_caption.io.names import composed
from rsa_caption.io.records import as_utf8

DOWNLOADS = "downloads-v1"  # a folder of the cache


def is_address(name: str) -> bool:
    return name[:8].lower().startswith(("http://", "https://"))


def is_download(path: Path) -> bool:
    """Whether the file is our copy of a photo on the web, and not one of the user's own."""
    return path.parent.name == DOWNLOADS


def without_fragment(address: str) -> str:
    return address.partition("#")[0]


def address_paths(names: Iterable[str], root: Path | None, cache_dir: Path) -> dict[str, Path]:
    """The file of each name that is an address: one under `root`, or else its place in the cache.

    A file under `root` is known by name alone, so it counts only if no other address has that name.
    """
    addresses = {name: without_fragment(name) for name in names if is_address(name)}
    uses = Counter(map(_file_name, set(addresses.values())))
    own_files = _files_by_name(root) if root and addresses else {}
    paths = {}
    for name, address in addresses.items():
        file_name = _file_name(address)
        path = cache_dir / DOWNLOADS / hashlib.sha256(as_utf8(address)).hexdigest()
        if uses[file_name] == 1:
            path = own_files.get(file_name, path)
        region = split_region(name)[1]
        paths[name] = Path(f"{path}#xywh={region}") if region else path
    return paths


def _file_name(address: str) -> str:
    return composed(unquote(address.partition("?")[0].rpartition("/")[2]))


def _files_by_name(root: Path) -> dict[str, Path]:
    """The files in the folder itself, and those below it that share their name with no other."""
    found = defaultdict(list)
    for folder, _, names in os.walk(root):  # which gives the root first
        for name in names:
            found[composed(name)].append(Path(folder, name))
    return {
        name: first
        for name, (first, *others) in found.items()
        if first.parent == root or not others
    }
