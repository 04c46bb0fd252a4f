"""The one way to write a result: a file that is not as we left it is kept as NAME.old.

What we left is noted in a hidden ledger in the file's folder. Losing the ledger loses no data: at
worst, a file of ours is kept once.
"""

import hashlib
import json
import logging
import os
from collections.abc import Callable
from itertools import count
from pathlib import Path

from pydantic import BaseModel, ValidationError

from rsa_caption.io.files import naming, replacing, write_atomically

LEDGER = ".rsa-caption.json"
VERSION = 1

log = logging.getLogger(__name__)


class _Entry(BaseModel):
    kind: str
    sha256: list[str]  # of the newest content and, since a kill may come first, the one before


class _Ledger(BaseModel):
    version: int = VERSION
    files: dict[str, _Entry] = {}


def save(
    path: Path,
    content: bytes,
    kind: str,
    recognise: Callable[[bytes], bool] | None = None,
) -> None:
    """Write a result in one step, and note that it is ours.

    Args:
        path: The file.
        content: All that it is to hold.
        kind: What it is. A result of another kind is kept, as a stranger's file is.
        recognise: Tells from its content whether a file that the ledger does not list is ours.
            Such a file can stand alone, so it is noted only in a folder that has a ledger already.
    """
    target = Path(os.path.realpath(path))
    ledger_file = target.with_name(LEDGER)

    with replacing(path, content):
        ledger = _read_ledger(ledger_file)
        entry = ledger.files.get(target.name)
        old = content_of(path)
        if entry is not None:
            is_ours = entry.kind == kind and sha256(old) in entry.sha256
        else:
            is_ours = recognise is not None and recognise(old)
        if not is_ours:
            back_up_if_lost(path, old, content)

        versions = [content, old] if is_ours else [content]
        ledger.files[target.name] = _Entry(kind=kind, sha256=[sha256(each) for each in versions])
        if recognise is None or ledger_file.exists():
            text = json.dumps(ledger.model_dump(), indent=1)
            write_atomically(ledger_file, text.encode())


def back_up_if_lost(path: Path, old: bytes, new: bytes) -> None:
    """Save a file's old content as NAME.old, NAME.old1 and so on, unless the new starts with it."""
    if new.startswith(old):
        return
    names = (path.with_name(f"{path.name}.old{number or ''}") for number in count())
    backup = next(name for name in names if not os.path.lexists(name))
    with replacing(backup, old, like=path):
        pass
    log.warning("note: %s held what this run would lose, kept as %s", path, backup.name)


def content_of(path: Path) -> bytes:
    """Nothing, if there is no such file, or it is a pipe or a device."""
    with naming(path):
        return path.read_bytes() if path.is_file() else b""


def sha256(content: bytes) -> str:
    """In hexadecimal."""
    return hashlib.sha256(content).hexdigest()


def _read_ledger(path: Path) -> _Ledger:
    """A ledger that is damaged, or of another version, vouches for nothing."""
    try:
        ledger = _Ledger.model_validate(json.loads(content_of(path)))
    except (ValidationError, ValueError, RecursionError, OSError):
        return _Ledger()
    return ledger if ledger.version == VERSION else _Ledger()
