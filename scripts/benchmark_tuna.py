"""Time five folds of S1 on TUNA: by the authors' per-example recipe, and batched.

Both times include building the features and predicting. Run it on an otherwise idle machine.
"""

import time
from pathlib import Path
from statistics import fmean

from rsa_caption.attributes.tuna import corpus, presets
from rsa_caption.attributes.tuna.folds import System, cross_validate
from rsa_caption.attributes.tuna.report import dice, exact, predictions, scores


def measure(system: System, items: list[corpus.Item]) -> float:
    """Print the system's time and scores, and return the seconds."""
    start = time.perf_counter()
    results = cross_validate([system], items, "random")
    seconds = time.perf_counter() - start
    predictions(results)  # refuses a corpus too small to divide
    (name,) = system.names
    accuracy = fmean(scores(results, name, exact, items))
    overlap = fmean(scores(results, name, dice, items))
    print(f"{name:17} {seconds:6.2f} s  accuracy {accuracy:.1%}  Dice {overlap:.3f}")
    return seconds


def main(inputs: list[Path]) -> None:
    """Print each way's time and scores, and the ratio of the times."""
    items = corpus.read_corpus(corpus.list_files(inputs))
    batched = measure(presets.BATCHED, items)  # first, so that it pays for filling the caches
    per_example = measure(presets.PUBLISHED[-1], items)
    print(f"batched / per-example: {batched / per_example:.3f}")


if __name__ == "__main__":
    from command import run_script

    run_script(main)
