"""The benchmark from start to finish, as Markdown."""

import logging
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import torch

from rsa_caption.benchmark.jobs import growth, jobs
from rsa_caption.benchmark.stand_ins import random_photos, with_random_weights
from rsa_caption.benchmark.start import start
from rsa_caption.benchmark.subject import GROUP, Subject
from rsa_caption.benchmark.timing import Comparison, Stopwatch
from rsa_caption.devices import choose_device
from rsa_caption.errors import InputError
from rsa_caption.images.paths import list_images
from rsa_caption.speakers.names import is_pretrained

Part = Callable[[Subject], Iterator[Comparison]]

PARTS: dict[str, Part] = {"jobs": jobs, "start": start, "growth": growth}
HEADING = "| work | s | against | s | ratio | peak MB |\n" + "| --- " * 6 + "|"


def report(
    models: Sequence[str],
    photos: Path | None,
    count: int,
    parts: Sequence[Part],
    random: bool,
    repeats: int,
    device: str,
    compiled: bool,
) -> Iterator[str]:
    """The report's lines, each as soon as it is measured."""
    watch = Stopwatch(choose_device(device), repeats)
    logging.getLogger("rsa_caption").setLevel(logging.ERROR)
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as scratch:
        paths = list_images(photos)[:count] if photos else random_photos(count, Path(scratch))
        if len(paths) < GROUP:
            raise InputError(f"{photos} has {len(paths)} photos, and the benchmark needs {GROUP}")
        yield f"torch {torch.__version__}, {watch.device}, {torch.get_num_threads()} threads"
        for name in models:
            folder = Path(tempfile.mkdtemp(dir=scratch)) if random else None
            model = with_random_weights(name, folder) if folder else name
            if is_pretrained(name):
                subject = Subject(model, folder, paths[:GROUP], watch, compiled=False)
            else:
                subject = Subject(model, folder, paths, watch, compiled)
            warm_up = subject.search(subject.captioner, GROUP, subject.captioner.options)
            warm_up()
            note = ", random weights" if random else ""
            yield f"\n## {name} ({subject.speaker.precision}{note})\n\n{HEADING}"
            for part in parts:
                yield from map(_table_row, part(subject))


def _table_row(comparison: Comparison) -> str:
    work, against, ours, theirs, in_process = comparison
    peak = f"{ours.peak / 1e6:.0f}" if in_process else ""
    return (
        f"| {work} | {ours.seconds:.3f} | {against} | {theirs.seconds:.3f} "
        f"| {ours.seconds / theirs.seconds:.2f} | {peak} |"
    )
