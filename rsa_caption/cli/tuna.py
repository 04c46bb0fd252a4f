"""`rsa-caption tuna`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from rsa_caption.collection import writers
from rsa_caption.errors import InputError, check_choice
from rsa_caption.io.outputs import check_output

SPLITS = ("random", "scenes", "speakers")


def tuna(
    inputs: Annotated[
        list[Path], Argument(metavar="FILE_OR_FOLDER...", help="TUNA trials: XML or JSON Lines.")
    ],
    preset: Annotated[
        str, Option(help="paper for the published table, or best for the improved model.")
    ] = "paper",
    predictions: Annotated[
        Path | None, Option(help="JSON Lines for the best model's messages on random folds.")
    ] = None,
    split: Annotated[
        list[str] | None,
        Option(help="random, scenes or speakers; may be repeated. [default: all three]"),
    ] = None,
) -> None:
    """Cross-validate attribute selection on the TUNA corpus."""
    check_choice("--preset", preset.lower(), ("paper", "best"))
    splits = dict.fromkeys(name.lower() for name in split or SPLITS)
    for name in splits:
        check_choice("--split", name, SPLITS)
    if predictions is not None and "random" not in splits:
        raise InputError("--predictions come from the random folds: add --split random")

    from rsa_caption.attributes.tuna import corpus, presets, report

    files, chosen = corpus.list_files(inputs), presets.PRESETS[preset.lower()]
    if predictions is not None:
        check_output("--predictions", predictions, files)
    items, gap = corpus.read_corpus(files), ""
    for name in splits:
        results = report.run(chosen.splits[name], items, name)
        tables = [report.score_table(results)]
        if name == "random":
            records = report.prediction_records(results)
            if predictions is not None:
                writers.write(records, "jsonl", predictions)
            tables.append(report.error_table(results, chosen.analysed))
        print(gap + "\n\n".join(tables), flush=True)
        gap = "\n"
