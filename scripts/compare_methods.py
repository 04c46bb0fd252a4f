"""Every decoding method at both levels, on the half-split models of reproduce_2018.py.

All rows share one beam, alpha and cutoff, and no method is tuned. SigLIP guides one row, so that
row is scored apart, by the captioner listener alone.
"""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from rsa_caption import evaluate
from rsa_caption.cli.common import DEFAULT_CACHE, CacheDir, Device

COMMON = {"beam": 5, "alpha": 2, "cutoff": 0.1}
METHODS: list[dict[str, Any]] = [
    {"method": "rsa"},
    {"method": "rsa", "belief": "reset"},
    {"method": "rsa", "listener_rationality": 0.3},
    {"method": "s2"},
    {"method": "word-starts"},
    {"method": "emitter-suppressor"},
    {"method": "issue"},
    {"method": "sample-rerank"},
    {"method": "beam-rerank"},
]
GUIDED = {"method": "beam-rerank", "guide": "siglip"}


def main(
    data: Annotated[Path, typer.Argument(help="The folder that holds flickr8k/.")],
    runs: Annotated[Path, typer.Option(help="reproduce_2018.py's output.")] = Path("runs/halves"),
    count: Annotated[int, typer.Option(help="TS2 clusters of the test split.")] = 20,
    cache_dir: CacheDir = DEFAULT_CACHE,
    device: Device = "auto",
) -> None:
    """Print two tables: the unguided methods, and the guided one."""
    speakers = [runs / "char-speaker", runs / "word-speaker"]
    score = partial(
        evaluate,
        data / "flickr8k",
        models=speakers,
        count=count,
        search_only=True,
        cache_dir=cache_dir,
        device=device,
    )

    def show(name: str, methods: list[dict[str, Any]], listeners: list[Path]) -> None:
        settings = [COMMON | method for method in methods]
        report = score(settings=settings, listeners=listeners, output=runs / name)
        print(report.to_markdown(all_scores=True), flush=True)

    captioner = runs / "word-listener"
    show("methods", METHODS, listeners=[captioner, Path("siglip")])
    show("guided", [GUIDED], listeners=[captioner])


if __name__ == "__main__":
    from command import run_script

    run_script(main)
