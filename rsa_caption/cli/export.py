"""`rsa-caption export`."""

import logging
import os
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from rsa_caption.errors import InputError

log = logging.getLogger(__name__)


def export(
    output: Annotated[Path, Argument(help="The --output of a caption run.")],
    table: Annotated[
        Path | None, Option(help="Write a copy of your table, with the captions in it.")
    ] = None,
    column: Annotated[
        list[str] | None,
        Option(help="The copy's text column, once for each photo column, if not the usual one."),
    ] = None,
    plain: Annotated[
        Path | None, Option(help="Write a table of image and caption: .csv, .tsv or .xlsx.")
    ] = None,
    xmp: Annotated[
        bool, Option("--xmp", help="Write alt text and description into the photos, by ExifTool.")
    ] = False,
    replace: Annotated[
        bool,
        Option("--replace", help="Replace other people's texts too, and keep them in the store."),
    ] = False,
    reviewed: Annotated[
        bool, Option("--reviewed", help="Keep to approved and edited captions.")
    ] = False,
    include_doubtful: Annotated[
        bool, Option("--include-doubtful", help="Also take doubtful captions that nobody reviewed.")
    ] = False,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Show what would be written, and write nothing.")
    ] = False,
) -> None:
    """Write the captions into a copy of your table, a plain table, or the photos themselves."""
    if len([destination for destination in (table, plain, xmp) if destination]) != 1:
        raise InputError("give one of --table FILE, --plain FILE and --xmp")
    if column and not table:
        raise InputError("--column goes with --table")
    if replace and plain:
        raise InputError("--replace goes with --table or --xmp")

    from rsa_caption.collection.export.job import Export
    from rsa_caption.collection.export.texts import Texts
    from rsa_caption.collection.output import Output

    is_read_only = not (replace or os.access(output.parent, os.W_OK))
    with Output.for_reading(output, dry_run or is_read_only) as opened:
        texts = Texts(opened, reviewed, include_doubtful, replace)
        job = Export(opened, texts, dry_run)
        if table:
            job.to_table(table, column or [])
        elif plain:
            job.to_plain(plain)
        else:
            job.to_xmp()
    if texts.failures:
        for failure in texts.failures:
            log.error("failed: %s", failure)
        log.error("error: %d text(s) could not be placed", len(texts.failures))
        raise Exit(1)
