"""The `caption` command's work: caption the groups, and write all that was asked for."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from rsa_caption.collection import writers
from rsa_caption.collection.fields import key_of, passed_through
from rsa_caption.collection.output import Mode, Output, locked
from rsa_caption.collection.records import caption_groups
from rsa_caption.collection.settings import Command
from rsa_caption.collection.sidecars import Sidecar, write_sidecars
from rsa_caption.datasets.groups import Group, Member
from rsa_caption.decoding.trials import check_size
from rsa_caption.io.files import write_atomically
from rsa_caption.io.outputs import is_stream
from rsa_caption.io.records import Record
from rsa_caption.parallel import from_main_process, is_main_process
from rsa_caption.pipeline.journal import Journal
from rsa_caption.pipeline.pipeline import Pipeline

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


def run_job(
    pipeline: Pipeline,
    groups: Sequence[Group],
    cache_dir: Path | None,
    to: Destinations,
    command: Command | None = None,
) -> list[Record]:
    """Do it all, going on from any earlier run on the same output. Only rank 0 writes."""
    largest_group = max(len(group.members) for group in groups)
    check_size(pipeline.options.beam, min(1 + pipeline.distractors, largest_group))
    members = [(group, member) for group in groups for member in group.members]
    columns = list(dict.fromkeys(name for _, m in members for name in passed_through(m.columns)))
    command = command or Command()
    settings = {**pipeline.signature.settings, "preset": command.preset, "format": to.format}

    with ExitStack() as stack:
        output = None
        if is_main_process() and to.output and not is_stream(to.output):
            stack.enter_context(locked(to.output))
            output = Output(to.output, settings, command, columns, to.overwrite)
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

    paths = {(str(group.id), member.name): member.path for group, member in members}
    if to.sidecars:
        last = output.sidecars if output else {}
        sidecars = [
            Sidecar(paths[str(r["group"]), r["image"]], r["caption"], last.get(key_of(r)))
            for r in records
            if "caption" in r
        ]
        write_sidecars(sidecars, to.replace_sidecars)
        if output:
            output.note_sidecars()
    if to.report:
        from rsa_caption.collection.page import render_page  # slow to import

        write_atomically(to.report, render_page(records, paths, settings))
    return records


def _head(group: Group, member: Member) -> Record:
    return {"image": member.name, "group": group.id}


def _without(kept: Mapping[str, Record], groups: Sequence[Group]) -> list[Group]:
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


def _merged(kept: Mapping[str, Record], new: list[Record], groups: Sequence[Group]) -> list[Record]:
    """The kept records and the new ones, in the order of the groups."""
    if not kept:
        return new
    by_key = {key_of(record): record for record in new} | dict(kept)
    heads = (_head(group, member) for group in groups for member in group.members)
    return [head | by_key[key_of(head)] for head in heads if key_of(head) in by_key]
