"""The memory that a folder of large pictures takes to read. No neural network is run.

Each figure comes from a process of its own, on Linux.
"""

import math
import multiprocessing
import resource
import shutil
import tempfile
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Annotated, Any

import torch
import typer
from PIL import ExifTags, Image

from rsa_caption.features.encode import GPU_READERS
from rsa_caption.features.reader import Reader
from rsa_caption.images.copies import find_originals

SAVE_OPTIONS: dict[str, dict[str, Any]] = {
    "png": {"compress_level": 1},
    "jpeg": {"progressive": True, "subsampling": "4:4:4"},
    "webp": {"lossless": True, "method": 0, "quality": 0},
    "avif": {"speed": 10},
    "heif": {"enc_params": {"preset": "ultrafast"}},
}


class Thumbnails:
    """Reads and shrinks pictures as the shipped models' encoder does."""

    device = torch.device("cpu")
    read_size: int | None = 448
    signature = None

    def shrink(self, picture: Image.Image) -> Image.Image:
        return picture.resize((224, 224))

    def __call__(self, pictures: Sequence[Image.Image]) -> torch.Tensor:
        return torch.zeros(len(pictures), 1)


def write_pictures(folder: Path, format_: str, megapixels: float, count: int) -> list[Path]:
    """The costliest kind of that format: sideways, and transparent if it can be."""
    side = int(math.sqrt(megapixels * 1e6))
    picture = Image.new("RGB" if format_ == "jpeg" else "RGBA", (side, side), "#20408080")
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    paths = [folder / f"{number}.{format_}" for number in range(count)]
    picture.save(paths[0], format_, exif=exif.tobytes(), **SAVE_OPTIONS[format_])
    for path in paths[1:]:
        shutil.copy(paths[0], path)
    return paths


def gigabytes_to_read(paths: list[Path]) -> float:
    """How far reading the files, and finding their copies, raises this process's peak memory."""
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    reader = Reader(paths, Thumbnails(), cache_dir=None, wants_fingerprints=True)
    fingerprints = []
    for read in reader.read_ahead(range(len(paths)), GPU_READERS, most=2 * GPU_READERS):
        if read.fingerprint is None:
            raise SystemExit(read.error)
        fingerprints.append(read.fingerprint)
    find_originals(torch.stack(fingerprints), [str(path) for path in paths], paths)
    return (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) * 1024 / 1e9


def main(
    formats: Annotated[list[str], typer.Argument(help=", ".join(SAVE_OPTIONS))],
    megapixels: float = 178,
    count: Annotated[int, typer.Option(help="Pictures in the folder.")] = 4,
) -> None:
    """Print the peak memory for each format, with as many readers as a GPU gets."""
    context = multiprocessing.get_context("spawn")
    for format_ in formats:
        with (
            tempfile.TemporaryDirectory() as scratch,
            ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool,
        ):
            paths = pool.submit(write_pictures, Path(scratch), format_, megapixels, count).result()
            gigabytes = pool.submit(gigabytes_to_read, paths).result()
        print(f"{count} {format_} of {megapixels:g} megapixels: {gigabytes:.2f} GB", flush=True)


if __name__ == "__main__":
    from command import run_script

    run_script(main)
