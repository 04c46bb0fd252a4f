"""`rsa-caption select` and `rsa-caption fit`, which work on a catalogue."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from rsa_caption.cli.common import OutputOption
from rsa_caption.errors import InputError
from rsa_caption.io.outputs import check_output, choose_format, show
from rsa_caption.io.records import JSON_FORMATS, SPREADSHEET_FORMATS

CataloguePath = Annotated[Path, Argument(help="A table with each object's name and attributes.")]
Ignore = Annotated[
    list[str] | None, Option(metavar="NAME", help="Leave out this column. Repeatable.")
]

log = logging.getLogger(__name__)


def select(
    catalogue: CataloguePath,
    model: Annotated[
        Path | None, Option(help="A model that fit wrote. [default: untrained RSA]")
    ] = None,
    speaker: Annotated[
        str | None, Option(help="Follow the habits of this person in the examples.")
    ] = None,
    max_size: Annotated[
        int | None, Option(help="The most attributes to choose. [default: 4, or the model's]")
    ] = None,
    cost: Annotated[float, Option(help="The cost of an attribute, without --model.")] = 0.1,
    ignore: Ignore = None,
    format_: Annotated[
        str | None, Option("--format", help="table, json, jsonl, csv, tsv or xlsx.")
    ] = None,
    output: Annotated[Path | None, OutputOption(help="Write the results here.")] = None,
) -> None:
    """Choose the attributes that single out each object.

    Examples:
        rsa-caption select shop.csv
        rsa-caption select shop.csv --model shop.safetensors -o chosen.csv
    """
    format_ = choose_format(format_, output, ("table", *JSON_FORMATS, *SPREADSHEET_FORMATS))
    if output is not None:
        check_output("--output", output, [catalogue, model or catalogue])

    from rsa_caption import attributes

    objects = attributes.Catalogue.read(catalogue, ignore or ())

    from rsa_caption.attributes.results import write_selections

    learned = None if model is None else attributes.LearnedRSA.load(model)
    chosen = attributes.select(objects, learned, max_size=max_size, cost=cost, speaker=speaker)
    write_selections(chosen, format_, output)


def fit(
    catalogue: CataloguePath,
    examples: Annotated[
        Path, Argument(help="A table of name, attributes and, optionally, speaker.")
    ],
    output: Annotated[Path, OutputOption(help="Write the model here.")],
    features: Annotated[
        str, Option(help="The kinds of features to learn from.")
    ] = "basic,generation,context,speaker",
    depth: Annotated[int, Option(help="0 trains S0, 1 trains S1, and so on.")] = 1,
    max_size: Annotated[int, Option(help="The most attributes in a description.")] = 4,
    learn_costs: Annotated[bool, Option(help="Learn what attributes cost to say.")] = True,
    learn_prior: Annotated[bool, Option(help="Learn which objects are likely targets.")] = False,
    l2: Annotated[float, Option(help="The penalty on large weights.")] = 0.01,
    optimiser: Annotated[str, Option(help="lbfgs, or the paper's adagrad.")] = "lbfgs",
    ignore: Ignore = None,
) -> None:
    """Learn which attributes people mention.

    Examples:
        rsa-caption fit shop.csv said.csv -o shop.safetensors
    """
    check_output("--output", output, [catalogue, examples])
    if output.exists() and not output.is_file():
        raise InputError(f"--output {output} must be an ordinary file")

    from rsa_caption import attributes
    from rsa_caption.io.text import aligned

    trials = attributes.Catalogue.read(catalogue, ignore or ()).read_examples(examples)
    model = attributes.LearnedRSA(
        features.lower().replace(",", " ").split(),
        depth=depth,
        max_size=max_size,
        learn_costs=learn_costs,
        learn_prior=learn_prior,
    )
    model.fit(trials, optimiser=optimiser.lower(), l2=l2).save(output)
    log.info("fitted %d features to %d examples: %s", len(model.weights), len(trials), output)
    show(aligned([("feature", "weight"), *((f, f"{w:+.2f}") for f, w in model.heaviest())]))
