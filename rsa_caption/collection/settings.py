"""The file beside an output that says which settings wrote it, and how a rerun compares."""

import json
import logging
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import TypeAdapter

from rsa_caption.collection.names import place_of
from rsa_caption.collection.old_settings import upgraded
from rsa_caption.datasets.photo_table import TableSource
from rsa_caption.errors import InputError, check_version
from rsa_caption.io.files import write_atomically
from rsa_caption.io.ownership import content_of, keep_aside
from rsa_caption.options import Options
from rsa_caption.stage_settings import Stages

VERSION = 2
# No release changes the defaults of these.
FIXED_DEFAULTS = ("exact", "distractors", "guide", "format", "preset", "template")
LATER_FORMATS = ("tsv", "xlsx")  # the first release wrote JSON Lines to files of these names
DAMAGE = (ValueError, KeyError, TypeError, AttributeError, RecursionError)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Command:
    """How the user asked for a run.

    Attributes:
        given: The names of the settings that flags gave. The others are at their defaults.
        preset: Its name, if one was given.
        model_alias: The model's name, if it is one that a release may point at other weights.
        guide_name: As it was typed.
        is_pretrained: Whether the model is a transformers one.
        names: What the user calls the model, the checker and the guide, by setting.
        table: The groups file, if there is one.
    """

    given: frozenset[str] = frozenset()
    preset: str | None = None
    model_alias: str | None = None
    guide_name: str | None = None
    is_pretrained: bool = False
    names: Mapping[str, str] = field(default_factory=dict)
    table: TableSource | None = None


@dataclass
class Stored:
    """The content of a settings file.

    Attributes:
        settings: The pipeline's signature, and the output's format.
        given: As in `Command`, like `model_alias`.
        drafts: Whether the output holds the first results of a run that has not finished.
        output_sha256: Of the output as the last finished run left it.
        captions: That run's, by the key of their record.
        sidecars: What we last wrote in each record's text file.
        sidecar_extension: Theirs, in the last run that wrote any.
        places: Each record's image, as a path from the output's folder.
        names: As in `Command`.
        table: The fields of its `TableSource`, with paths from the output's folder.
    """

    settings: dict[str, Any]
    given: list[str]
    model_alias: str | None = None
    drafts: bool = False
    output_sha256: str | None = None
    captions: dict[str, str] = field(default_factory=dict)
    sidecars: dict[str, str] = field(default_factory=dict)
    sidecar_extension: str = ".txt"
    places: dict[str, str] = field(default_factory=dict)
    names: dict[str, str] = field(default_factory=dict)
    table: dict[str, Any] | None = None

    def save(self, path: Path) -> None:
        write_atomically(path, json.dumps({"version": VERSION, **asdict(self)}, indent=1).encode())


class Differences(NamedTuple):
    """The settings that differ from the stored ones, each as text for a message."""

    chosen: list[str]  # the user asked for something else
    defaults: list[str]  # the same command means something else in this release


def as_stored(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings as they read back from JSON, in which a tuple is a list."""
    return dict(json.loads(json.dumps(settings, default=repr)))


def read_stored(path: Path, settings: Mapping[str, Any], command: Command) -> Stored | None:
    """The file's content in the newest format, or None if it is missing or damaged."""
    if not path.exists():
        return None
    content = content_of(path)
    try:
        return _parsed(content, path, settings, command)
    except InputError:  # a newer format
        raise
    except DAMAGE:
        kept = keep_aside(path, content)
        path.unlink()
        log.warning("note: %s is damaged, so it is not used, and is kept as %s", path, kept.name)
        return None


def peek_stored(path: Path) -> Stored | None:
    """As `read_stored`, for a reader that runs nothing. It leaves a damaged file where it is."""
    try:
        return _parsed(content_of(path), path, {}, Command())
    except InputError:
        raise
    except DAMAGE:
        return None


def stored_table(table: TableSource, folder: Path) -> dict[str, Any]:
    """Its fields, with paths from the output's folder."""
    root = table.image_root and place_of(os.path.realpath(table.image_root), folder)
    # The names in a table start from its own folder, even if it is a link.
    path = Path(os.path.realpath(table.path.parent), table.path.name)
    return asdict(table) | {"path": place_of(str(path), folder), "image_root": root}


def settings_file_of(output: Path) -> Path:
    """Where an output's settings are."""
    return output.with_name(f"{output.name}.settings.json")


def _parsed(content: bytes, path: Path, settings: Mapping[str, Any], command: Command) -> Stored:
    fields = dict(json.loads(content))
    if fields["version"] > VERSION:
        check_version(str(path), fields["version"], VERSION)
    if fields["version"] == 1:
        fields = upgraded(fields, command.is_pretrained)
        if fields["settings"].get("guide") == command.guide_name:  # it stored the name
            fields["settings"]["guide"] = settings.get("guide")
    stored = TypeAdapter(Stored).validate_python(fields)
    for key in (*stored.captions, *stored.sidecars):
        os.fsencode(key)  # refuses half of a character, which no file name holds
    return stored


def compare(stored: Stored, settings: Mapping[str, Any], command: Command) -> Differences:
    """A setting that the stored run lacks counts at the value that it had in effect."""
    absent = as_stored(vars(Options()) | vars(Stages()) | {"search_only": False})
    chosen = {*stored.given, *command.given, *FIXED_DEFAULTS}
    if command.model_alias is None or command.model_alias != stored.model_alias:
        chosen.add("model")
    if "method" in chosen:  # the user's own method: its file and its parameters are theirs too
        chosen |= {"method_source", "parameters"}

    differences = Differences([], [])
    for name in dict.fromkeys([*settings, *stored.settings]):
        was = stored.settings.get(name, absent.get(name))
        now = settings.get(name)
        is_corrected_format = name == "format" and was == "jsonl" and now in LATER_FORMATS
        if was != now and not is_corrected_format:
            kind = differences.chosen if name in chosen else differences.defaults
            kind.append(f"{name} ({was!r}, now {now!r})")
    return differences
