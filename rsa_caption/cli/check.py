"""`rsa-caption check`."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from rsa_caption.cli import common
from rsa_caption.collection.fields import FAULTS
from rsa_caption.errors import InputError
from rsa_caption.io.outputs import check_output, is_stream, show
from rsa_caption.io.records import Record
from rsa_caption.io.text import printable
from rsa_caption.options import DEFAULT_DISTRACTORS
from rsa_caption.presets import CHECKER

UNREAD = "cannot be read"
FINDINGS = (UNREAD, *FAULTS, "fits a rival")  # worst first
SHOWN = 5  # rows for each finding


def check(
    *,
    inputs: common.Photos = None,
    output: Annotated[
        Path | None, common.OutputOption(help="Write all the findings here, for review.")
    ] = None,
    recursive: common.Recursive = False,
    groups: common.Groups = None,
    distractors: common.Distractors = DEFAULT_DISTRACTORS,
    checker: Annotated[
        str, Option(metavar="NAME", help="The model that checks texts against photos.")
    ] = CHECKER,
    group_by_folder: common.GroupByFolder = False,
    exclude: common.Exclude = None,
    image_column: common.ImageColumn = None,
    text_column: Annotated[
        list[str] | None,
        common.SourceOption(metavar="NAME", help="The column of texts, one per --image-column."),
    ] = None,
    group_column: common.GroupColumn = None,
    image_root: common.ImageRoot = None,
    where: common.Where = None,
    device: common.Device = "auto",
    cache_dir: common.CacheDir = common.DEFAULT_CACHE,
    encoder: common.EncoderFolder = None,
) -> None:
    """Find faults in the texts that your photos already have.

    Examples:
        rsa-caption check photos/ --recursive
        rsa-caption check --groups products.csv -o alt.csv
        rsa-caption check --groups mine.csv --image-column photo --text-column alt

    The texts come from the table, or else from text files beside the photos or their metadata.
    The exit status is 1 if a text is missing, a placeholder or a duplicate, or does not fit.
    """
    arguments = dict(locals())

    from rsa_caption.cli.inputs import read_inputs

    found, table = read_inputs(arguments)
    if output:
        if output.suffix.lower() in common.PAGE_SUFFIXES:
            raise InputError("--output writes a table, not a page: give a .csv, and then review it")
        paths = [member.path for group in found for member in group.members]
        check_output("--output", output, paths + ([groups] if groups else []))

    from rsa_caption.collection.check import check_texts
    from rsa_caption.devices import choose_device
    from rsa_caption.listeners.loading import load_listener

    listener = load_listener(checker, choose_device(device), encoder, cache_dir)
    records = check_texts(found, table, output, listener, distractors, cache_dir)
    if not (output and is_stream(output)):
        show("\n".join(map(printable, _summary(records))))
    raise Exit(int(any(map(_has_failed, records))))


def _findings(record: Record) -> list[str]:
    return [UNREAD] if "error" in record else record["review"]


def _has_failed(record: Record) -> bool:
    return any(finding in (UNREAD, *FAULTS) for finding in _findings(record))


def _summary(records: Sequence[Record]) -> Iterator[str]:
    """Each finding's count, and the rows whose photo the listener is least likely to pick."""
    counts = Counter(finding for record in records for finding in _findings(record))
    worst_first = sorted(records, key=lambda record: record.get("probability") or 0)
    for finding in FINDINGS if counts[UNREAD] else FINDINGS[1:]:
        yield f"{finding}: {counts[finding]}"
        lines = (_line(each, finding) for each in worst_first if finding in _findings(each))
        yield from list(dict.fromkeys(lines))[:SHOWN]  # a shop lists a photo for every size
    failed = sum(map(_has_failed, records))
    yield f"{len(records)} checked, {len(records) - failed} passed, {failed} failed"


def _line(record: Record, finding: str) -> str:
    text = record.get("error") or record["caption"]
    rival = f" ({record['rival']})" if finding == record.get("reason") else ""
    return f"  {record['image']}" + (f": {text:.100}{rival}" if text else "")
