"""Time and memory of one large group beside a tenth of it, and the neighbour search alone.

Features come from the cache, so encode the folder first. Run it on an otherwise idle machine.
"""

import tempfile
from functools import partial
from pathlib import Path
from typing import Annotated

import torch
import typer
from torch.nn.functional import normalize

from rsa_caption import Captioner, load
from rsa_caption.benchmark.timing import Cost, Stopwatch
from rsa_caption.cli.common import DEFAULT_CACHE, CacheDir, Model
from rsa_caption.collection.job import Destinations, Job
from rsa_caption.datasets.folders import group_of_inputs
from rsa_caption.features.neighbours import nearest
from rsa_caption.images.paths import list_images
from rsa_caption.options import DEFAULT_DISTRACTORS
from rsa_caption.speakers.abilities import embeddings_of

QUERIES = 10_000  # of the random vectors; every one costs the same


def caption(captioner: Captioner, photos: list[Path], output: Path) -> None:
    pipeline = captioner.configured()
    group = group_of_inputs(list(map(str, photos)))
    Job([group], Destinations("jsonl", output)).run(pipeline)


def describe(cost: Cost, count: int, base: Cost) -> str:
    """The time for each of `count` things, and the peak memory above `base`'s."""
    milliseconds = 1e3 * cost.seconds / count
    megabytes = (cost.peak - base.peak) / 1e6
    return f"{milliseconds:.2f} ms each, {megabytes:.0f} MB"


def main(
    folder: Path,
    model: Model = "word",
    vectors: Annotated[int, typer.Option(help="Random ones, for the search alone.")] = 200_000,
    cache_dir: CacheDir = DEFAULT_CACHE,
) -> None:
    """Print milliseconds a photo, and peak memory above the loaded model's."""
    watch = Stopwatch(torch.device("cpu"), repeats=1)
    photos = list_images(folder)
    captioner = load(model, device="cpu", cache_dir=cache_dir)
    (loaded,) = watch(lambda: load(model, device="cpu").encode(photos[:1]))
    with tempfile.TemporaryDirectory() as scratch:
        for some in (photos[::10], photos, photos):  # the last finds its work done
            output = Path(scratch, str(len(some)))
            (cost,) = watch(partial(caption, captioner, some, output))
            print(f"{len(some)} photos: {describe(cost, len(some), loaded)}", flush=True)

    width = embeddings_of(captioner.speaker, captioner.encode(photos[:1])).size(1)
    embeddings = normalize(torch.randn(vectors, width))
    targets = range(min(QUERIES, vectors))
    idle, cost = watch(
        lambda: None, lambda: list(nearest(embeddings, targets, DEFAULT_DISTRACTORS))
    )
    print(f"{vectors} vectors of {width}: {describe(cost, len(targets), idle)} above the vectors")


if __name__ == "__main__":
    from command import run_script

    run_script(main)
