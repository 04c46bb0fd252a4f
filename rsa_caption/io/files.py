"""Reading users' text files, and writing files so that a kill leaves the old one intact."""

import io
import json
import os
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bs4.dammit import UnicodeDammit

from rsa_caption.errors import InputError


def read_text(path: Path) -> str:
    """The text of a file in UTF-8, UTF-16 or Windows-1252, as editors and spreadsheets save it."""
    return UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "cp1252"]).unicode_markup or ""


def parse_json(text: str, where: str) -> Any:
    """Parse JSON, or say where it is broken."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{where} is not valid JSON: {error}") from None


def holds_json(text: str, path: Path) -> bool:
    """Whether a file that may also be a table is JSON."""
    by_name = {".json": True, ".jsonl": True, ".csv": False, ".tsv": False}
    return by_name.get(path.suffix.lower(), text.lstrip().startswith(("{", "[")))


def json_records(text: str, path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """The objects of JSON Lines or of one JSON list, with their places and lower-case keys."""
    if text.lstrip().startswith("["):
        items = enumerate(parse_json(text, str(path)), start=1)
        values = ((f"{path}, item {number}", value) for number, value in items)
    else:
        lines = enumerate(io.StringIO(text, newline=None), start=1)
        places = ((f"{path}, line {number}", line) for number, line in lines if line.strip())
        values = ((where, parse_json(line, where)) for where, line in places)
    for where, value in values:
        yield where, {k.lower(): v for k, v in value.items()} if isinstance(value, dict) else {}


def write_atomically(path: Path, content: bytes, *, durable: bool = True) -> None:
    """Replace `path` in one step. `durable` waits for the disk, to survive a power cut too."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
