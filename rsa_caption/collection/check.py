"""The `check` command's work: find the texts that photos have, judge them, and store the rows."""

import logging
import os
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from rsa_caption.collection import writers
from rsa_caption.collection.export.xmp import read_texts
from rsa_caption.collection.fields import FAULTS
from rsa_caption.collection.listings import Listing, listings_of, texts_in_sidecars
from rsa_caption.collection.output import Output
from rsa_caption.collection.plan import Plan
from rsa_caption.collection.rows import Row
from rsa_caption.collection.settings import stored_table
from rsa_caption.collection.templates import Templates
from rsa_caption.collection.verdicts import Text, judge_texts
from rsa_caption.datasets.captions import SIDECAR_SUFFIXES
from rsa_caption.datasets.groups import Group, download_photos
from rsa_caption.datasets.photo_table import TableSource
from rsa_caption.io.outputs import is_stream, locked
from rsa_caption.io.records import Record
from rsa_caption.listeners.protocol import Listener
from rsa_caption.pipeline.wording import words_of

log = logging.getLogger(__name__)


def check_texts(
    groups: Sequence[Group],
    table: TableSource | None,
    path: Path | None,
    checker: Listener,
    distractors: int,
    cache_dir: Path | None,
) -> list[Record]:
    """A record for each text as it stands, without the faults that a reviewer has accepted.

    In the output at `path`, a row that a person has decided on keeps their text.
    """

    def judged(listings: Sequence[Listing]) -> list[Record]:
        errors = download_photos(groups)
        return judge_texts(groups, _texts_of(listings), checker, distractors, cache_dir, errors)

    if path is None or is_stream(path):
        records = judged(listings_of(groups, Templates(), Path.cwd()))
        if path:
            writers.write(records, writers.choose_format(None, path), path)
        return records
    with locked(path), Output(path, "choose another output") as output:
        output.check_readable()
        templates = output.last_run.templates(groups[0].members[0].cells)
        listings = listings_of(groups, templates, output.folder)
        records = judged(listings)
        _store(output, Plan(listings, output), table, records)
        return records


def _texts_of(listings: Sequence[Listing]) -> list[Text]:
    """Each listing's text: its table's, or else its text file's, or else its metadata's."""
    beside = _texts_beside([each for each in listings if each.text is None])
    texts = []
    for (group, identity), blank, _, path, in_table in listings:
        text = beside.get(path) if in_table is None else in_table or None
        texts.append(Text(group, identity, blank.image, text))
    return texts


def _texts_beside(listings: Sequence[Listing]) -> dict[Path, str]:
    texts = texts_in_sidecars(listings, SIDECAR_SUFFIXES)
    photos = [each.path for each in listings if each.path.is_file()]
    others = {photo: Path(os.path.realpath(photo)) for photo in photos if photo not in texts}
    if texts and others and not shutil.which("exiftool"):
        log.warning("note: ExifTool is not installed, so only text files are read")
        return texts
    embedded = read_texts(list(dict.fromkeys(others.values())))
    if photos:
        log.info("found %d text(s) in text files, and %d in metadata", len(texts), len(embedded))
    return texts | {photo: embedded[file] for photo, file in others.items() if file in embedded}


def _store(output: Output, plan: Plan, table: TableSource | None, records: list[Record]) -> None:
    """Save a row for each record, and clear the faults that a reviewer has accepted from both.

    An earlier run's settings stay, since its corrections do.
    """
    last = output.last_run
    with output.updating() as before:
        rows = plan.checked_rows(records, before)  # the listed ones come first
        for record, row in zip(records, list(rows.values()), strict=False):
            if _is_accepted(record, row):
                review = [reason for reason in row.review if reason not in FAULTS]
                rows[row.id] = row.with_fields(review=review)
                record["review"] = []
        output.store.save_all(rows, before)
        if any(_is_lost(old, rows[id_]) for id_, old in before.items()):
            output.ask_for_backup()
        output.last_run = replace(last, table=stored_table(table, output.folder), is_finished=True)


def _is_lost(old: Row, row: Row) -> bool:
    """Whether the output had a caption that was never exported, and that it has no longer."""
    had_caption = old.is_shown and old.caption and not old.is_as_found
    return bool(had_caption) and not (row.is_shown and row.caption == old.caption)


def _is_accepted(record: Record, row: Row) -> bool:
    """Whether a person approved or wrote this very text, or marked a photo with none decorative."""
    if "error" in record or not row.is_reviewed:
        return False
    if row.is_decorative:
        return not record["caption"]
    found = record["caption"]
    return bool(row.text and found) and words_of(row.text) == words_of(found)
