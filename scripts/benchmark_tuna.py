"""Time five folds of S1 on TUNA: by the authors' per-example recipe, and batched.

Both times include building the features and predicting. Run it on an otherwise idle machine.
"""

import time
from pathlib import Path
from statistics import fmean

from rsa_caption.attributes.tuna import corpus, presets, report
from rsa_caption.attributes.tuna.metrics import dice, exact
from rsa_caption.cli import run_script


def main(inputs: list[Path]) -> None:
    """Print each way's time and scores, and the ratio of the times."""
    items, seconds = corpus.read_corpus(corpus.list_files(inputs)), []
    for system in (presets.BATCHED, presets.PUBLISHED[-1]):  # the batched way starts cold
        start = time.perf_counter()
        results = report.run([system], items, "random")
        seconds.append(time.perf_counter() - start)
        report.prediction_records(results)  # refuses a corpus too small to divide
        (name,) = system.names
        accuracy, overlap = (fmean(results.scores(name, m, items)) for m in (exact, dice))
        print(f"{name:17} {seconds[-1]:6.2f} s  accuracy {accuracy:.1%}  Dice {overlap:.3f}")
    print(f"batched / per-example: {seconds[0] / seconds[1]:.3f}")


if __name__ == "__main__":
    run_script(main)
