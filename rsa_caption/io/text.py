"""Text for a terminal: names made safe to print, and cells in aligned columns."""

import re
from collections.abc import Sequence

from rich.cells import cell_len


def printable(text: str) -> str:
    """Control characters in a name must not reach the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", lambda match: repr(match[0])[1:-1], text)


def aligned(rows: Sequence[Sequence[str]], text_columns: int = 1) -> str:
    """The first `text_columns` are set flush left, and the rest, for figures, flush right."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]

    def padded(cell: str, column: int) -> str:
        gap = " " * (widths[column] - cell_len(cell))
        return cell + gap if column < text_columns else gap + cell

    return "\n".join("  ".join(map(padded, row, range(len(row)))).rstrip() for row in cells)
