"""What the lexicon and the listener each do, on labelled test photos of Flickr8k and COCO together.

It prints how often captions are true and found, and how well their stated chances hold. For the
small models it also plots true against found. Without labels, it writes the sheets to label.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Annotated, Any

import numpy as np
import typer
from measure_truth import percent
from tabulate import tabulate

from rsa_caption import Report, evaluate, load
from rsa_caption.cli.common import DEFAULT_CACHE, CacheDir, Device
from rsa_caption.evaluation.report import SystemResult
from rsa_caption.evaluation.statistics import Estimate

SETS = {"flickr8k": "flickr8k", "coco22k": "coco22k/captions_test.json"}
CLUSTERS = 11  # of each set, which is just over a hundred different photos
LISTENER_SCALES = {"word": (0, 1, 2, 5), "char": (0, 1)}  # times the model's own weights
METRICS = ("true_and_found/siglip", "true", "found/siglip")


def sweep(model: str) -> list[dict[str, Any]]:
    """The settings for one model: several weights of the listener, with and without a lexicon."""
    own = load(model).options
    return [
        {
            "lexicon_weight": weight,
            "alpha": scale * own.alpha,
            "final_alpha": round(scale * own.final_alpha, 6),
            "drop_below": own.drop_below,
        }
        for weight in (0, own.lexicon_weight)
        for scale in LISTENER_SCALES[model]
    ]


def pooled(rows: Sequence[SystemResult]) -> SystemResult:
    """One system's results on several sets, over their labelled photos."""
    weights = [sum(verdict is not None for verdict in row.verdicts) for row in rows]
    scores = {m: Estimate(fmean([row.scores[m].value for row in rows], weights)) for m in METRICS}
    items = (zip(row.captions, row.chances, row.verdicts, strict=True) for row in rows)
    labelled = [item for some in items for item in some if item[2] is not None]
    captions, chances, verdicts = map(list, zip(*labelled, strict=True))
    return replace(rows[0], scores=scores, captions=captions, chances=chances, verdicts=verdicts)


def thirds(row: SystemResult) -> list[str]:
    """For each third of the captions, least sure first: the stated chance, and the share true."""
    cells = []
    for third in np.array_split(np.argsort(row.chances, kind="stable"), 3):
        stated = 100 * fmean(row.chances[n] for n in third)
        true = sum(bool(row.verdicts[n]) for n in third)
        cells.append(f"{stated:.0f}: {percent(true, len(third))}")
    return cells


def print_table(rows: Sequence[SystemResult]) -> None:
    table = []
    for row in rows:
        lengths = [len(caption.split()) for caption in row.captions]
        photos = len(lengths)
        shares = [percent(row.scores[metric].value * photos / 100, photos) for metric in METRICS]
        short = 100 * fmean(length < 5 for length in lengths)
        table.append([row.model, row.label(), photos, *shares, fmean(lengths), short])
        table[-1] += thirds(row)
    headings = ["model", "method", "photos", "true and found", "true", "found", "words"]
    headings += ["under five words", "least sure third", "middle", "surest"]
    print(tabulate(table, headings, floatfmt=".1f"))


def main(
    data: Annotated[Path, typer.Argument(help="Holds flickr8k/ and coco22k/.")],
    output: Annotated[Path, typer.Option(help="A folder for the evaluations and the plot.")],
    labels: Annotated[Path | None, typer.Option(help="A folder with SET.csv for each set.")] = None,
    cache_dir: CacheDir = DEFAULT_CACHE,
    device: Device = "auto",
) -> None:
    """Print the table, and write OUTPUT/true-and-found.png."""
    by_system = defaultdict(list)
    for model in LISTENER_SCALES:
        for name, path in SETS.items():
            report = evaluate(
                data / path,
                count=CLUSTERS,
                models=[model],
                settings=sweep(model),
                output=output / f"{name}-{model}",
                sheets=10 * CLUSTERS,
                truth=labels and labels / f"{name}.csv",
                cache_dir=cache_dir,
                device=device,
                exact=True,  # so that every processor writes the captions that were labelled
            )
            for row in report.rows:
                if row.verdicts:
                    by_system[row.model, row.label()].append(row)
    if rows := [pooled(each) for each in by_system.values()]:
        print_table(rows)
        swept = [row for row in rows if row.model == "word" and row.method != "literal"]
        Report("", ["siglip"], [], swept).plot(output / "true-and-found.png")


if __name__ == "__main__":
    from command import run_script

    run_script(main)
