"""`rsa-caption caption`."""

import logging
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from rsa_caption.cli.common import (
    DEFAULT_CACHE,
    CacheDir,
    Compile,
    Device,
    Distractors,
    EncoderFolder,
    Exact,
    ModelOrPreset,
    Preset,
    Prompt,
)
from rsa_caption.cli.decoding import decoding_flags, options_given
from rsa_caption.collection import writers
from rsa_caption.errors import InputError
from rsa_caption.io.outputs import check_output, choose_format
from rsa_caption.io.records import Record
from rsa_caption.options import DEFAULT_DISTRACTORS
from rsa_caption.presets import DEFAULT_MODEL, model_of, preset_name

log = logging.getLogger(__name__)


@decoding_flags()
def caption(
    *,
    inputs: Annotated[
        list[str] | None,
        Argument(metavar="INPUT...", help="Images and folders, which form one group."),
    ] = None,
    groups: Annotated[
        Path | None,
        Option(help="Many groups instead: JSON Lines, or a table with columns group and image."),
    ] = None,
    recursive: Annotated[bool, Option("--recursive", help="Read subfolders too.")] = False,
    group_by_folder: Annotated[
        bool, Option("--group-by-folder", help="Read subfolders too, each as a group of its own.")
    ] = False,
    target: Annotated[
        list[str] | None, Option(help="Caption only this image. May be repeated.")
    ] = None,
    distractors: Distractors = DEFAULT_DISTRACTORS,
    preset: Preset = None,
    model: ModelOrPreset = None,
    prompt: Prompt = None,
    decoding: dict[str, Any],
    n_best: Annotated[int, Option(help="Captions to give for each image.")] = 1,
    format_: Annotated[
        str | None,
        Option("--format", help="table, jsonl, csv, tsv, xlsx or coco. [default: by --output]"),
    ] = None,
    output: Annotated[Path | None, Option(help="Write here. The same command resumes it.")] = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace an output that other settings wrote.")
    ] = False,
    report: Annotated[Path | None, Option(help="Also write an HTML page to check by eye.")] = None,
    sidecars: Annotated[
        bool, Option("--sidecars", help="Also write each caption to a .txt beside its photo.")
    ] = False,
    replace_sidecars: Annotated[
        bool, Option("--replace-sidecars", help="As --sidecars, replacing text files that exist.")
    ] = False,
    encoder: EncoderFolder = None,
    cache_dir: CacheDir = DEFAULT_CACHE,
    device: Device = "auto",
    exact: Exact = False,
    compile_: Compile = False,
) -> None:
    """Caption each image so that it stands apart from the others of its group.

    Decoding options default to the values stored with the model.
    """
    if bool(inputs) == bool(groups):
        raise InputError("give either images and folders, or --groups FILE")
    if groups and (recursive or group_by_folder):
        raise InputError("--recursive and --group-by-folder read folders, not a --groups file")
    if report and report.suffix.lower() not in (".html", ".htm"):
        raise InputError("--report must end in .html")
    format_ = choose_format(format_, output, writers.FORMATS)
    options_given(decoding)
    chosen_model = model or model_of(preset)

    from rsa_caption.collection.job import Destinations, run_job
    from rsa_caption.collection.settings import Command
    from rsa_caption.datasets import groups as sources
    from rsa_caption.datasets.folders import group_of_inputs, groups_of_folders
    from rsa_caption.pipeline.captioner import load, make_pipeline
    from rsa_caption.speakers.checkpoint import find_checkpoint
    from rsa_caption.speakers.hub import is_pretrained

    given = [*(inputs or []), *(target or [])]
    if groups:
        found = sources.read_groups(groups)
    elif group_by_folder:
        found = groups_of_folders(given)
    else:
        found = [group_of_inputs(given, recursive)]
    paths = [member.path for group in found for member in group.members]
    paths += [groups] if groups else []
    paths += (
        Path(chosen_model).glob("*")
        if is_pretrained(chosen_model)
        else [find_checkpoint(chosen_model)]
    )
    found = sources.select_targets(found, target) if target else found
    for flag, path in [("--output", output), ("--report", report)]:
        if path:
            check_output(flag, path, paths)
            paths.append(path)
    captioner = load(
        model or DEFAULT_MODEL,
        preset=preset,
        device=device,
        encoder=encoder,
        cache_dir=cache_dir,
        exact=exact,
        prompt=prompt,
        compile=compile_,
    )
    pipeline = make_pipeline(captioner, distractors, **decoding, n_best=n_best)
    destinations = Destinations(
        format=format_,
        output=output,
        report=report,
        sidecars=sidecars or replace_sidecars,
        replace_sidecars=replace_sidecars,
        overwrite=overwrite,
        groups_file=groups,
    )
    command = Command(
        given=frozenset([*decoding, "n_best", *([] if prompt is None else ["prompt"])]),
        preset=preset and preset_name(preset),
        model_alias=_alias(model, preset),
        guide_name=decoding.get("guide"),
        is_pretrained=is_pretrained(chosen_model),
    )
    try:
        records = run_job(pipeline, found, cache_dir, destinations, command)
    except KeyboardInterrupt:
        log.warning("stopped%s", ": the same command goes on from here" if output else "")
        raise Exit(130) from None
    raise Exit(_summarise(records))


def _summarise(records: list[Record]) -> int:
    """Count what was done, and give the exit status."""
    errors = [record["error"] for record in records if "error" in record]
    done = [record for record in records if "error" not in record]
    vague = [record for record in done if record.get("distinct") is False]
    if errors:
        log.error("error: %d of %d failed, first: %s", len(errors), len(records), errors[0])
    log.info("%d captioned, %d not distinct, %d failed", len(done), len(vague), len(errors))
    return 1 if errors else 0


def _alias(model: str | None, preset: str | None) -> str | None:
    """The model's name, if it is one that a later release may point at other weights."""
    from rsa_caption.speakers.checkpoint import SHIPPED
    from rsa_caption.speakers.hub import ALIASES

    if model is None:
        return preset_name(preset) if preset else str(DEFAULT_MODEL)
    return model.lower() if model in SHIPPED or model.lower() in ALIASES else None
