"""Show how `review`, and a rerun with nothing to do, grow with the rows of a table of 80 columns.

Each output is written by a real `caption` run, and then served by a real `review`. A save is timed
as the page sends it. Give --release a checkout of another release to time its rerun too.
It runs on Linux.
"""

import csv
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any
from urllib.request import Request, urlopen

from PIL import Image

from rsa_caption.errors import InputError
from rsa_caption.io.text import aligned

THIS_CHECKOUT = Path(__file__).parents[1]
COLUMNS = 80
ROWS_A_PHOTO = 10  # as a product has a row for each size
PHOTOS_A_GROUP = 10
SAVES = 20
READING = 0.3  # seconds between saves, so that some meet the rewriting of the output


def write_table(folder: Path, rows: int) -> None:
    folder.mkdir()
    with (folder / "shop.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["group", "image", *(f"column {n}" for n in range(2, COLUMNS))])
        for row in range(rows):
            photo = row // ROWS_A_PHOTO
            name = f"{photo}.png"
            if not row % ROWS_A_PHOTO:
                colour = (photo % 251, photo * 7 % 241, photo * 13 % 239)
                Image.new("RGB", (64, 64), colour).save(folder / name)
            cells = (f"value {row} {n}" for n in range(2, COLUMNS))
            writer.writerow([photo // PHOTOS_A_GROUP, name, *cells])


def start(checkout: Path, folder: Path, *arguments: str) -> "subprocess.Popen[str]":
    return subprocess.Popen(
        [sys.executable, "-m", "rsa_caption", *arguments],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": str(checkout.absolute())},
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
    )


def caption(checkout: Path, folder: Path, output: str, model: str) -> tuple[float, float]:
    """The run's seconds, and its peak memory in megabytes."""
    flags = ["--groups", "shop.csv", "--model", model, "--cache-dir", "cache", "--output", output]
    began = time.perf_counter()
    process = start(checkout, folder, "caption", *flags)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise InputError(f"caption {' '.join(flags)} failed, as {checkout} runs it")
    return time.perf_counter() - began, usage.ru_maxrss / 1e3


def rerun(checkout: Path, folder: Path, output: str, model: str, repeats: int) -> list[float]:
    """The median seconds and megabytes of the runs after the first."""
    _, *costs = (caption(checkout, folder, output, model) for _ in range(1 + repeats))
    return [statistics.median(each) for each in zip(*costs, strict=True)]


def ask(address: str, sent: object = None) -> tuple[float, Any]:
    content = None if sent is None else json.dumps(sent).encode()
    began = time.perf_counter()
    with urlopen(Request(address, content, {"Content-Type": "application/json"})) as response:
        answer = json.load(response)
    return time.perf_counter() - began, answer


def review(folder: Path, output: str) -> dict[str, float]:
    began = time.perf_counter()
    with start(THIS_CHECKOUT, folder, "review", output, "--no-browser") as server:
        try:
            assert server.stdout is not None
            address = server.stdout.readline().strip()
            to_start = time.perf_counter() - began
            to_list, page = ask(f"{address}items")
            saves = []
            for item in page["items"][::ROWS_A_PHOTO][:SAVES]:
                sent = {"id": item["id"], "seen": item["caption"], "caption": "A new text."}
                corrections = [sent | {"status": "edited"}]
                saves.append(ask(f"{address}corrections", {"corrections": corrections})[0])
                time.sleep(READING)
        finally:
            server.kill()
    return {
        "start review, s": to_start,
        "load the rows, s": to_list,
        "save, median ms": 1e3 * statistics.median(saves),
        "save, slowest ms": 1e3 * max(saves),
    }


def main(
    small: int = 2_000,
    large: int = 20_000,
    release: Path | None = None,
    model: str = "word",
    repeats: int = 3,
) -> None:
    """Print each figure at both sizes, and the ratio of the two."""
    columns = []
    with tempfile.TemporaryDirectory() as parent:
        for name, rows in [("small", small), ("large", large)]:
            folder = Path(parent, name)
            write_table(folder, rows)
            seconds, megabytes = rerun(THIS_CHECKOUT, folder, "ours.csv", model, repeats)
            figures = review(folder, "ours.csv") | {"rerun, s": seconds, "rerun, MB": megabytes}
            if release:
                seconds, megabytes = rerun(release, folder, "theirs.csv", model, repeats)
                figures |= {"--release's rerun, s": seconds, "--release's rerun, MB": megabytes}
            columns.append(figures)

    few, many = columns
    table = [["", f"{small:,} rows", f"{large:,} rows", "ratio"]]
    for step in few:
        table.append([step, *(f"{n:.2f}" for n in (few[step], many[step], many[step] / few[step]))])
    print(aligned(table))


if __name__ == "__main__":
    from command import run_script

    run_script(main)
