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
from rsa_caption.benchmark.timing import Stopwatch
from rsa_caption.cli import run_script
from rsa_caption.cli.common import DEFAULT_CACHE, CacheDir, Model
from rsa_caption.collection.job import Destinations, run_job
from rsa_caption.datasets.folders import group_of_inputs
from rsa_caption.features.neighbours import nearest
from rsa_caption.images.paths import list_images
from rsa_caption.options import DEFAULT_DISTRACTORS
from rsa_caption.pipeline.captioner import make_pipeline
from rsa_caption.speakers.abilities import embeddings_of

QUERIES = 10_000  # of the random vectors; every one costs the same


def caption(captioner: Captioner, photos: list[Path], output: Path) -> None:
    pipeline = make_pipeline(captioner, captioner.options)
    group = group_of_inputs(list(map(str, photos)))
    run_job(pipeline, [group], captioner.cache_dir, Destinations("jsonl", output))


def main(
    folder: Path,
    model: Model = "word",
    vectors: Annotated[int, typer.Option(help="Random ones, for the search alone.")] = 200_000,
    cache_dir: CacheDir = DEFAULT_CACHE,
) -> None:
    """Print milliseconds a photo, and peak memory above the loaded model's."""
    watch, photos = Stopwatch(torch.device("cpu"), 1), list_images(folder)
    captioner = load(model, device="cpu", cache_dir=cache_dir)
    (loaded,) = watch(lambda: load(model, device="cpu").encode(photos[:1]))
    with tempfile.TemporaryDirectory() as scratch:
        for some in (photos[::10], photos, photos):  # the last finds its work done
            (cost,) = watch(partial(caption, captioner, some, Path(scratch, str(len(some)))))
            each, memory = 1e3 * cost.seconds / len(some), (cost.peak - loaded.peak) / 1e6
            print(f"{len(some)} photos: {each:.2f} ms each, {memory:.0f} MB", flush=True)
    width = embeddings_of(captioner.speaker, captioner.encode(photos[:1])).size(1)
    units, rows = normalize(torch.randn(vectors, width)), range(min(QUERIES, vectors))
    before, cost = watch(lambda: None, lambda: list(nearest(units, rows, DEFAULT_DISTRACTORS)))
    each, memory = 1e3 * cost.seconds / len(rows), (cost.peak - before.peak) / 1e6
    print(f"{vectors} vectors of {width}: {each:.2f} ms each, {memory:.0f} MB above the vectors")


if __name__ == "__main__":
    run_script(main)
