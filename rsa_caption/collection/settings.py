"""Which settings wrote an output, and how a rerun's settings compare with them."""

import json
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import TypeAdapter

from rsa_caption.collection.photos import path_at, place_of
from rsa_caption.datasets.photo_table import TableSource
from rsa_caption.options import Options
from rsa_caption.stage_settings import Stages

# No release changes the defaults of these.
FIXED_DEFAULTS = ("exact", "distractors", "guide", "format", "preset", "template")


@dataclass(frozen=True)
class Command:
    """How the user asked for a run.

    Attributes:
        given: The names of the settings that flags gave. The others are at their defaults.
        preset: Its name, if one was given.
        model_alias: The model's name, if it is one that a release may point at other weights.
        is_default_model: Whether neither a model nor a preset was named.
        table: The groups file, if there is one.
        digest: Equal for two commands that would load the same models with the same settings.
            None if that cannot be told without loading them.
    """

    given: frozenset[str] = frozenset()
    preset: str | None = None
    model_alias: str | None = None
    is_default_model: bool = False
    table: TableSource | None = None
    digest: str | None = None


@dataclass(frozen=True)
class Run:
    """What the store remembers of a run.

    Attributes:
        settings: The pipeline's signature, and the output's format. Empty if they are not known.
        given: As in `Command`, like `model_alias` and `is_default_model`.
        names: What the user calls the model, the checker and the guide, by setting.
        table: The fields of the groups file's `TableSource`, with paths from the output's folder.
        prompt: The prompt as the user typed it, with its {COLUMN}s.
        sidecar_extension: That of the last run which wrote sidecars, if any did.
        is_finished: False while the output holds the drafts of its first run.
    """

    settings: dict[str, Any] = field(default_factory=dict)
    given: list[str] = field(default_factory=list)
    model_alias: str | None = None
    is_default_model: bool = False
    names: dict[str, str] = field(default_factory=dict)
    table: dict[str, Any] | None = None
    prompt: str | None = None
    sidecar_extension: str | None = None
    is_finished: bool = True

    @property
    def named_settings(self) -> dict[str, Any]:
        """The settings, with the models under the names that the user knows."""
        alias = {"model": self.model_alias} if self.model_alias else {}
        return self.settings | alias | self.names

    def table_source(self, folder: Path) -> TableSource | None:
        """The groups file, with paths that hold from any working folder."""
        if self.table is None:
            return None
        table = TypeAdapter(TableSource).validate_python(self.table)
        root = table.image_root and path_at(table.image_root, folder)
        cache = table.cache_dir and path_at(table.cache_dir, folder)
        return replace(table, path=path_at(table.path, folder), image_root=root, cache_dir=cache)


class Differences(NamedTuple):
    """The settings that differ from the last run's, each as text for a message."""

    chosen: list[str]  # the user asked for something else
    defaults: list[str]  # the same command means something else in this release


def as_stored(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings as they read back from JSON, in which a tuple is a list."""
    return dict(json.loads(json.dumps(settings, default=repr)))


def stored_table(table: TableSource, folder: Path) -> dict[str, Any]:
    """A table's fields, with paths from the output's folder."""
    root = table.image_root and place_of(os.path.realpath(table.image_root), folder)
    cache = table.cache_dir and place_of(os.path.realpath(table.cache_dir), folder)
    # The names in a table start from its own folder, even if it is a link.
    path = Path(os.path.realpath(table.path.parent), table.path.name)
    places = {"path": place_of(str(path), folder), "image_root": root, "cache_dir": cache}
    return asdict(table) | places


def compare(last: Run, now: Run) -> Differences:
    """Find what differs. A setting that is newer than the last run counts as turned off."""
    differences = Differences([], [])
    if not last.settings:
        return differences
    turned_off = as_stored(vars(Options()) | vars(Stages()) | {"search_only": False})
    chosen = {*last.given, *now.given, *FIXED_DEFAULTS}
    has_same_alias = now.model_alias is not None and now.model_alias == last.model_alias
    if not (has_same_alias or (now.is_default_model and last.is_default_model)):
        chosen.add("model")
    if "method" in chosen:  # the user's own method: its file and its parameters are theirs too
        chosen |= {"method_source", "parameters"}

    for name in dict.fromkeys([*now.settings, *last.settings]):
        was = last.settings.get(name, turned_off.get(name))
        value = now.settings.get(name)
        is_known_by_name = name == "guide" and was and was == now.names.get(name)
        if was != value and not is_known_by_name:
            kind = differences.chosen if name in chosen else differences.defaults
            kind.append(f"{name} ({was!r}, now {value!r})")
    return differences
