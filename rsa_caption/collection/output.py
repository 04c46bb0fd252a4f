"""An output file that a run can be stopped and started on, and the two files kept beside it."""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from enum import Enum, auto
from pathlib import Path
from typing import Any

from rsa_caption.collection import writers
from rsa_caption.collection.drafts import Drafts
from rsa_caption.collection.fields import FIELDS, key_of
from rsa_caption.collection.names import Names
from rsa_caption.collection.readers import parse_records
from rsa_caption.collection.settings import Command, Stored, as_stored, compare, read_stored
from rsa_caption.datasets.groups import Group
from rsa_caption.errors import InputError
from rsa_caption.io.ownership import content_of, keep_unless_within, replace_file, sha256
from rsa_caption.io.records import Record

LINE_FORMATS = ("jsonl", "csv", "tsv")  # which can be written a record at a time
READABLE_FORMATS = (*LINE_FORMATS, "xlsx")
OUR_RESULTS = re.compile(  # how each text format starts
    rb'\{"image": |(\xef\xbb\xbf)?image[,\t]group[,\t]caption[,\t]'
    rb'|\[\s*(\{"image_id"|\])|(group +)?image +(literal|note)'
)
JOURNAL_START = b'\n{"version": '

log = logging.getLogger(__name__)


class Mode(Enum):
    """What a run does with the output."""

    APPEND = auto()  # no run has finished: write records as they come, then replace the file
    REPLACE = auto()  # leave the file alone until the end, and replace it in one step
    EXTEND = auto()  # an earlier release's defaults wrote it: keep its captions, and add to them


class Output:
    """`path`, with `.settings.json` and `.journal` added to its name for the other two.

    Attributes:
        kept: In the mode EXTEND, the records that stay, by key. Each row of an image has one.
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
        self.settings_file = path.with_name(f"{path.name}.settings.json")
        self.kept: dict[str, list[Record]] = {}
        self._format: str = settings["format"]
        self._columns = list(columns)
        self._overwrite = overwrite
        self._names = Names(groups, path)
        self._drafts: Drafts | None = None

        settings = as_stored(settings)
        now = Stored(settings, sorted(command.given), command.model_alias)
        stored = read_stored(self.settings_file, settings, command)
        content = content_of(path)
        chosen, defaults = compare(stored or now, settings, command)
        if content and not overwrite:
            self._check_resumable(content, stored, chosen)

        self._stored = self._under_these_names(stored or now)
        if stored and defaults and content and not overwrite:
            self.mode = Mode.EXTEND  # the stored settings go on describing the captions that stay
            self._keep_captions(content, defaults)
        else:
            is_unfinished = not content or self._stored.drafts
            appends = is_unfinished and self._format in LINE_FORMATS
            self.mode = Mode.APPEND if appends else Mode.REPLACE
            self._start_afresh(now)
            if chosen or defaults or not stored:
                self._discard_journal()
        self._stored.save(self.settings_file)

    @property
    def sidecars(self) -> Mapping[str, str]:
        """What we last wrote in each record's text file."""
        return self._stored.sidecars

    def append(self, record: Record) -> None:
        """Show a first result, in the mode APPEND."""
        if self._drafts:
            self._drafts.add(record)

    def finish(self, records: Sequence[Record]) -> bool:
        """Replace the file with the final records, and say whether they cover most of the last's.

        If they do not, or someone else changed the file, it is kept under another name.
        """
        last = self._stored.captions
        captions = {key_of(record): record["caption"] for record in records if "caption" in record}
        gone = last.keys() - captions.keys()
        covers_most = 2 * len(gone) <= len(last)

        def may_go(old: bytes) -> bool:
            if sha256(old) == self._stored.output_sha256:
                return covers_most or self._overwrite
            return self._drafts is not None and self._drafts.are_all_of(old)

        content = self._render(records)
        replace_file(self.path, content, is_ours=may_go)

        if last:
            changed = [key for key, was in last.items() if captions.get(key, was) != was]
            new = captions.keys() - last.keys()
            log.info(
                "since the last run: %d changed, %d new, %d gone", len(changed), len(new), len(gone)
            )
        self._stored.settings["format"] = self._format
        self._stored.captions = captions
        self._stored.output_sha256 = sha256(content)
        self._stored.drafts = False
        self._stored.save(self.settings_file)
        return covers_most

    def note_sidecars(self, written: Mapping[str, str]) -> None:
        """Record the captions that now stand in the sidecars, by key."""
        self._stored.sidecars |= written
        self._stored.save(self.settings_file)

    def _check_resumable(self, content: bytes, stored: Stored | None, chosen: list[str]) -> None:
        if chosen:
            raise InputError(
                f"{self.path} was written with a different {', '.join(chosen)}: "
                "choose another output, or add --overwrite"
            )
        if not stored and not OUR_RESULTS.match(content) and not self._is_our_workbook(content):
            raise InputError(
                f"{self.path} exists and holds no results: add --overwrite to replace it"
            )

    def _is_our_workbook(self, content: bytes) -> bool:
        if self._format != "xlsx":
            return False
        try:
            records = parse_records(content, self.path, "xlsx")
        except InputError:
            return False
        return bool(records) and records[0].keys() >= {"literal", "distinct"}

    def _under_these_names(self, stored: Stored) -> Stored:
        self._names.follow([*stored.captions, *stored.sidecars], stored.places)
        captions = self._names.rekeyed(stored.captions)
        sidecars = self._names.rekeyed(stored.sidecars)
        earlier = self._names.rekeyed(stored.places)
        remembered = {key: at for key, at in earlier.items() if key in captions or key in sidecars}
        places = remembered | self._names.places
        return replace(stored, captions=captions, sidecars=sidecars, places=places)

    def _start_afresh(self, now: Stored) -> None:
        if self.mode is Mode.APPEND:
            self._drafts = Drafts(self.path, self._format, self._columns)
            if self._names.has_renamed:
                self._drafts.respell(self._names)
        self._stored = replace(
            self._stored,
            settings=now.settings,
            given=now.given,
            model_alias=now.model_alias,
            drafts=self.mode is Mode.APPEND,
        )

    def _discard_journal(self) -> None:
        content = content_of(self.journal)
        if not content.startswith(JOURNAL_START):
            keep_unless_within(self.journal, content, JOURNAL_START)
        self.journal.unlink(missing_ok=True)

    def _keep_captions(self, content: bytes, changed_defaults: list[str]) -> None:
        written_as = self._stored.settings.get("format")
        if written_as in READABLE_FORMATS:
            records = parse_records(content, self.path, written_as)
            for record in map(self._names.respelt, records):
                if "caption" in record:
                    self.kept.setdefault(key_of(record), []).append(record)
            their_columns = [name for record in records for name in record if name not in FIELDS]
            self._columns = list(dict.fromkeys([*self._columns, *their_columns]))
        else:
            self.kept = {key: [{"caption": text}] for key, text in self._stored.captions.items()}
        log.warning(
            "note: this release has a new %s. The captions in %s stay as they are, and missing "
            "ones are added: --overwrite renews them all",
            ", ".join(changed_defaults),
            self.path,
        )

    def _render(self, records: Sequence[Record]) -> bytes:
        if self.mode is Mode.EXTEND and self._format == "table":  # which cannot be read back
            old = content_of(self.path)
            new = [each for each in records if "caption" in each and key_of(each) not in self.kept]
            return old + writers.render(new, "table", self._columns) if new else old
        return writers.render(records, self._format, self._columns)
