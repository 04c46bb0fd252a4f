"""`rsa-caption evaluate`."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from rsa_caption.cli import common
from rsa_caption.cli.decoding import decoding_flags, method_named
from rsa_caption.cli.explain import check_plot
from rsa_caption.errors import InputError, check_choice
from rsa_caption.io.outputs import is_stream, show
from rsa_caption.method import is_import_path, parameter_defaults, users_method
from rsa_caption.presets import DEFAULT_CONCURRENCY, DEFAULT_TIMEOUT

ClusterOption = partial(Option, rich_help_panel="The clusters of look-alikes")
ScoreOption = partial(Option, rich_help_panel="Scoring")


@decoding_flags(sweep=True, without=("seed",))
def evaluate(
    *,
    data: Annotated[Path, Argument(help="Captioned images, a table of images, or COCO labels.")],
    output: Annotated[
        Path | None,
        common.OutputOption(metavar="DIR", help="Keep the results here. The run can resume."),
    ] = None,
    model: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="A model to score. Repeatable. [default: word]"),
    ] = None,
    preset: Annotated[
        list[str] | None, Option(metavar="NAME", help="A preset to score. Repeatable.")
    ] = None,
    captions: Annotated[
        list[Path] | None, Option(help="Another tool's captions to score. Repeatable.")
    ] = None,
    split: Annotated[str, Option(help="test for reporting, or dev for tuning.")] = "test",
    images: Annotated[Path | None, Option(help="The images' folder, if not beside DATA.")] = None,
    format_: Annotated[str, Option("--format", help="markdown or latex.")] = "markdown",
    all_scores: Annotated[
        bool, Option("--all-scores", help="Print every score, and each row's signature.")
    ] = False,
    plot: Annotated[
        Path | None, Option(help="Draw true against found, to a .png, .svg or .pdf.")
    ] = None,
    clusters: Annotated[
        str, ClusterOption(help="ts1, ts2, neighbours, random, or a groups file.")
    ] = "ts2",
    count: Annotated[int, ClusterOption(help="How many clusters to draw.")] = 100,
    size: Annotated[int, ClusterOption(help="How many images a cluster has.")] = 10,
    seed: Annotated[int, ClusterOption(help="The random seed for the clusters.")] = 0,
    labels: Annotated[
        Path | None, ClusterOption(help="COCO or Visual Genome objects, for ts1 and CHAIR.")
    ] = None,
    listener: Annotated[
        list[str] | None,
        ScoreOption(help="The model that judges, or none. Repeatable. [default: siglip]"),
    ] = None,
    allow_guide_as_judge: Annotated[
        bool, ScoreOption("--allow-guide-as-judge", help="Let a model judge captions it shaped.")
    ] = False,
    baseline: Annotated[str, ScoreOption(help="The method to compare each row with.")] = "literal",
    search_only: Annotated[
        bool, ScoreOption("--search-only", help="Score the search without the later stages.")
    ] = False,
    attribute: Annotated[
        str | None, ScoreOption(help="A column, such as colour, that captions should agree with.")
    ] = None,
    sheets: Annotated[int, ScoreOption(help="How many photos to lay out for blind labelling.")] = 0,
    truth: Annotated[
        Path | None, ScoreOption(help="Score truth by the sheets' filled-in labels.csv.")
    ] = None,
    prompt: common.Prompt = None,
    decoding: list[dict[str, Any]],
    server: common.Server = None,
    concurrency: common.Concurrency = DEFAULT_CONCURRENCY,
    timeout: common.Timeout = DEFAULT_TIMEOUT,
    api_key_env: common.ApiKeyEnv = None,
    encoder: common.EncoderFolder = None,
    cache_dir: common.CacheDir = common.DEFAULT_CACHE,
    device: common.Device = "auto",
    exact: common.Exact = False,
    float16: common.Float16 = False,
    int8: common.Int8 = False,
) -> None:
    """Measure how well captions single out their images.

    Examples:
        rsa-caption evaluate flickr8k/ --model char --model word -o results
        rsa-caption evaluate flickr8k/ --split dev --alpha 1,2,5 --plot sweep.pdf
        rsa-caption evaluate flickr8k/ --captions theirs.csv

    A flag that takes a LIST takes values such as 1,2,5, and every combination is scored.
    """
    arguments = dict(locals())
    check_choice("--format", format_.lower(), ("markdown", "latex"))
    check_plot(plot)
    listeners = [name for name in listener or ["siglip"] if name.lower() != "none"]
    if plot and not listeners:
        raise InputError("--plot needs a listener")

    from rsa_caption.cli.early import try_reading
    from rsa_caption.evaluation.data import load_data

    if not is_stream(data):  # a pipe can be read only once, and a folder has no header
        try_reading(partial(load_data, data, split, images))

    from rsa_caption.evaluation.evaluate import DEFAULT_MODELS
    from rsa_caption.evaluation.evaluate import evaluate as run
    from rsa_caption.parallel import is_main_process

    of_models = ("float16", "int8", "server", "concurrency", "timeout", "api_key_env")
    arguments |= {
        "models": model or ([] if captions or preset else DEFAULT_MODELS),
        "presets": preset,
        "settings": _with_own_parameters(decoding),
        "listeners": listeners,
        "baseline": method_named(baseline),
        "loading": {name: arguments[name] for name in of_models},
    }
    report = run(**common.arguments_for(run, arguments))
    as_table = report.to_latex if format_.lower() == "latex" else report.to_markdown
    show(as_table(all_scores), end="")
    if plot and is_main_process():
        report.plot(plot)


def _with_own_parameters(sweep: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Leave each method only the parameters that it takes. Refuse one that no method takes."""
    narrowed, known = [], set[str]()
    for settings in sweep:
        method, given = settings.get("method", ""), settings.get("parameters", {})
        taken = parameter_defaults(users_method(method)) if is_import_path(method) else {}
        known.update(taken)
        narrowed.append(settings | {"parameters": {n: given[n] for n in given if n in taken}})
    if unknown := sweep[0].get("parameters", {}).keys() - known:
        names = ", ".join(sorted(known)) or "none"
        raise InputError(f"--parameter: no --method takes {min(unknown)!r}; they take {names}")
    return narrowed
