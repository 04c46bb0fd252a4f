"""The evaluation of Cohn-Gordon, Goodman and Potts (2018), on Flickr8k.

At each level, one captioner trained on half of the photos speaks, and one trained on the other
half listens. Beside the published settings, both levels are tuned on dev over one grid. Every
stage resumes, so the script can be stopped and run again.
"""

import itertools
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Annotated, Any

import typer

from rsa_caption import evaluate
from rsa_caption.cli.common import DEFAULT_CACHE, CacheDir, Device
from rsa_caption.devices import choose_device
from rsa_caption.evaluation.report import SystemResult
from rsa_caption.training.config import load_config
from rsa_caption.training.run import train

CONFIGS = Path(__file__).parents[1] / "configs" / "halves"
LEVELS = ("char", "word")
RULES = ("carried", "reset")  # for the listener's belief
PUBLISHED: dict[str, dict[str, Any]] = {
    "char": {"beam": 10, "alpha": 5, "length_penalty": 0, "max_length": 60, "known_words": False},
    "word": {"beam": 1, "alpha": 1, "length_penalty": 0, "max_length": 20},
}
GRID = [
    {"beam": 10, "belief": rule, "alpha": alpha}
    for rule, alpha in itertools.product(RULES, (1, 2, 5))
]


def accuracy(row: SystemResult) -> float:
    """The mean over the two listeners, so that neither level is tuned to its own."""
    return fmean(score.value for name, score in row.scores.items() if name.startswith("accuracy"))


def main(
    data: Annotated[Path, typer.Argument(help="The folder that holds flickr8k/.")],
    output: Path = Path("runs/halves"),
    cache_dir: CacheDir = DEFAULT_CACHE,
    device: Device = "auto",
) -> None:
    """Train four models, tune on dev, and print the test tables."""
    for level, role in itertools.product(LEVELS, ("speaker", "listener")):
        config = load_config(CONFIGS / f"{level}-{role}.toml", data)
        train(config, output / f"{level}-{role}", choose_device(device), cache_dir)

    listeners = [output / f"{level}-listener" for level in LEVELS]
    score = partial(
        evaluate,
        data / "flickr8k",
        listeners=listeners,
        search_only=True,
        cache_dir=cache_dir,
        device=device,
    )
    for level in LEVELS:
        speaker = [output / f"{level}-speaker"]
        dev = score(
            models=speaker, settings=GRID, split="dev", count=20, output=output / f"{level}-dev"
        )
        pragmatic = [row for row in dev.rows if row.method == "rsa"]
        best = max(pragmatic, key=accuracy)
        # A row's settings also say how it was evaluated, which is not a decoding option.
        tuned = {name: value for name, value in best.settings.items() if name != "search_only"}
        published = [PUBLISHED[level] | {"belief": rule} for rule in RULES]
        settings = [*published, tuned]
        for clusters in ("ts1", "ts2"):
            folder = output / f"{level}-{clusters}"
            report = score(models=speaker, settings=settings, clusters=clusters, output=folder)
            print(f"## {level}, {clusters}\n\n{report.to_markdown(all_scores=True)}", flush=True)


if __name__ == "__main__":
    from command import run_script

    run_script(main)
