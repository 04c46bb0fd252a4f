"""`rsa-caption caption`."""

import logging
import os
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option

from rsa_caption.cli import common
from rsa_caption.cli.decoding import decoding_flags, options_given
from rsa_caption.collection import writers
from rsa_caption.collection.fields import CHANCE_TRUE, MACHINE
from rsa_caption.errors import InputError
from rsa_caption.io.outputs import check_output
from rsa_caption.io.records import Record
from rsa_caption.options import DEFAULT_DISTRACTORS
from rsa_caption.pipeline.reasons import UNFAMILIAR
from rsa_caption.presets import (
    DEFAULT_CONCURRENCY,
    DEFAULT_MODEL,
    DEFAULT_TIMEOUT,
    model_of,
    preset_name,
)
from rsa_caption.speakers.names import ALIASES, SHIPPED, files_of

TextsOption = partial(Option, rich_help_panel="Texts that photos already have")

log = logging.getLogger(__name__)


@decoding_flags()
def caption(
    *,
    inputs: common.Photos = None,
    output: Annotated[
        Path | None,
        common.OutputOption(
            help="Write to a .csv, .xlsx, .json or .jsonl file. The same command resumes it."
        ),
    ] = None,
    preset: common.Preset = None,
    model: common.ModelOrPreset = None,
    report: common.Report = None,
    recursive: common.Recursive = False,
    groups: common.Groups = None,
    target: Annotated[
        list[str] | None, Option(metavar="IMAGE", help="Caption only this image. Repeatable.")
    ] = None,
    distractors: common.Distractors = DEFAULT_DISTRACTORS,
    template: Annotated[
        str | None, Option(help='Put text around each caption, as in "{name}: {caption}".')
    ] = None,
    sidecars: Annotated[
        bool, Option("--sidecars", help="Also write each caption to a .txt beside its photo.")
    ] = False,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Caption afresh, keeping what a person has reviewed.")
    ] = False,
    format_: Annotated[
        str | None,
        Option("--format", help=f"{', '.join(writers.FORMATS)}. [default: by the output's name]"),
    ] = None,
    group_by_folder: common.GroupByFolder = False,
    exclude: common.Exclude = None,
    image_column: common.ImageColumn = None,
    group_column: common.GroupColumn = None,
    image_root: common.ImageRoot = None,
    where: common.Where = None,
    only_missing: Annotated[
        bool, TextsOption("--only-missing", help="Skip photos that already have a text.")
    ] = False,
    text_column: Annotated[
        list[str] | None,
        TextsOption(metavar="NAME", help="Skip photos with a text in this column. Repeatable."),
    ] = None,
    replace_sidecars: Annotated[
        bool, TextsOption("--replace-sidecars", help="Write sidecars, even over existing ones.")
    ] = False,
    sidecar_extension: Annotated[
        str | None, TextsOption(metavar="EXT", help="Write sidecars with this extension.")
    ] = None,
    prompt: common.Prompt = None,
    n_best: Annotated[
        int,
        Option(help="How many captions to give for each image.", rich_help_panel=common.WORDING),
    ] = 1,
    decoding: dict[str, Any],
    server: common.Server = None,
    concurrency: common.Concurrency = DEFAULT_CONCURRENCY,
    timeout: common.Timeout = DEFAULT_TIMEOUT,
    api_key_env: common.ApiKeyEnv = None,
    device: common.Device = "auto",
    cache_dir: common.CacheDir = common.DEFAULT_CACHE,
    encoder: common.EncoderFolder = None,
    exact: common.Exact = False,
    compile: common.Compile = False,
    float16: common.Float16 = False,
    int8: common.Int8 = False,
) -> None:
    """Caption each image so that it stands apart from its look-alikes.

    Examples:
        rsa-caption caption photos/
        rsa-caption caption photos/ --preset alt-text -o alt.csv --report alt.html
        rsa-caption caption --groups products.csv --preset alt-text -o alt.csv
        rsa-caption caption photos/ --preset dataset --sidecars

    Where a flag shows no default, the model or the preset chooses one.
    """
    arguments = dict(locals())
    if report and report.suffix.lower() not in common.PAGE_SUFFIXES:
        raise InputError("--report must end in .html")
    if output and output.suffix.lower() in common.PAGE_SUFFIXES and format_ is None:
        raise InputError(f"--output writes a table, not a page: use --report {output}")
    format_ = writers.choose_format(format_, output)
    options_given(decoding)
    chosen_model = model or model_of(preset)

    from rsa_caption.cli.early import records_if_all_missing
    from rsa_caption.cli.inputs import load_captioner, read_inputs
    from rsa_caption.collection import sidecars as text_files
    from rsa_caption.collection.job import Destinations, Job
    from rsa_caption.collection.settings import Run
    from rsa_caption.collection.templates import Templates
    from rsa_caption.datasets.groups import select_targets

    extension = text_files.sidecar_extension(sidecar_extension or text_files.DEFAULT_EXTENSION)
    found, table = read_inputs(arguments)
    templates = Templates(found[0].members[0].cells, template, prompt)
    paths = [member.path for group in found for member in group.members]
    paths += [groups] if groups else []
    model_files = files_of(chosen_model) if server is None else []
    paths += model_files
    found = select_targets(found, target) if target else found
    for flag, path in [("--output", output), ("--report", report)]:
        if path:
            check_output(flag, path, paths)
            paths.append(path)
    is_plain = len(found) == 1 and not (groups or output or report)
    if is_plain and (missing := records_if_all_missing(found[0])):
        writers.write(missing, format_, None)
        return _summarise(missing)

    destinations = Destinations(
        format=format_,
        output=output,
        report=report,
        sidecars=sidecars or replace_sidecars or sidecar_extension is not None,
        sidecar_extension=extension,
        only_missing=only_missing or bool(text_column),
        replace_sidecars=replace_sidecars,
        overwrite=overwrite,
    )
    job = Job(found, destinations, templates, table, _digest(arguments, model_files))
    try:
        records = job.repeat_if_unchanged()
        if records is None:
            captioner = load_captioner(arguments)
            configured = captioner.configured(distractors=distractors, **decoding, n_best=n_best)
            named = {"model": chosen_model, "guide": decoding.get("guide")}
            if configured.stages.checker:
                named["checker"] = decoding.get("checker", captioner.stages.checker)
            asked = Run(
                settings={"preset": preset and preset_name(preset)},
                given=sorted([*decoding, "n_best", *([] if prompt is None else ["prompt"])]),
                model_alias=_alias(model, preset) if server is None else None,
                is_default_model=model is None and preset is None and server is None,
                names={role: str(name) for role, name in named.items() if isinstance(name, str)},
            )
            records = job.run(configured, asked)
    except KeyboardInterrupt:
        log.warning("stopped%s", ": the same command goes on from here" if output else "")
        raise Exit(130) from None
    return _summarise(records, job.kept)


def _summarise(records: list[Record], kept: int = 0) -> None:
    """Count what was done. If a photo failed, the exit status is 1."""
    errors = [record["error"] for record in records if "error" in record]
    done = [record for record in records if "error" not in record]
    vague = [record for record in done if record.get("distinct") is False]
    unreviewed = [record for record in done if record.get("status") == MACHINE]
    familiar = [record for record in unreviewed if UNFAMILIAR not in record.get("review", ())]
    guesses = len(unreviewed) - len(familiar)
    if guesses:
        log.warning(
            f"note: {guesses} of {len(records)} photos are unlike those that this model learnt "
            "from, so their captions are guesses: use --preset alt-text"
        )
    if errors:
        log.error("error: %d of %d failed, first: %s", len(errors), len(records), errors[0])
    summary = f"{len(done) - kept} captioned, " + (f"{kept} kept, " if kept else "")
    summary += f"{len(vague)} not distinct, {len(errors)} failed"
    chances = [each[CHANCE_TRUE] for each in familiar if each.get(CHANCE_TRUE) is not None]
    if chances or guesses:  # a guess counts as false, since its stated chance is far too hopeful
        false = round(guesses + len(chances) - sum(chances))
        summary += f"; expect {'as many as' if guesses else 'about'} {false} to hold a false detail"
    log.info("%s", summary)
    if errors:
        raise Exit(1)


def _digest(arguments: dict[str, Any], model_files: list[Path]) -> str | None:
    """Changes with the flags, the installed release and the files of any local model.

    It is None for the user's own method, whose code may be anywhere, and under torchrun.
    """
    from rsa_caption.collection.photos import stamp_of
    from rsa_caption.io.ownership import sha256

    decoding = arguments["decoding"]
    if ":" in decoding.get("method", "") or "TORCHELASTIC_RUN_ID" in os.environ:
        return None
    files = [Path(__file__), *model_files]
    other_models = [arguments["encoder"], decoding.get("guide"), decoding.get("checker")]
    for name in filter(None, other_models):
        files += sorted(Path(name).glob("*")) or [Path(name)]
    return sha256(ascii((arguments, [stamp_of(file) for file in files])).encode())


def _alias(model: str | None, preset: str | None) -> str | None:
    """The model's name, if it is one that a later release may point at other weights."""
    if model is None:
        return preset_name(preset) if preset else str(DEFAULT_MODEL)
    return model.lower() if model in SHIPPED or model.lower() in ALIASES else None
