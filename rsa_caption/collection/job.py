"""The `caption` command's work: caption the groups, and write all that was asked for."""

import logging
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING

from rsa_caption.collection import writers
from rsa_caption.collection.fields import NOT_LISTED
from rsa_caption.collection.listings import Listing, Photo, listings_of, texts_in_sidecars
from rsa_caption.collection.matching import is_same_cell
from rsa_caption.collection.output import Output
from rsa_caption.collection.photos import folder_of, path_at, stamp_of
from rsa_caption.collection.placeholders import is_placeholder
from rsa_caption.collection.plan import Plan
from rsa_caption.collection.rows import Rows, columns_of
from rsa_caption.collection.settings import Run, as_stored, check_rerun, stored_table
from rsa_caption.collection.sidecars import DEFAULT_EXTENSION, SidecarWriter
from rsa_caption.collection.templates import Templates, check_room
from rsa_caption.datasets.groups import Group, download_photos
from rsa_caption.datasets.photo_table import TableSource
from rsa_caption.errors import InputError
from rsa_caption.io.database import database_of
from rsa_caption.io.outputs import is_stream, locked
from rsa_caption.io.records import Record

if TYPE_CHECKING:  # a rerun with nothing to do imports no torch
    from rsa_caption.collection.records import Captioned
    from rsa_caption.pipeline.captioner import Captioner

DRAFT_PAUSE = 20  # times as long as writing the drafts took, so that it costs little at any size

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


class Job:
    """The groups to caption, and where their captions go.

    `run` and `repeat_if_unchanged` return the rows' own fields. A row whose sidecar could not be
    written has that as its `error`.

    Args:
        table: The groups file, if there is one.
        command_digest: Equal for two commands that would load the same models with the same
            settings. None if that cannot be told without loading them.

    Attributes:
        kept: How many of the returned rows have no error, and a text that this job did not write.
    """

    def __init__(
        self,
        groups: Sequence[Group],
        to: Destinations,
        templates: Templates | None = None,
        table: TableSource | None = None,
        command_digest: str | None = None,
    ) -> None:
        self._groups = groups
        self._to = to
        self._templates = templates or Templates()
        self._table = table
        self._command_digest = command_digest
        self._path = to.output if to.output and not is_stream(to.output) else None
        self._folder = folder_of(self._path or Path("output"))
        self._listings = listings_of(groups, self._templates, self._folder)
        self._left_alone = _with_text(self._listings, to) if to.only_missing else set()
        self._captioned: set[str] = set()  # the ids of the rows that got a new caption
        self.kept = 0

    def repeat_if_unchanged(self) -> list[Record] | None:
        """Do the job with no model, if it was finished before and nothing has changed since."""
        digest = self._path and database_of(self._path).exists() and self._digest_of_inputs()
        if not digest:
            return None
        with self._opened() as output:
            assert output is not None
            finished = [digest, output.store.changes, output.file.digest]
            if output.store.state.get("finished") != finished:
                return None
            log.info("nothing has changed since the last run: encoded 0, searched for 0")
            return self._publish(output.store.rows(), output, output.last_run)

    def run(self, captioner: "Captioner", asked: Run | None = None) -> list[Record]:
        """Do the job, going on from any earlier run on the same output. Only rank 0 writes.

        `asked` has what only the command line knows, such as the flags and the models' names.
        """
        from rsa_caption.collection.records import caption_photos
        from rsa_caption.parallel import from_main_process, is_main_process

        to = self._to
        self._check_limits(captioner)
        run = self._described(captioner, asked or Run())
        if not is_main_process():
            caption_photos(captioner, self._groups, from_main_process({}), ask_again=to.overwrite)
            return []

        with self._opened() as output:
            not_downloaded = download_photos(self._groups)
            digest = self._digest_of_inputs()
            has_old_defaults = output is not None and self._start(output, run)
            plan = Plan(self._listings, output, has_old_defaults, to.only_missing, self._left_alone)
            requests = from_main_process(plan.requests(captioner.options.max_characters))
            with _showing_drafts(output, plan) as on_first:
                work = output.store.work if output else None
                done = caption_photos(
                    captioner, self._groups, requests, work, on_first, ask_again=to.overwrite
                )
            log.info("encoded %d, searched for %d", done.encoded, done.searched)
            for (_, identity), fields in done.results.items():
                if identity in not_downloaded:
                    fields["error"] = not_downloaded[identity]
            if output:
                rows = self._finish(output, plan, done, digest)
            else:
                rows = plan.final_rows(done.results, {})
                records = [row.fields | row.cells for row in rows.values()]
                writers.write(records, to.format, to.output, columns_of(rows.values()))
            self._captioned = plan.newly_captioned(rows)
            return self._publish(rows, output, output.last_run if output else run)

    def _digest_of_inputs(self) -> str | None:
        """Changes with the command, any listing and any photo's file."""
        if self._command_digest is None or self._to.overwrite or self._path is None:
            return None
        digest = sha256(self._command_digest.encode())
        for photo, blank, is_target, _, _ in self._listings:
            file = (blank.place, stamp_of(Path(photo[1])), is_target, photo in self._left_alone)
            row = (blank.fields, blank.cells_json, blank.frame, blank.prompt)
            digest.update(ascii((file, row)).encode())
        return digest.hexdigest()

    def _described(self, captioner: "Captioner", asked: Run) -> Run:
        settings = {**captioner.signature.settings, **asked.settings, "format": self._to.format}
        if self._templates.template is not None:
            settings["template"] = self._templates.template
        table = stored_table(self._table, self._folder)
        prompt = self._templates.typed_prompt
        return replace(asked, settings=as_stored(settings), table=table, prompt=prompt)

    def _check_limits(self, captioner: "Captioner") -> None:
        from rsa_caption.decoding.trials import check_size

        options = captioner.options
        largest_group = max(len(group.members) for group in self._groups)
        check_size(options.beam, min(1 + captioner.distractors, largest_group))
        for blank in (listing.blank for listing in self._listings):
            check_room(blank.frame, blank.image, options.max_characters, options.prefix)

    @contextmanager
    def _opened(self) -> Iterator[Output | None]:
        """The output with its store, unless the results go to a stream."""
        if self._path is None:
            yield None
            return
        advice = None if self._to.overwrite else "add --overwrite to replace it"
        with locked(self._path), Output(self._path, advice) as output:
            yield output

    def _start(self, output: Output, run: Run) -> bool:
        """Check and store the settings. Returns whether other defaults wrote the captions."""
        last = output.last_run
        resumes = output.file.size > 0 and not self._to.overwrite
        has_old_defaults = resumes and check_rerun(last, run, output.path)
        if resumes and last.settings and last.is_finished:
            output.check_readable("mend it, or add --overwrite to set it aside")

        if has_old_defaults:  # the stored settings go on describing the captions that stay
            run = replace(last, table=run.table, prompt=run.prompt)
        if run.table and last.table and not run.table["text_columns"]:
            texts = {"text_columns": last.table["text_columns"]}  # `export` writes to them
            if list(run.table["image_columns"]) == last.table["image_columns"]:
                run = replace(run, table=run.table | texts)
        is_finished = last.is_finished and output.file.size > 0
        with output.store.transaction():
            output.last_run = replace(
                run, sidecar_extension=last.sidecar_extension, is_finished=is_finished
            )
            output.store.state.pop("finished", None)
            if not resumes:
                _forget_machine_captions(output)
        return has_old_defaults

    def _finish(self, output: Output, plan: Plan, done: "Captioned", digest: str | None) -> Rows:
        """Save the final rows, with any edits made during the run, and write the output.

        `digest` is that of the inputs, as the run found them.
        """
        store = output.store
        with output.updating() as before:
            rows = plan.final_rows(done.results, before)
            store.save_all(rows, before)
            last = _captions(before) if output.last_run.is_finished else {}
            loses_most = 2 * len(last.keys() - _captions(rows).keys()) > len(last)
            if (loses_most and not self._to.overwrite) or _loses_added_cells(before, rows):
                output.ask_for_backup()
            if not (loses_most or self._to.only_missing):
                for key in done.stale:
                    del store.work[key]
            output.last_run = replace(output.last_run, is_finished=True)
            changes = store.changes
        _note_changes(last, rows)
        has_failed = any("error" in row.fields for row in rows.values() if row.is_shown)
        if not (has_failed or output.is_behind or plan.was_edited(before)):
            store.state["finished"] = [digest, changes, output.file.digest]
        return rows if store.changes == changes else store.rows()

    def _publish(self, rows: Rows, output: Output | None, run: Run) -> list[Record]:
        """Write the sidecars and the report."""
        shown = [row for row in rows.values() if row.is_shown]
        paths = {(row.group, row.image): path_at(row.place or "", self._folder) for row in shown}
        paths |= {(each.blank.group, each.blank.image): each.path for each in self._listings}
        errors = self._sidecar_writer(output).write(shown, paths) if self._to.sidecars else {}
        done = {row.id for row in shown if "error" not in row.fields} - errors.keys()
        self.kept = len(done - self._captioned)
        if self._to.report:
            from rsa_caption.collection.page import save_page  # slow to import

            # People pass a report on, so it holds no other columns, such as a cost price.
            used = {start + name for name in self._templates.columns for start in ("", "input_")}
            records = [
                row.fields | {name: cell for name, cell in row.cells.items() if name in used}
                for row in shown
            ]
            save_page(self._to.report, records, paths, run.named_settings)
        return [
            row.fields | {"error": errors[row.id]} if row.id in errors else row.fields
            for row in shown
        ]

    def _sidecar_writer(self, output: Output | None) -> SidecarWriter:
        to = self._to
        taken = [path for path in (to.output, to.report, self._table and self._table.path) if path]
        if output:
            taken.append(database_of(output.path))
            output.last_run = replace(output.last_run, sidecar_extension=to.sidecar_extension)
        return SidecarWriter(
            to.sidecar_extension,
            taken,
            output.store if output else None,
            replaces_all=to.replace_sidecars and not to.only_missing,
            replaces_placeholders=to.only_missing,
        )


@contextmanager
def _showing_drafts(
    output: Output | None, plan: Plan
) -> Iterator[Callable[[Photo, Record], None] | None]:
    """Gives a callback that writes captions as they are found, until a first run has finished."""
    if output is None or output.last_run.is_finished:
        yield None
        return
    drafts: dict[Photo, Record] = {}
    next_write = 0.0

    def write() -> None:
        nonlocal next_write
        start = time.monotonic()
        with output.updating() as before:
            output.store.save_all(plan.draft_rows(drafts, before), before)
        drafts.clear()
        next_write = start + DRAFT_PAUSE * (time.monotonic() - start)

    def on_first(photo: Photo, fields: Record) -> None:
        drafts[photo] = fields
        if time.monotonic() >= next_write:
            write()

    try:
        yield on_first
    except (KeyboardInterrupt, InputError):  # show all that the run has, such as paid captions
        if drafts:
            write()
        raise


def _forget_machine_captions(output: Output) -> None:
    """Have this run renew them, or the next one if this is stopped."""
    rows = output.store.rows().values()
    if any(row.is_adopted and row.text and not row.is_final for row in rows):
        output.ask_for_backup()  # such a caption may be a person's
    renewed = [row for row in rows if row.earlier is not None or row.is_adopted]
    if renewed:
        output.store.save(replace(row, earlier=None, is_adopted=False) for row in renewed)


def _with_text(listings: Sequence[Listing], to: Destinations) -> set[Photo]:
    """The photos that have more than a placeholder in their table or in a sidecar."""
    beside = texts_in_sidecars(listings, [to.sidecar_extension])
    photos = {
        each.photo
        for each in listings
        for text in (each.text, beside.get(each.path))
        if text and not is_placeholder(text, each.blank.image)
    }
    if photos:
        log.info("%d photo(s) have text in their table or beside them", len(photos))
    return photos


def _captions(rows: Rows) -> dict[str, str | None]:
    return {id_: row.caption for id_, row in rows.items() if row.is_shown and row.caption}


def _loses_added_cells(before: Rows, rows: Rows) -> bool:
    """Whether the table now has a column of the same name as one that the user filled."""
    return any(
        cell and not is_same_cell(cell, rows[id_].cells[name])
        for id_, old in before.items()
        for name, cell in old.added.items()
        if name not in rows[id_].added
    )


def _note_changes(last: Mapping[str, str | None], rows: Rows) -> None:
    captions = _captions(rows)
    if last:
        changed = [id_ for id_, was in last.items() if captions.get(id_, was) != was]
        new = captions.keys() - last.keys()
        gone = last.keys() - captions.keys()
        log.info(
            "since the last run: %d changed, %d new, %d gone", len(changed), len(new), len(gone)
        )
    shown = [row for row in rows.values() if row.is_shown]
    if final := sum(row.is_final for row in shown):
        log.info("kept %d edited, approved or rejected caption(s)", final)
    if sound := sum(row.has_sound_text and not row.is_final for row in shown):
        log.info("kept %d text(s) of yours that check found no fault in", sound)
    if unlisted := [row for row in shown if NOT_LISTED in row.review]:
        log.warning(
            "note: %d row(s) with your work are no longer listed, such as %s: they stay at the "
            "end until you delete them",
            len(unlisted),
            unlisted[0].image,
        )
