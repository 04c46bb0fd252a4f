"""An output file that a run can be stopped and started on, and the files kept beside it."""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from rsa_caption.collection import writers
from rsa_caption.collection.fields import KEY_SEPARATOR, MACHINE, NOT_LISTED, key_of
from rsa_caption.collection.listings import Listings
from rsa_caption.collection.matching import is_same_text
from rsa_caption.collection.names import Names, folder_of
from rsa_caption.collection.output_file import (
    LINE_FORMATS,
    READABLE_FORMATS,
    OutputFile,
    State,
    Update,
)
from rsa_caption.collection.records import Outcome, PhotoKey
from rsa_caption.collection.rows import Row, Rows, new_id
from rsa_caption.collection.settings import (
    Command,
    Stored,
    as_stored,
    compare,
    read_stored,
    settings_file_of,
    stored_table,
)
from rsa_caption.datasets.groups import Group
from rsa_caption.errors import InputError
from rsa_caption.io.ownership import content_of, keep_unless_within, sha256

OUR_RESULTS = re.compile(  # how each text format starts
    rb'\{"image": |(\xef\xbb\xbf)?image[,\t]group[,\t]caption[,\t]'
    rb'|\[\s*(\{"image_id"|\])|(group +)?image +(literal|note)'
)
JOURNAL_START = b'\n{"version": '

log = logging.getLogger(__name__)


class Output:
    """`path`, with `.settings.json`, `.journal` and `.rows` added to its name for the others.

    Until a run has finished, records are added as they come. From then on the file is left alone
    until a run ends, and is then replaced in one step.

    Attributes:
        rows: As they were last read or written.
        has_old_defaults: An earlier release's defaults wrote it, so its captions stay.
    """

    def __init__(
        self,
        path: Path,
        settings: Mapping[str, Any],
        command: Command,
        columns: Sequence[str] = (),
        overwrite: bool = False,
        groups: Sequence[Group] = (),
    ) -> None:
        self.path = path
        self.journal = path.with_name(f"{path.name}.journal")
        self._settings_file = settings_file_of(path)
        self._format: str = settings["format"]
        self._columns = columns
        self._overwrite = overwrite
        self._names = Names(groups, path)
        self._first_captions: dict[str, str | None] = {}  # by the row's id

        settings = as_stored(settings)
        now = Stored(settings, sorted(command.given), command.model_alias)
        stored = read_stored(self._settings_file, settings, command)
        chosen, defaults = compare(stored or now, settings, command)
        self._file = OutputFile(path, self._format, stored, columns)
        state = self._file.read()
        resumes = bool(state.content) and not overwrite
        if resumes:
            self._check_resumable(state, stored, chosen)

        self.has_old_defaults = bool(stored and defaults and resumes)
        self._stored = self._under_these_names(stored or now, state.rows)
        self._stored.table = stored_table(command.table, folder_of(path)) if command.table else None
        is_unfinished = not state.content or self._stored.drafts
        self._appends = is_unfinished and self._format in LINE_FORMATS and not self.has_old_defaults
        if self.has_old_defaults:  # the stored settings go on describing the captions that stay
            _note_old_defaults(path, defaults)
        else:
            self._take_settings(now, command)
            if chosen or defaults or not stored:
                self._discard_journal()
        keeps_earlier = resumes and stored is not None
        self.rows = self._file.remember(lambda state: self._at_start(state, keeps_earlier))
        self._file.stored = self._stored
        self._stored.save(self._settings_file)

    @property
    def sidecars(self) -> Mapping[str, str]:
        """What we last wrote in each record's text file."""
        return self._stored.sidecars

    def append(self, listings: Listings, photo: PhotoKey, outcome: Outcome) -> None:
        """Show a photo's first result, unless the file holds a finished run's."""
        if not self._appends:
            return

        def with_its_rows(state: State) -> Update:
            firsts = listings.first_rows(photo, outcome, state.rows)
            shown = {id_: row for id_, row in state.rows.items() if row.is_shown}
            shown |= {row.id: row for row in firsts if row.id not in shown}
            return Update(shown | {id_: row for id_, row in state.rows.items() if id_ not in shown})

        for row in listings.first_rows(photo, outcome, self.rows):
            self._first_captions[row.id] = row.caption
            if row.id in self.rows and self.rows[row.id].is_shown:  # a stopped run wrote it
                continue
            if not self._file.append(row):
                self.rows = dict(self._file.update(with_its_rows).rows)

    def finish(self, listings: Listings, outcomes: Mapping[PhotoKey, Outcome]) -> bool:
        """Replace the file with the final rows, and say whether they cover most of the last's.

        If they do not, or it holds something that rows do not keep, it is kept as NAME.old.
        """
        last = self._stored.captions

        def covers_most(rows: Rows) -> bool:
            return 2 * len(last.keys() - _captions(rows).keys()) <= len(last)

        def final(state: State) -> Update:
            rows = listings.final_rows(outcomes, state.rows)
            if self.has_old_defaults and self._format == "table":
                return Update(rows, content=self._with_new_lines(state, rows))
            loses_most = not (covers_most(rows) or self._overwrite)
            loses_work = any(self._is_lost(old, rows.get(old.id)) for old in state.rows.values())
            return Update(_verified(rows), keeps_old=loses_most or loses_work)

        state = self._file.update(final)
        self.rows = state.rows
        captions = _captions(self.rows)
        _note_changes(last, captions, self.rows)
        self._stored.settings["format"] = self._format
        self._stored.captions = captions
        self._stored.output_sha256 = sha256(state.content)
        self._stored.drafts = False
        self._stored.save(self._settings_file)
        return covers_most(self.rows)

    def note_sidecars(self, written: Mapping[str, str]) -> None:
        """Record the captions that now stand in the sidecars, by key."""
        self._stored.sidecars |= written
        self._stored.save(self._settings_file)

    def _check_resumable(self, state: State, stored: Stored | None, chosen: list[str]) -> None:
        if chosen:
            raise InputError(
                f"{self.path} was written with a different {', '.join(chosen)}: "
                "choose another output, or add --overwrite"
            )
        has_results = any(row.is_shown and "literal" in row.fields for row in state.rows.values())
        if not stored and not has_results and not OUR_RESULTS.match(state.content):
            raise InputError(
                f"{self.path} exists and holds no results: add --overwrite to replace it"
            )
        is_finished = stored and not stored.drafts
        if state.fault and is_finished and self._format in READABLE_FORMATS:
            raise InputError(f"{state.fault}: mend it, or add --overwrite to set it aside")

    def _under_these_names(self, stored: Stored, rows: Rows) -> Stored:
        keys = [key_of(row.fields) for row in rows.values()]
        of_rows = {key_of(row.fields): row.place for row in rows.values() if row.place}
        self._names.follow([*stored.captions, *stored.sidecars, *keys], stored.places | of_rows)
        captions = self._names.rekeyed(stored.captions)
        sidecars = self._names.rekeyed(stored.sidecars)
        earlier = self._names.rekeyed(stored.places)
        remembered = {key: at for key, at in earlier.items() if key in captions or key in sidecars}
        places = remembered | self._names.places
        return replace(stored, captions=captions, sidecars=sidecars, places=places)

    def _take_settings(self, now: Stored, command: Command) -> None:
        self._stored = replace(
            self._stored,
            settings=now.settings,
            given=now.given,
            model_alias=now.model_alias,
            names=dict(command.names),
            drafts=self._appends,
        )

    def _at_start(self, state: State, keeps_earlier: bool) -> Rows:
        rows = state.rows
        if not rows and self.has_old_defaults and self._format not in READABLE_FORMATS:
            rows = _rows_of_captions(self._stored.captions, self._names)
        started = {}
        for row in rows.values():
            respelt = self._names.respelt(row.fields)
            # The first release did not note which columns came from the table.
            passed = [name for name in self._columns if name in row.added and not row.digest]
            started[row.id] = replace(
                row,
                cells=row.cells | {name: str(row.added[name]) for name in passed},
                added={name: cell for name, cell in row.added.items() if name not in passed},
                # The file names the row's own image as before, until it is replaced.
                fields=respelt | {"image": row.fields["image"], "group": row.fields["group"]},
                place=row.place or self._stored.places.get(key_of(respelt)),
                earlier=row.earlier if keeps_earlier and row.is_shown else None,
            )
        return started

    def _is_lost(self, old: Row, new: Row | None) -> bool:
        """Whether the new row drops something that may be a person's."""
        if not old.is_shown:
            return False
        if new and any(cell and new.record.get(name) != cell for name, cell in old.added.items()):
            return True
        if old.unverified is None or old.is_reviewed:
            return False
        ours = (new and new.caption, self._first_captions.get(old.id))
        return not any(text and is_same_text(old.unverified, text) for text in ours)

    def _with_new_lines(self, state: State, rows: Rows) -> bytes:
        """A table for people cannot be read back, so it is added to."""
        new = [row.record for row in rows.values() if row.caption and row.id not in self.rows]
        lines = writers.render(new, "table", self._file.columns_of(rows)) if new else b""
        return state.content + lines

    def _discard_journal(self) -> None:
        content = content_of(self.journal)
        if not content.startswith(JOURNAL_START):
            keep_unless_within(self.journal, content, JOURNAL_START)
        self.journal.unlink(missing_ok=True)


def _captions(rows: Rows) -> dict[str, str]:
    shown = (row for row in rows.values() if row.is_shown)
    return {key_of(row.fields): row.caption for row in shown if row.caption is not None}


def _verified(rows: Rows) -> Rows:
    """A caption of unknown origin stays in doubt only as long as it stands."""
    return {
        id_: replace(row, unverified=None) if row.unverified and row.machine else row
        for id_, row in rows.items()
    }


def _rows_of_captions(captions: Mapping[str, str], names: Names) -> Rows:
    """Of an output that cannot be read back, the first release remembers only the captions."""
    rows: Rows = {}
    for key, caption in captions.items():
        group, _, image = key.partition(KEY_SEPARATOR)
        fields = {"image": image, "group": group, "caption": caption, "status": MACHINE}
        id_ = new_id(fields, rows)
        rows[id_] = Row(id=id_, fields=fields, place=names.places.get(key), machine=(caption,))
    return rows


def _note_old_defaults(path: Path, changed: list[str]) -> None:
    log.warning(
        "note: this release has a new %s. The captions in %s stay as they are, and missing "
        "ones are added: --overwrite renews them all",
        ", ".join(changed),
        path,
    )


def _note_changes(last: Mapping[str, str], captions: Mapping[str, str], rows: Rows) -> None:
    shown = [row for row in rows.values() if row.is_shown]
    reviewed = [row for row in shown if row.is_reviewed]
    theirs = {key_of(row.fields) for row in reviewed}
    if last:
        changed = {key for key, was in last.items() if captions.get(key, was) != was} - theirs
        new = captions.keys() - last.keys()
        gone = last.keys() - captions.keys()
        log.info(
            "since the last run: %d changed, %d new, %d gone", len(changed), len(new), len(gone)
        )
    if reviewed:
        log.info("kept %d edited or approved caption(s)", len(reviewed))
    unlisted = [row for row in shown if NOT_LISTED in row.review]
    if unlisted:
        log.warning(
            "note: %d row(s) with your work are no longer listed, such as %s: they stay at the "
            "end until you delete them",
            len(unlisted),
            unlisted[0].fields["image"],
        )
