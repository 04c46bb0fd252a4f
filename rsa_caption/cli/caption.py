"""`rsa-caption caption`."""

import logging
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from rsa_caption.cli.common import (
    DEFAULT_CACHE,
    CacheDir,
    Device,
    Distractors,
    EncoderFolder,
    Exact,
    Model,
)
from rsa_caption.cli.decoding import decoding_flags
from rsa_caption.collection import writers
from rsa_caption.decoding.options import DEFAULT_DISTRACTORS
from rsa_caption.errors import InputError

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
    target: Annotated[
        list[str] | None, Option(help="Caption only this image. May be repeated.")
    ] = None,
    distractors: Distractors = DEFAULT_DISTRACTORS,
    model: Model = "char",
    decoding: dict[str, Any],
    n_best: Annotated[int, Option(help="Captions to give for each image.")] = 1,
    format_: Annotated[
        str | None,
        Option("--format", help="table, jsonl or csv. [default: by the output's name, or table]"),
    ] = None,
    output: Annotated[Path | None, Option(help="Write here, not to standard output.")] = None,
    encoder: EncoderFolder = None,
    cache_dir: CacheDir = DEFAULT_CACHE,
    device: Device = "auto",
    exact: Exact = False,
) -> None:
    """Caption each image so that it stands apart from the others of its group.

    Decoding options default to the values stored with the model.
    """
    if bool(inputs) == bool(groups):
        raise InputError("give either images and folders, or --groups FILE")
    format_ = writers.choose_format(format_, output)

    from rsa_caption.captioner import load
    from rsa_caption.collection.groups import group_of_inputs, read_groups, select_targets
    from rsa_caption.collection.run import caption_groups
    from rsa_caption.speakers.checkpoint import find_checkpoint

    found = read_groups(groups) if groups else [group_of_inputs([*(inputs or []), *(target or [])])]
    found = select_targets(found, target) if target else found
    if output:
        paths = [member.path for group in found for member in group.members]
        writers.check_output(
            output, [*paths, find_checkpoint(model), *([groups] if groups else [])]
        )
    captioner = load(model, device=device, encoder=encoder, cache_dir=cache_dir, exact=exact)
    guide = decoding.pop("guide", None)
    options = captioner.options_with(**decoding, n_best=n_best)
    records = caption_groups(captioner, found, distractors, options, guide)
    writers.write(records, format_, output)
    failed = [record["error"] for record in records if "error" in record]
    if failed:
        log.error("error: %d of %d failed, first: %s", len(failed), len(records), failed[0])
        raise Exit(1)
