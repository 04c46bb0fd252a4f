"""The `caption` command's work: caption the groups, and write all that was asked for."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from rsa_caption.collection import writers
from rsa_caption.collection.fields import FIELDS, key_of, passed_through
from rsa_caption.collection.output import Mode, Output
from rsa_caption.collection.records import caption_groups
from rsa_caption.collection.settings import Command
from rsa_caption.collection.sidecars import Sidecar, write_sidecars
from rsa_caption.datasets.groups import Group, Member
from rsa_caption.decoding.trials import check_size
from rsa_caption.io.outputs import is_stream, locked
from rsa_caption.io.records import Record
from rsa_caption.parallel import from_main_process, is_main_process
from rsa_caption.pipeline.journal import Journal
from rsa_caption.pipeline.pipeline import Pipeline

RecordsByKey = Mapping[str, list[Record]]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Destinations:
    """Where the results go."""

    format: str
    output: Path | None = None
    report: Path | None = None
    sidecars: bool = False
    replace_sidecars: bool = False
    overwrite: bool = False
    groups_file: Path | None = None  # an input, which nothing may replace


def run_job(
    pipeline: Pipeline,
    groups: Sequence[Group],
    cache_dir: Path | None,
    to: Destinations,
    command: Command | None = None,
) -> list[Record]:
    """Do it all, going on from any earlier run on the same output. Only rank 0 writes.

    Returns the records. One whose sidecar could not be written has that as its `error`.
    """
    largest_group = max(len(group.members) for group in groups)
    check_size(pipeline.options.beam, min(1 + pipeline.distractors, largest_group))
    columns = _passed_columns(groups)
    command = command or Command()
    settings = {**pipeline.signature.settings, "preset": command.preset, "format": to.format}
    paths = {
        (str(group.id), listing.name): member.path
        for group in groups
        for member in group.members
        for listing in member.listings
    }

    with ExitStack() as stack:
        output = None
        if is_main_process() and to.output and not is_stream(to.output):
            stack.enter_context(locked(to.output))
            output = Output(to.output, settings, command, columns, to.overwrite, groups)
        journal = Journal(output.journal, output.mode is not Mode.EXTEND) if output else Journal()
        kept = from_main_process(output.kept if output else {})
        on_first_record = output.append if output else lambda record: None
        captioned = caption_groups(
            pipeline, _without(kept, groups), cache_dir, journal, on_first_record
        )
        if not is_main_process():
            return []
        log.info("encoded %d, searched for %d", captioned.encoded, captioned.searched)
        records = _merged(kept, captioned.records, groups)
        if not output:
            writers.write(records, to.format, to.output, columns)
        elif output.finish(records):
            journal.compact()
        errors = _write_sidecars(records, paths, to, output) if to.sidecars else {}

    if to.report:
        from rsa_caption.collection.page import save_page  # slow to import

        save_page(to.report, records, paths, settings)
    return [
        record | {"error": errors[key_of(record)]} if key_of(record) in errors else record
        for record in records
    ]


def _passed_columns(groups: Sequence[Group]) -> list[str]:
    members = (member for group in groups for member in group.members)
    names = (name for member in members for name in passed_through(member.columns))
    return list(dict.fromkeys(names))


def _write_sidecars(
    records: Sequence[Record],
    paths: Mapping[tuple[str, str], Path],
    to: Destinations,
    output: Output | None,
) -> dict[str, str]:
    """Returns the errors, by the key of their record."""
    last_written = output.sidecars if output else {}
    sidecars = []
    for record in records:
        if "caption" in record:
            key = key_of(record)
            image = paths[str(record["group"]), record["image"]]
            sidecars.append(Sidecar(key, image, record["caption"], last_written.get(key)))
    taken = [path for path in (to.output, to.report, to.groups_file) if path]
    outcome = write_sidecars(sidecars, to.replace_sidecars, taken)
    if output:
        output.note_sidecars(outcome.written)
    return outcome.errors


def _head(group: Group, member: Member) -> Record:
    return {"image": member.name, "group": group.id}


def _without(kept: RecordsByKey, groups: Sequence[Group]) -> list[Group]:
    """The groups with work left. An image whose record is kept stays only as a distractor."""
    if not kept:
        return list(groups)
    remaining = []
    for group in groups:
        members = [
            replace(member, is_target=False) if key_of(_head(group, member)) in kept else member
            for member in group.members
        ]
        if any(member.is_target for member in members):
            remaining.append(Group(group.id, members))
    return remaining


def _merged(kept: RecordsByKey, new: list[Record], groups: Sequence[Group]) -> list[Record]:
    """The kept records and the new ones, in the order of the groups."""
    if not kept:
        return new
    by_key: dict[str, list[Record]] = {}
    for record in new:
        by_key.setdefault(key_of(record), []).append(record)
    by_key |= kept

    merged = []
    for group in groups:
        for member in group.members:
            if key_of(_head(group, member)) in by_key:
                merged += _for_each_row(group, member, by_key)
    return merged


def _for_each_row(group: Group, member: Member, by_key: RecordsByKey) -> list[Record]:
    """The image's records in turn. A row that has none takes the first one's caption."""
    first = by_key[key_of(_head(group, member))][0]
    fields = {name: value for name, value in first.items() if name in FIELDS}
    used = Counter[str]()
    records = []
    for listing in member.listings:
        head = _head(group, listing)
        key = key_of(head)
        own = by_key.get(key, [])
        if used[key] < len(own):
            records.append(head | own[used[key]])
        else:
            records.append(fields | head | passed_through(listing.columns))
        used[key] += 1
    return records
