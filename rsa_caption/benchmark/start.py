"""Whole commands, each beside the least that a program which uses torch takes."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from rsa_caption.benchmark.subject import GROUP, Subject
from rsa_caption.benchmark.timing import Comparison, Work

COMMAND = ("-m", "rsa_caption")
REFUSED = 2  # the exit status
SOME_FAILED = 1


def start(subject: Subject) -> Iterator[Comparison]:
    """A short job from the shell, and the answers that need no model."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        table = folder / "groups.csv"
        table.write_text("colour,size\nred,small\n", encoding="utf-8")
        run = partial(_python, *COMMAND)
        works: dict[str, Work] = {
            f"{GROUP} new photos": lambda: _caption(subject, tempfile.mkdtemp(dir=folder)),
            f"{GROUP} cached photos": partial(_caption, subject, name),
            "--help": partial(run, "--help"),
            "a wrong flag": partial(run, "caption", "--wrong", status=REFUSED),
            "a missing file": partial(run, "caption", folder / "no.jpg", status=SOME_FAILED),
            "a bad header": partial(run, "caption", "--groups", table, status=REFUSED),
        }
        _caption(subject, name)  # fills the cache
        floor, *costs = subject.watch(partial(_python, "-c", "import torch"), *works.values())
    for work, cost in zip(works, costs, strict=True):
        yield Comparison(
            f"{work}, the whole process", "import torch", cost, floor, in_process=False
        )


def _caption(subject: Subject, cache_dir: str) -> None:
    flags = ["--model", subject.model, "--device", str(subject.watch.device)]
    flags += ["--encoder", subject.encoder] if subject.encoder else []
    flags += ["--cache-dir", cache_dir]
    _python(*COMMAND, "caption", *subject.photos[:GROUP], *flags)


def _python(*arguments: str | Path, status: int = 0) -> None:
    """Run Python. A command that ends otherwise than expected has no time worth giving."""
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=False)
    if done.returncode != status:
        raise OSError(f"a timed command ended with status {done.returncode}: {done.stderr[-200:]}")
