"""Text for a terminal: names made safe to print, and cells in aligned columns."""

import re
from collections.abc import Sequence
from textwrap import wrap

from rich.cells import cell_len

# Control characters, lone surrogates, and the marks that break a line or turn its text around.
UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\u2028-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """The text on one line, with each control character shown as its escape."""
    return UNPRINTABLE.sub(escaped, text)


def printable_lines(text: str) -> str:
    """Escape control characters as `printable` does, but keep tabs and line ends."""
    lines = text.replace("\r\n", "\n")
    return UNPRINTABLE.sub(lambda match: match[0] if match[0] in "\t\n" else escaped(match), lines)


def escaped(character: re.Match[str]) -> str:
    """The matched character's escape as Python writes it, such as \\x1b."""
    return ascii(character[0])[1:-1]


def beside(name: str, paragraphs: Sequence[str], margin: int, width: int) -> str:
    """A name with paragraphs to its right, which start at column `margin` and wrap at `width`.

    Neither the name nor any word is broken. A name that leaves no gap gets a line of its own.
    """
    lines = [
        " " * margin + line
        for paragraph in paragraphs
        for line in wrap(paragraph, width - margin, break_long_words=False, break_on_hyphens=False)
    ]
    if lines and cell_len(name) + 2 <= margin:
        lines[0] = name + lines[0][cell_len(name) :]
    else:
        lines.insert(0, name)
    return "".join(line + "\n" for line in lines)


def aligned(rows: Sequence[Sequence[str]], text_columns: int = 1) -> str:
    """A table whose first `text_columns` are aligned left, and whose other columns right."""
    from tabulate import tabulate  # slow to import, and most commands print no such table

    return tabulate(
        [[printable(cell) for cell in row] for row in rows],
        tablefmt="plain",
        disable_numparse=True,
        preserve_whitespace=True,
        colglobalalign="right",
        colalign=["left"] * text_columns,
    )
