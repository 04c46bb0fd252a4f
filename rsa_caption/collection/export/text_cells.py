"""Changing cells of a text table. Every other character stays as it was written."""

import re
from collections.abc import Mapping

from rsa_caption.errors import InputError
from rsa_caption.io.files import LINE
from rsa_caption.io.lists import ListFile

Changes = Mapping[int, Mapping[int, str]]  # a row's first line, from 1 -> column, from 0 -> text


def with_cells(text: str, separator: str, changes: Changes) -> str:
    """A row that is too short for a change is filled up with empty cells."""
    # A cell as the csv module reads it: quotes count only at its start.
    cell = re.compile(rf'(?: *"[^"]*(?:""[^"]*)*")?[^{re.escape(separator)}\r\n]*')
    pieces = []
    done = 0
    for number, line in enumerate(LINE.finditer(text), start=1):
        if number not in changes:
            continue
        cells: list[str] = []
        end = line.start() - 1
        while not cells or text.startswith(separator, end):
            match = cell.match(text, end + 1)
            assert match  # it matches the empty text too
            cells.append(match[0])
            end = match.end()
        pieces.append(text[done : line.start()])
        pieces.append(separator.join(_changed(cells, changes[number], separator)))
        done = end
    return "".join([*pieces, text[done:]])


def encoded_like(file: ListFile, text: str) -> bytes:
    """The text in the encoding of the file, with its byte order mark if it has one."""
    codec = file.codec
    mark = file.content.removesuffix(file.text.encode(codec, errors="replace"))
    if mark not in (b"", "\ufeff".encode(codec, errors="ignore")):
        raise InputError(f"{file.path} mixes encodings: save it as UTF-8, and export again")
    try:
        return mark + text.encode(codec)
    except UnicodeEncodeError as error:
        raise InputError(
            f"{file.path} is in the encoding {codec}, which lacks the character "
            f"{error.object[error.start]!r}: save it as UTF-8, and export again"
        ) from None


def quoted(text: str, separator: str, always: bool = False) -> str:
    """As a cell of CSV: in quotes, if it needs them."""
    needs_quotes = any(character in text for character in (separator, '"', "\r", "\n"))
    if always or needs_quotes:
        doubled = text.replace('"', '""')
        return f'"{doubled}"'
    return text


def _changed(cells: list[str], changes: Mapping[int, str], separator: str) -> list[str]:
    quotes_all = all(cell.startswith('"') for cell in cells if cell)
    changed = cells + [""] * (max(changes) + 1 - len(cells))
    for column, text in changes.items():
        had_quotes = changed[column].startswith('"')
        changed[column] = quoted(text, separator, always=quotes_all or had_quotes)
    return changed
