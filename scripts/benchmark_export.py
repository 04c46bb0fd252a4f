"""Show the peak memory of `export --table` on a workbook of 80 columns, with no two cells alike.

The output is written by a real `caption` run, and every row gets a text. It runs on Linux.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import openpyxl
from PIL import Image

from rsa_caption.errors import InputError

COLUMNS = 80
PHOTOS_A_GROUP = 10


def write_workbook(path: Path, rows: int, photos: int) -> None:
    for photo in range(photos):
        colour = (photo * 3 % 251, photo * 7 % 241, photo * 13 % 239)
        Image.new("RGB", (64, 64), colour).save(path.with_name(f"{photo}.png"))
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    sheet.append(["group", "image", *(f"column {n}" for n in range(2, COLUMNS))])
    for row in range(rows):
        photo = row % photos
        cells = (f"value {row} {n}" for n in range(2, COLUMNS))
        sheet.append([photo // PHOTOS_A_GROUP, f"{photo}.png", *cells])
    book.save(path)


def peak_megabytes(*arguments: object) -> float:
    process = subprocess.Popen([sys.executable, "-m", "rsa_caption", *map(str, arguments)])
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise InputError(f"{arguments[0]} failed")
    return usage.ru_maxrss * 1024 / 1e6


def main(rows: int = 20_000, photos: int = 100, model: str = "word") -> None:
    """Print the peak resident memory of the export."""
    with tempfile.TemporaryDirectory() as folder:
        table, output, copy = (Path(folder, name) for name in ("in.xlsx", "alt.csv", "copy.xlsx"))
        write_workbook(table, rows, photos)
        flags = ["--model", model, "--cache-dir", folder, "--output", output]
        peak_megabytes("caption", "--groups", table, *flags)
        peak = peak_megabytes("export", output, "--table", copy, "--include-doubtful")
    print(f"export --table, {rows:,} rows of {COLUMNS} columns: {peak:,.0f} MB")


if __name__ == "__main__":
    from command import run_script

    run_script(main)
