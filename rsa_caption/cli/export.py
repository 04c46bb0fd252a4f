"""`rsa-caption export`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from rsa_caption.errors import InputError


def export(
    output: Annotated[Path, Argument(help="The --output of a caption run.")],
    table: Annotated[
        Path | None, Option(help="Write a copy of your table, with the captions in it.")
    ] = None,
    column: Annotated[
        list[str] | None,
        Option(help="The copy's text column, once for each photo column. [default: ITS_NAME_alt]"),
    ] = None,
    plain: Annotated[
        Path | None, Option(help="Write a table of image and caption: .csv, .tsv or .xlsx.")
    ] = None,
    xmp: Annotated[
        bool, Option("--xmp", help="Write alt text and description into the photos, by ExifTool.")
    ] = False,
    replace: Annotated[
        bool, Option("--replace", help="With --xmp, replace a text that a photo already has.")
    ] = False,
    reviewed: Annotated[
        bool, Option("--reviewed", help="Keep to approved and edited captions.")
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
    if replace and not xmp:
        raise InputError("--replace goes with --xmp")

    from rsa_caption.collection.export.job import Export

    job = Export(output, reviewed, dry_run)
    if table:
        job.to_table(table, column or [])
    elif plain:
        job.to_plain(plain)
    elif not job.to_xmp(replace):
        raise Exit(1)
