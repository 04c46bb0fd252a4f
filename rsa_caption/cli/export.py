"""`rsa-caption export`."""

import logging
import os
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from rsa_caption.cli.common import EarlierOutput
from rsa_caption.errors import InputError

log = logging.getLogger(__name__)


def export(
    output: EarlierOutput,
    table: Annotated[
        Path | None, Option(metavar="FILE", help="Write a copy of your table, with the captions.")
    ] = None,
    plain: Annotated[
        Path | None, Option(metavar="FILE", help="Write a table of only images and captions.")
    ] = None,
    xmp: Annotated[
        bool, Option("--xmp", help="Write into the photos' metadata. This needs ExifTool.")
    ] = False,
    column: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="The column for the captions, one per column of photos."),
    ] = None,
    reviewed: Annotated[
        bool, Option("--reviewed", help="Export only approved and edited captions.")
    ] = False,
    include_doubtful: Annotated[
        bool, Option("--include-doubtful", help="Export doubtful captions too, even unreviewed.")
    ] = False,
    replace: Annotated[
        bool, Option("--replace", help="Replace existing texts too, keeping a backup.")
    ] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Only show what would be written.")] = False,
) -> None:
    """Write the captions into your table, or into the photos.

    Examples:
        rsa-caption export alt.csv --table import.csv
        rsa-caption export alt.csv --plain texts.csv --reviewed
        rsa-caption export alt.csv --xmp --dry-run
    """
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
