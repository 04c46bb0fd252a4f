"""Cells as aligned columns of text."""

from collections.abc import Sequence

from rich.cells import cell_len

from rsa_caption.collection.writers import printable


def aligned(rows: Sequence[Sequence[str]], text_columns: int = 1) -> str:
    """The first `text_columns` are set flush left, and the rest, for figures, flush right."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]

    def padded(cell: str, column: int) -> str:
        gap = " " * (widths[column] - cell_len(cell))
        return cell + gap if column < text_columns else gap + cell

    return "\n".join("  ".join(map(padded, row, range(len(row)))).rstrip() for row in cells)
