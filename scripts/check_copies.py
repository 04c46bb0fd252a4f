"""How well copies are found, and what that costs. No neural network is run."""

import csv
import io
import random
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import torch
import typer

from rsa_caption.images.copies import find_originals, fingerprint
from rsa_caption.images.paths import list_images
from rsa_caption.images.pictures import load_picture, reading

READ_SIZE = 448  # as the shipped models read their pictures


@dataclass(frozen=True)
class Found:
    originals: list[int]
    seconds: float  # of processor time, without the first reading, which the encoder needs anyway


def resaved(path: Path, draw: random.Random) -> bytes:
    """At 40 to 80% of its size, as a JPEG of quality 40 to 90."""
    picture = load_picture(path)
    share = draw.uniform(0.4, 0.8)
    small = picture.resize((round(picture.width * share), round(picture.height * share)))
    content = io.BytesIO()
    small.save(content, "JPEG", quality=draw.randint(40, 90))
    return content.getvalue()


def find(paths: Sequence[Path]) -> Found:
    """Copies among the files, which form one group."""
    fingerprints = []
    seconds = 0.0
    for path in paths:
        with reading(path, READ_SIZE) as shown:
            start = time.process_time()
            fingerprints.append(fingerprint(shown))
            seconds += time.process_time() - start
    start = time.process_time()
    originals = find_originals(torch.stack(fingerprints), [str(path) for path in paths], paths)
    return Found(originals, seconds + time.process_time() - start)


def cost(found: Found, run_ms: float) -> str:
    milliseconds = 1000 * found.seconds / len(found.originals)
    return f"{milliseconds:.1f} ms a photo, {milliseconds / run_ms:.1%} of a run"


def report_merges(name: str, paths: Sequence[Path], run_ms: float) -> None:
    found = find(paths)
    merged = [(image, its) for image, its in enumerate(found.originals) if its != image]
    print(f"{name}: {len(merged)} of {len(paths):,} merged; {cost(found, run_ms)}", flush=True)
    for image, original in merged:
        print(f"  {paths[image]} = {paths[original]}")


def report_copies(name: str, paths: Sequence[Path], run_ms: float) -> None:
    """Every photo and a copy of it, all in one group."""
    draw = random.Random(0)
    with tempfile.TemporaryDirectory() as scratch:
        copies = [Path(scratch, f"{number}.jpg") for number in range(len(paths))]
        for path, copy in zip(paths, copies, strict=True):
            copy.write_bytes(resaved(path, draw))
        found = find([*paths, *copies])
    of_photos, of_copies = found.originals[: len(paths)], found.originals[len(paths) :]
    right = sum(ours == theirs for ours, theirs in zip(of_photos, of_copies, strict=True))
    print(f"{name}: {right} of {len(paths)} copies found; {cost(found, run_ms)}", flush=True)


def photos_of(data: Path, split: str) -> dict[str, list[Path]]:
    """The split's photos in each set. Of `colourways`, men's garments are dev and women's test."""
    flickr = (data / "flickr8k" / f"Flickr_8k.{split}Images.txt").read_text().split()
    with (data / "shop" / "products.csv").open(newline="") as file:
        shop = [row["image"] for row in csv.DictReader(file) if row["split"] == split]
    garments = data / "colourways" / "images" / ("m" if split == "dev" else "w")
    return {
        "flickr8k": [data / "flickr8k" / "images" / name for name in flickr],
        "shop": [data / "shop" / name for name in shop],
        "colourways": sorted(garments.glob("*/*")),
    }


def main(
    data: Annotated[Path, typer.Argument(help="It holds flickr8k/, shop/ and colourways/.")],
    split: Annotated[str, typer.Option(help="Whose photos are copied: dev or test.")] = "test",
    run_ms: Annotated[float, typer.Option(help="What a whole run costs for each photo.")] = 90,
    folder: Annotated[
        Path | None, typer.Option(help="Only list the copies in this folder.")
    ] = None,
) -> None:
    """Print the photos that are merged in each product set, and the copies that are found."""
    if folder:
        report_merges(str(folder), list_images(folder), run_ms)
        return
    report_merges("colourways", sorted(data.glob("colourways/images/*/*/*")), run_ms)
    report_merges("shop", list_images(data / "shop" / "images"), run_ms)
    for name, paths in photos_of(data, split).items():
        report_copies(f"{name} {split}", paths, run_ms)


if __name__ == "__main__":
    from command import run_script

    run_script(main)
