"""The benchmark from start to finish, as Markdown."""

import logging
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import torch

from rsa_caption.benchmark.parts import goals, growth, stages
from rsa_caption.benchmark.stand_ins import random_photos, with_random_weights
from rsa_caption.benchmark.subject import GROUP, Subject
from rsa_caption.benchmark.timing import Stopwatch
from rsa_caption.devices import choose_device
from rsa_caption.errors import InputError
from rsa_caption.images.paths import list_images
from rsa_caption.speakers.hub import is_pretrained

PARTS = {"stages": stages, "goals": goals, "growth": growth}
HEADING = "| work | s | against | s | ratio | peak MB |\n" + "| --- " * 6 + "|"


def report(
    models: Sequence[str],
    photos: Path | None,
    count: int,
    parts: Sequence[str],
    random: bool,
    repeats: int,
    device: str,
    compiled: bool,
) -> Iterator[str]:
    """Lines, each as soon as it is measured."""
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
            some = paths[:GROUP] if is_pretrained(name) else paths
            subject = Subject(model, folder, some, watch, compiled and not is_pretrained(name))
            precision = subject.speaker.precision
            subject.search(subject.captioner, GROUP, subject.captioner.options)()  # warms up
            yield f"\n## {name} ({precision}{', random weights' * random})\n\n{HEADING}"
            for part in parts:
                for work, against, ours, theirs in PARTS[part](subject):
                    yield (
                        f"| {work} | {ours.seconds:.3f} | {against} | {theirs.seconds:.3f} "
                        f"| {ours.seconds / theirs.seconds:.2f} | {ours.peak / 1e6:.0f} |"
                    )
