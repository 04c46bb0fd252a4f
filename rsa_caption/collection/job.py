"""The `caption` command's work: caption the groups, and write all that was asked for."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rsa_caption.captioner import Captioner
from rsa_caption.collection import writers
from rsa_caption.collection.groups import Group
from rsa_caption.collection.journal import Journal
from rsa_caption.collection.output import Output, key_of, locked
from rsa_caption.collection.run import caption_groups, check_request
from rsa_caption.collection.sidecars import write_sidecars
from rsa_caption.collection.writers import Record
from rsa_caption.decoding.options import Options
from rsa_caption.files import write_atomically
from rsa_caption.parallel import leads

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Wanted:
    """Where the results go."""

    format: str
    output: Path | None = None
    report: Path | None = None
    sidecars: bool = False
    replace_sidecars: bool = False
    overwrite: bool = False


def run_job(
    captioner: Captioner,
    groups: Sequence[Group],
    distractors: int,
    options: Options,
    guide: str | None,
    wanted: Wanted,
) -> list[Record]:
    """Do it all, going on from any earlier run on the same output. Only rank 0 writes."""
    check_request(groups, distractors, options, guide)
    members = [(group.id, member) for group in groups for member in group.members]
    columns = list(dict.fromkeys(name for _, member in members for name, _ in member.columns))
    settings = _settings(captioner, distractors, options, guide) | {"format": wanted.format}
    output = None
    with ExitStack() as stack:
        if leads() and wanted.output and not writers.is_stream(wanted.output):
            stack.enter_context(locked(wanted.output))
            output = Output(wanted.output, wanted.format, settings, columns, wanted.overwrite)
        journal = Journal(output.journal if output else None)
        records, encoded, searched = caption_groups(
            captioner,
            groups,
            distractors,
            options,
            guide,
            journal,
            output.append if output else lambda record: None,
        )
        if not leads():
            return []
        log.info("encoded %d, searched for %d", encoded, searched)
        if output:
            if output.finish(records):
                journal.compact()
        else:
            writers.write(records, wanted.format, wanted.output, columns)

    places = {(group, member.name): member.path for group, member in members}
    if wanted.sidecars:
        captioned, last = (r for r in records if "caption" in r), output.sidecars if output else {}
        write_sidecars(
            [
                (places[r["group"], r["image"]], r["caption"], last.get(key_of(r)))
                for r in captioned
            ],
            wanted.replace_sidecars,
        )
        if output:
            output.note_sidecars()
    if wanted.report:
        from rsa_caption.collection.page import render_page

        write_atomically(wanted.report, render_page(records, places, settings))
    return records


def _settings(
    captioner: Captioner, distractors: int, options: Options, guide: str | None
) -> dict[str, Any]:
    """All that decides the captions, the images aside."""
    own = {"model": captioner.speaker.digest, "exact": captioner.exact}
    return (
        own
        | captioner.speaker.settings
        | {"distractors": distractors, "guide": guide}
        | vars(options)
    )
