"""`rsa-caption tuna`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from rsa_caption.cli.common import Files
from rsa_caption.errors import InputError, check_choice
from rsa_caption.io.outputs import check_output, choose_format, show
from rsa_caption.io.records import JSON_FORMATS, SPREADSHEET_FORMATS

SPLITS = ("random", "scenes", "speakers")
FILE_FORMATS = (*JSON_FORMATS, *SPREADSHEET_FORMATS)


def tuna(
    inputs: Annotated[
        list[Path], Files(metavar="FILE_OR_FOLDER...", help="TUNA trials, as XML or JSON Lines.")
    ],
    preset: Annotated[
        str, Option(help="paper for the published table, or best for the improved model.")
    ] = "paper",
    predictions: Annotated[
        Path | None, Option(help="Write the best model's descriptions here.")
    ] = None,
    split: Annotated[
        list[str] | None,
        Option(help="random, scenes or speakers. Repeatable. [default: all]"),
    ] = None,
) -> None:
    """Cross-validate attribute selection on the TUNA corpus.

    Examples:
        rsa-caption tuna tuna/
        rsa-caption tuna tuna/ --preset best --predictions best.jsonl
    """
    check_choice("--preset", preset.lower(), ("paper", "best"))
    splits = dict.fromkeys(name.lower() for name in split or SPLITS)
    for name in splits:
        check_choice("--split", name, SPLITS)
    if predictions is not None and "random" not in splits:
        raise InputError("--predictions come from the random folds: add --split random")

    from rsa_caption.attributes.tuna import corpus

    files = corpus.list_files(inputs)
    if predictions is not None:
        check_output("--predictions", predictions, files)
    items = corpus.read_corpus(files)

    from rsa_caption.attributes.results import write_predictions
    from rsa_caption.attributes.tuna import presets, report
    from rsa_caption.attributes.tuna.folds import cross_validate, fold_workers

    chosen = presets.PRESETS[preset.lower()]
    gap = ""
    with fold_workers(len(items)) as workers:
        for name in splits:
            results = cross_validate(chosen.splits[name], items, name, workers)
            tables = [report.score_table(results)]
            if name == "random":
                messages = report.predictions(results)
                if predictions is not None:
                    format_ = choose_format(None, predictions, FILE_FORMATS)
                    write_predictions(messages, format_, predictions)
                tables.append(report.error_table(results, chosen.analysed))
            show(gap + "\n\n".join(tables))
            gap = "\n"
