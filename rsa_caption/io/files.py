"""Reading users' text files, and writing files so that a kill leaves the old one intact."""

import codecs
import hashlib
import json
import logging
import os
import re
import stat
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import chardetng_py  # type: ignore[import-untyped]

from rsa_caption.errors import InputError

MEGABYTE = 10**6
MAX_TEXT_BYTES = 1_000 * MEGABYTE  # COCO's largest file of labels has 470 MB
WESTERN_DOMAIN = b"uk"  # makes chardetng prefer Windows-1252 to the other Latin code pages
# chardetng names encodings as the web does, where these names stand for Windows' larger sets.
PYTHON_CODECS = {"Shift_JIS": "cp932", "EUC-KR": "cp949", "Big5": "cp950"}
LINE = re.compile(r"[^\r\n]+(?:\r\n?|\n)?|\r\n?|\n")

log = logging.getLogger(__name__)


def read_text(path: Path) -> str:
    """The text of a file, as editors and spreadsheets save it."""
    text, _ = decode(read_bytes(path, MAX_TEXT_BYTES), path)
    return text


def read_bytes(path: Path, limit: int) -> bytes:
    """The content of a file or a pipe. A file past the limit is refused before it is read."""
    if path.stat().st_size <= limit:
        with naming(path), path.open("rb") as file:
            content = file.read() if path.is_file() else file.read(limit + 1)
        if len(content) <= limit:
            return content
    raise InputError(f"{path} is larger than the limit of {limit // MEGABYTE:,} MB")


def decode(content: bytes, path: Path) -> tuple[str, str]:
    """A user's text, and its codec. If the bytes are not Unicode, chardetng names the encoding."""
    codec = json.detect_encoding(content).removesuffix("-sig")  # chardetng knows no UTF-16 or 32
    if codec in ("utf-16", "utf-32"):
        codec += "-le" if content.startswith(codecs.BOM_UTF16_LE) else "-be"
    try:
        text = content.decode(codec)
    except UnicodeDecodeError:
        name = chardetng_py.detect(content, tld=WESTERN_DOMAIN)
        log.warning(
            "note: %s is not valid Unicode, so it is read as %s: "
            "if that is wrong, save it as UTF-8",
            path,
            name,
        )
        codec = PYTHON_CODECS.get(name, name)
        text = content.removeprefix(codecs.BOM_UTF8).decode(codec, errors="replace")
    return text.removeprefix("\ufeff"), codec


def parse_json(text: str, where: str) -> Any:
    """Parse JSON, or say where it is broken."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{where} is not valid JSON: {error}") from None


def json_records(text: str, path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """The objects of JSON Lines or of one JSON list, with their places and lower-case keys."""
    for where, value in _json_values(text, path):
        record = value if isinstance(value, dict) else {}
        try:
            # The surrogates that stand for the bytes of a file name can be encoded in this way.
            json.dumps(record, ensure_ascii=False).encode(errors="surrogateescape")
        except UnicodeEncodeError as error:
            raise half_a_character(error, where) from None
        except RecursionError:
            raise InputError(f"{where} is nested too deeply") from None
        yield where, {key.lower(): field for key, field in record.items()}


def half_a_character(error: UnicodeEncodeError, where: str) -> InputError:
    """The error for text that holds a lone surrogate."""
    surrogate = ascii(error.object[error.start])
    return InputError(f"{where} holds {surrogate}, which is half of a character")


def _json_values(text: str, path: Path) -> Iterator[tuple[str, Any]]:
    if text.lstrip().startswith("["):
        for number, value in enumerate(parse_json(text, str(path)), start=1):
            yield f"{path}, item {number}", value
        return
    for number, line in enumerate(LINE.finditer(text), start=1):
        if not line[0].isspace():
            where = f"{path}, line {number}"
            yield where, parse_json(line[0], where)


@contextmanager
def naming(path: Path | str) -> Iterator[None]:
    """Make any OSError name this file. The error for a full disk names none by itself."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from None


def write_atomically(path: Path, content: bytes) -> None:
    """Replace, in one step, a file that we can afford to lose, such as a cache's.

    Several writers may share it. Results are written by `ownership.save`.
    """
    with replacing(path, content, durable=False, is_shared=True):
        pass


@contextmanager
def replacing(
    path: Path,
    content: bytes,
    *,
    durable: bool = True,
    like: Path | None = None,
    is_shared: bool = False,
) -> Iterator[Path]:
    """Put the content in a new file, give that to the block, and then replace `path` in one step.

    Args:
        path: If it is a link, the file that it leads to is replaced.
        content: All of the new file.
        durable: Wait for the disk, so as to survive a power cut too.
        like: The file whose permissions the new one gets. By default, the one that it replaces.
        is_shared: Others may be writing it too, so the temporary file gets a name of its own.
            Otherwise its name is always the same, so a rerun removes one that a kill left.
    """
    target = Path(os.path.realpath(path))
    name = uuid.uuid4() if is_shared else hashlib.sha256(os.fsencode(target.name)).hexdigest()[:32]
    partial = target.with_name(f".{name}.partial")
    try:
        with naming(path):
            target.parent.mkdir(parents=True, exist_ok=True)
            partial.unlink(missing_ok=True)
            with partial.open("xb") as file:
                _copy_permissions(like or target, partial)
                file.write(content)
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
        yield partial
        with naming(path):
            partial.replace(target)
    finally:
        with suppress(OSError):
            partial.unlink()


def _copy_permissions(source: Path, target: Path) -> None:
    """Copy the owner and mode, as far as the user's rights and the file system allow."""
    try:
        status = source.stat()
    except FileNotFoundError:
        return
    if hasattr(os, "chown"):  # Windows has none
        with suppress(OSError):
            os.chown(target, -1, status.st_gid)
            os.chown(target, status.st_uid, -1)
    with suppress(OSError):
        target.chmod(stat.S_IMODE(status.st_mode))
