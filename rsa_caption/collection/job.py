"""The `caption` command's work: caption the groups, and write all that was asked for."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from rsa_caption.collection import writers
from rsa_caption.collection.fields import MACHINE, NOT_LISTED, key_of
from rsa_caption.collection.listings import Listings
from rsa_caption.collection.names import folder_of
from rsa_caption.collection.output import Output
from rsa_caption.collection.records import PhotoKey, caption_photos
from rsa_caption.collection.rows import Row
from rsa_caption.collection.settings import Command
from rsa_caption.collection.sidecars import DEFAULT_EXTENSION, Sidecar, write_sidecars
from rsa_caption.collection.templates import Templates
from rsa_caption.datasets.captions import read_sidecars
from rsa_caption.datasets.groups import Group
from rsa_caption.decoding.trials import check_size
from rsa_caption.io.journal import Journal
from rsa_caption.io.outputs import is_stream, locked
from rsa_caption.io.records import Record
from rsa_caption.parallel import from_main_process, is_main_process
from rsa_caption.pipeline.captioner import Captioner

Paths = Mapping[tuple[str, str], Path]  # by group and image

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Destinations:
    """Where the results go."""

    format: str
    output: Path | None = None
    report: Path | None = None
    sidecars: bool = False
    replace_sidecars: bool = False
    sidecar_extension: str = DEFAULT_EXTENSION
    overwrite: bool = False
    only_missing: bool = False
    groups_file: Path | None = None  # an input, which nothing may replace


def run_job(
    pipeline: Captioner,
    groups: Sequence[Group],
    cache_dir: Path | None,
    to: Destinations,
    command: Command | None = None,
    templates: Templates | None = None,
) -> list[Record]:
    """Do it all, going on from any earlier run on the same output. Only rank 0 writes.

    Returns the records. One whose sidecar could not be written has that as its `error`.
    """
    largest_group = max(len(group.members) for group in groups)
    check_size(pipeline.options.beam, min(1 + pipeline.distractors, largest_group))
    pipeline = replace(pipeline, cache_dir=cache_dir)
    command = command or Command()
    templates = templates or Templates(groups)
    settings = {**pipeline.signature.settings, "preset": command.preset, "format": to.format}
    if templates.template is not None:
        settings["template"] = templates.template
    folder = folder_of(to.output or Path("output"))
    with_text = _with_text(groups, to.sidecar_extension) if to.only_missing else set()
    listings = Listings(groups, templates, pipeline.options, folder, to.only_missing, with_text)

    with ExitStack() as stack:
        output = None
        if is_main_process() and to.output and not is_stream(to.output):
            stack.enter_context(locked(to.output))
            output = Output(to.output, settings, command, listings.columns, to.overwrite, groups)
        has_old_defaults = output is not None and output.has_old_defaults
        journal = Journal(output.journal) if output else None
        requests = listings.continue_from(output.rows if output else {}, has_old_defaults)
        on_first = partial(output.append, listings) if output else None
        done = caption_photos(
            pipeline, groups, from_main_process(requests), journal, on_first, to.overwrite
        )
        if not is_main_process():
            return []
        log.info("encoded %d, searched for %d", done.encoded, done.searched)
        if output:
            output.finish(listings, done.outcomes)
        final = output.rows if output else listings.final_rows(done.outcomes, {})
        rows = [row for row in final.values() if row.is_shown]
        records = [row.record for row in rows]
        if not output:
            writers.write(records, to.format, to.output, listings.columns)
        paths = _paths(groups, rows, folder)
        errors = _write_sidecars(rows, paths, to, output) if to.sidecars else {}

    if to.report:
        from rsa_caption.collection.page import save_page  # slow to import

        save_page(to.report, records, paths, settings | dict(command.names))
    return [
        record | {"error": errors[key_of(record)]} if key_of(record) in errors else record
        for record in records
    ]


def _with_text(groups: Sequence[Group], extension: str) -> set[PhotoKey]:
    """The photos that have text in their table or in a sidecar."""
    members = [(number, member) for number, group in enumerate(groups) for member in group.members]
    files = [member.path for _, member in members if member.path.is_file()]
    beside = {each.image for each in read_sidecars(files, [extension]) if each.caption.strip()}
    photos = {
        (number, member.identity)
        for number, member in members
        if member.path in beside or any(each.has_text for each in member.listings)
    }
    if photos:
        log.info("%d photo(s) have text in their table or beside them", len(photos))
    return photos


def _paths(groups: Sequence[Group], rows: Sequence[Row], folder: Path) -> Paths:
    remembered = {
        (str(row.fields["group"]), row.fields["image"]): folder / (row.place or row.fields["image"])
        for row in rows
    }
    return remembered | {
        (str(group.id), listing.name): member.path
        for group in groups
        for member in group.members
        for listing in member.listings
    }


def _write_sidecars(
    rows: Sequence[Row], paths: Paths, to: Destinations, output: Output | None
) -> dict[str, str]:
    """Returns the errors, by the key of their record. Of a photo's rows, a corrected one wins."""
    last_written = output.sidecars if output else {}
    sidecars = []
    for row in sorted(rows, key=lambda row: row.status == MACHINE):
        if row.caption is not None and "error" not in row.fields and NOT_LISTED not in row.review:
            key = key_of(row.fields)
            image = paths[str(row.fields["group"]), row.fields["image"]]
            earlier = (last_written.get(key), *row.machine, *row.saved)
            sidecars.append(Sidecar(key, image, row.caption, earlier))
    taken = [path for path in (to.output, to.report, to.groups_file) if path]
    replaces = to.replace_sidecars and not to.only_missing
    outcome = write_sidecars(sidecars, replaces, taken, to.sidecar_extension)
    if output:
        output.note_sidecars(outcome.written, to.sidecar_extension)
    return outcome.errors
