"""Import the files that the first two releases kept beside an output. Only this module knows them.

    NAME.settings.json   the settings, and the last run's captions. Both releases wrote it.
    NAME.rows            each row with its history. The second release added it.
    NAME.journal         searches, scores and servers' answers.

The values here describe those releases, so they never change.
"""

import json
import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape

from pydantic import BaseModel

from rsa_caption.collection.fields import EDITED, MACHINE, PHOTO_REPLACED
from rsa_caption.collection.merge import adopted
from rsa_caption.collection.photos import (
    PhotoFile,
    folder_of,
    guess_place,
    path_at,
    with_picture_keys,
)
from rsa_caption.collection.readers import parse_output
from rsa_caption.collection.rows import Row, Rows, new_id
from rsa_caption.collection.settings import Run
from rsa_caption.collection.store import Store
from rsa_caption.errors import InputError, check_version
from rsa_caption.io.ownership import content_of, sha256
from rsa_caption.io.records import as_utf8
from rsa_caption.pipeline.context import Frame

NEWEST = {".settings.json": 2, ".rows": 1, ".journal": 2}  # each file's last version
DAMAGE = (ValueError, KeyError, TypeError, RecursionError)

OLD_DEFAULT = "char"  # neither release stored whether --model was given

# The first release did not store which settings were given: those that differ from these defaults.
ALIASES = {"10f656b5f65c": "char", "8cb26cf5aa00": "word", "c1b0bdd37a21": "smolvlm"}  # by digest
COMMON_DEFAULTS = {
    "method": "rsa",
    "prior": None,
    "belief": "carried",
    "prefix": "",
    "length_penalty": 1,
    "n_best": 1,
    "known_words": True,
    "emitter_weight": 0.5,
    "evenness": 0.4,
    "seed": 0,
    "max_characters": None,
    "prompt": "Write alt text for this image in one short sentence.",
}
MODEL_OPTIONS = (
    *("alpha", "final_alpha", "listener_rationality", "beam"),
    *("cutoff", "drop_below", "repeat_penalty", "max_length"),
)
MODEL_DEFAULTS = {
    "char": (1, 0.15, 0.5, 10, 0.3, 0, 3, 100),
    "word": (1, 1, 0.3, 5, 0.02, 0.05, 3, 20),
    "smolvlm": (10, 3, 0.1, 3, 0.1, 0.1, 0, 30),  # as for every pretrained model
}

log = logging.getLogger(__name__)


class _OldSettings(BaseModel):
    """NAME.settings.json. Its captions, sidecars and places are by "GROUP: IMAGE"."""

    version: int
    settings: dict[str, Any]
    given: list[str] = []
    model_alias: str | None = None
    names: dict[str, str] = {}
    table: dict[str, Any] | None = None
    drafts: bool = False
    output_sha256: str | None = None
    captions: dict[str, str] = {}
    sidecars: dict[str, str] = {}
    sidecar_extension: str = ".txt"
    places: dict[str, str] = {}


def import_old_files(output: Path, store: Store) -> Run:
    """Fill a new store from whichever of the old files there are. The caller then merges the
    output, which takes in the edits that those files had not seen yet.
    """
    folder = folder_of(output)
    found = _read_settings(output)
    old = found or _OldSettings(version=2, settings={})
    lines = {line["id"]: line for line in _lines(output, ".rows", "fields")}  # the last one counts
    journal = list(_lines(output, ".journal", "results"))
    is_read = {".settings.json": found, ".rows": lines, ".journal": journal}
    store.state["imported"] = [suffix for suffix in NEWEST if is_read[suffix]]
    for line in journal:
        if line["version"] == 2:  # version 1 holds only searches, under keys that are gone
            store.work.update(line["results"])
    if not (found or lines):
        return Run()

    rows: Rows = {}
    past = []  # each row with each caption that it had before
    for line in lines.values():
        with suppress(*DAMAGE):
            row = _row_of_line(line, rows, folder)
            rows[row.id] = row
            past += [row.with_fields(caption=text, status=MACHINE) for text in line["machine"]]
            past += [row.with_fields(caption=text, status=EDITED) for text in line.get("saved", [])]
    rows = rows or _rows_of_output(output, old)
    for row in rows.values():
        if _key(row) in old.sidecars:
            past.append(row.with_fields(caption=old.sidecars[_key(row)], status=MACHINE))
    store.save(past)
    store.save_all(rows, before={})
    _note_pictures(rows, store, folder)

    content = content_of(output)
    holds_all = lines or old.settings.get("format") == "coco"
    if holds_all and sha256(content) == old.output_sha256 and not _is_readable(old):
        store.state["file"] = (old.output_sha256, len(content), False, None)  # needs no backup
    return _last_run(old, output)


def has_old_files(output: Path) -> bool:
    """Whether an earlier release wrote the output, and it has not been imported yet."""
    return _beside(output, ".settings.json").exists()


def delete_old_files(output: Path, store: Store) -> None:
    """Delete the files that were imported, once the import is on the disk."""
    if suffixes := store.state.get("imported"):
        for suffix in suffixes:
            _beside(output, suffix).unlink(missing_ok=True)
        output.with_name(f".{output.name}.turn.lock").unlink(missing_ok=True)
        del store.state["imported"]


def _beside(output: Path, suffix: str) -> Path:
    return output.with_name(output.name + suffix)


def _key(row: Row) -> str:
    return f"{row.group}: {row.image}"


def _is_readable(old: _OldSettings) -> bool:
    return old.settings.get("format") not in ("table", "coco")


def _read_settings(output: Path) -> _OldSettings | None:
    path = _beside(output, ".settings.json")
    if not path.exists():
        return None
    try:
        content = json.loads(content_of(path))
        check_version(str(path), max(content["version"], 1), NEWEST[".settings.json"])
        return _OldSettings.model_validate(content)
    except InputError:
        raise
    except DAMAGE:
        log.warning("note: %s is damaged, so it is not used", path)
        return None


def _lines(output: Path, suffix: str, needed: str) -> Iterator[dict[str, Any]]:
    """A file's JSON lines that have the needed object. A kill may have cut others short."""
    path = _beside(output, suffix)
    for text in content_of(path).splitlines():
        try:
            line = {"id": None, **json.loads(text)}
            version = line["version"]
        except DAMAGE:
            continue
        check_version(str(path), version, NEWEST[suffix])
        if isinstance(line.get(needed), dict):
            yield line


def _row_of_line(line: dict[str, Any], taken: Rows, folder: Path) -> Row:
    row = Row(
        id="",
        fields=line["fields"],
        cells_json=json.dumps(line["cells"]),
        added=line["added"],
        is_shown=line["is_shown"],
        place=line["place"] or guess_place(line["fields"]["image"], folder),
        picture_key=line["digest"],
        frame=Frame(*line["frame"]),
        prompt=line["prompt"],
        earlier=line["earlier"],
        is_adopted=not line["digest"],
    )
    return replace(row, id=new_id(row, taken))


def _rows_of_output(output: Path, old: _OldSettings) -> Rows:
    """Rows for an output that has no NAME.rows. They hold the captions that the last run wrote."""
    if _is_readable(old):
        records = parse_output(content_of(output), output).records
    else:
        names = (key.split(": ", 1) for key in old.captions)
        records = [{"group": group, "image": image, "caption": "?"} for group, image in names]
    # A spreadsheet may have retyped the group, as 7 for 007.
    by_image = {key.partition(": ")[2]: key for key in old.captions}
    uses = Counter(record["image"] for record in records)
    rows: Rows = {}
    for record in records:
        row = adopted(record, rows, folder_of(output))
        key = _key(row) if _key(row) in old.captions else by_image.get(row.image)
        # Under a template each row of a photo has its own caption, and only one was stored.
        is_ambiguous = "template" in old.settings and uses[row.image] > 1
        if key and not (row.is_final or is_ambiguous):
            row = row.with_fields(caption=old.captions[key], status=MACHINE).marked()
        if key or "version" in record:
            rows[row.id] = replace(row, place=old.places.get(key or "", row.place))
    return rows


def _note_pictures(rows: Rows, store: Store, folder: Path) -> None:
    """Note each photo's picture now, before anything tags it. An old row's digest is its key."""
    for now in with_picture_keys(list(rows.values()), store, folder):
        row = rows[now.id]
        if row.place and row.has_other_photo(now):
            # The old `export --xmp` changed the file's digest, and left our text in it.
            content = content_of(path_at(row.place, folder))
            texts = (escape(text, {"'": "&#39;", '"': "&quot;"}) for text in store.captions(row.id))
            is_tagged = any(as_utf8(f">{text}</rdf:li>") in content for text in texts)
            if is_tagged and PHOTO_REPLACED not in row.review:
                file = PhotoFile(*store.files[ascii(row.place)])
                store.files[ascii(row.place)] = file._replace(key=str(row.picture_key))


def _last_run(old: _OldSettings, output: Path) -> Run:
    run = Run(
        settings=old.settings,
        given=old.given,
        model_alias=old.model_alias,
        is_default_model=old.model_alias == OLD_DEFAULT,
        names=old.names,
        table=old.table,
        prompt=old.settings.get("prompt"),
        sidecar_extension=old.sidecar_extension if old.sidecars else None,
        is_finished=not old.drafts,
    )
    if old.version > 1:
        return run

    settings = dict(old.settings)
    if settings.get("format") == "jsonl" and output.suffix.lower() in (".tsv", ".xlsx"):
        settings["format"] = output.suffix.lower()[1:]  # it wrote JSON Lines under these names
    alias = ALIASES.get(settings.get("model", ""))
    of_model = MODEL_DEFAULTS.get(alias or "", MODEL_DEFAULTS["smolvlm"])
    defaults = COMMON_DEFAULTS | dict(zip(MODEL_OPTIONS, of_model, strict=True))
    if settings.get("exact"):
        defaults["drop_below"] = 0
    unchanged = {"model", *(name for name in defaults if settings.get(name) == defaults[name])}
    given = [name for name in settings if name not in unchanged]
    run = replace(run, model_alias=alias, is_default_model=alias == OLD_DEFAULT)
    return replace(run, settings=settings, given=given)
