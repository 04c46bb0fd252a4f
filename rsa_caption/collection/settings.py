"""Which settings wrote an output, and how a rerun's settings compare with them."""

import json
import logging
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from rsa_caption.collection.photos import path_at, place_of
from rsa_caption.collection.templates import Templates
from rsa_caption.datasets.photo_table import TableSource
from rsa_caption.errors import InputError
from rsa_caption.io.tables import Columns
from rsa_caption.options import Options
from rsa_caption.presets import Stages

# No release changes the defaults of these.
FIXED_DEFAULTS = ("exact", "distractors", "guide", "format", "preset", "template")
MODELS = ("model", "checker", "guide")  # the settings that hold a model's digest
LONGEST_VALUES = 60  # characters that a message spends on a setting's old and new value

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Run:
    """How the user asked for a run. The store remembers the last one.

    Attributes:
        settings: The pipeline's signature, the preset and the format. Empty if they are not known.
        given: The names of the settings that flags gave. The others are at their defaults.
        model_alias: The model's name, if it is one that a release may point at other weights.
        is_default_model: Whether neither a model nor a preset was named.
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
    def model_names(self) -> dict[str, str]:
        """As `names`. The first release stored none, but its shipped models are recognised."""
        return ({"model": self.model_alias} if self.model_alias else {}) | self.names

    @property
    def named_settings(self) -> dict[str, Any]:
        """The settings, with the models under the names that the user knows."""
        return self.settings | self.model_names

    def templates(self, cells: Columns) -> Templates:
        """The template and the prompt, for a table whose rows have the headings of `cells`."""
        return Templates(cells, self.settings.get("template"), self.prompt)

    def table_source(self, folder: Path) -> TableSource | None:
        """The groups file, with paths that hold from any working folder."""
        if self.table is None:
            return None
        table = TypeAdapter(TableSource).validate_python(self.table)
        root = table.image_root and path_at(table.image_root, folder)
        cache = table.cache_dir and path_at(table.cache_dir, folder)
        return replace(table, path=path_at(table.path, folder), image_root=root, cache_dir=cache)


def as_stored(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings as they read back from JSON, in which a tuple is a list."""
    return dict(json.loads(json.dumps(settings, default=repr)))


def stored_table(table: TableSource | None, folder: Path) -> dict[str, Any] | None:
    """A table's fields, with paths from the output's folder."""
    if table is None:
        return None
    root = table.image_root and place_of(os.path.realpath(table.image_root), folder)
    cache = table.cache_dir and place_of(os.path.realpath(table.cache_dir), folder)
    # The names in a table start from its own folder, even if it is a link.
    path = Path(os.path.realpath(table.path.parent), table.path.name)
    places = {"path": place_of(str(path), folder), "image_root": root, "cache_dir": cache}
    return asdict(table) | places


def check_rerun(last: Run, now: Run, output: Path) -> bool:
    """Refuse a rerun for which the user chose other settings.

    Returns whether the same command means something else in this release, which gets a note.
    """
    changed = _changed_settings(last, now) if last.settings else {}
    chosen = {*last.given, *now.given, *FIXED_DEFAULTS}
    has_same_alias = now.model_alias is not None and now.model_alias == last.model_alias
    if not (has_same_alias or (now.is_default_model and last.is_default_model)):
        chosen.add("model")
    if "method" in chosen:  # the user's own method: its file and its parameters are theirs too
        chosen |= {"method_source", "parameters"}

    for name in changed:
        if name in chosen:
            raise InputError(
                f"{output} was written with {changed[name]}: "
                "choose another output, or add --overwrite"
            )
    if changed:
        log.warning(
            "note: an earlier release wrote %s, with %s. Its captions stay: "
            "--overwrite renews them",
            output,
            changed.get("model", "other default settings"),
        )
    return bool(changed)


def _changed_settings(last: Run, now: Run) -> dict[str, str]:
    """Each setting that differs, with a phrase that says how.

    The preset and the model come first, since other changes follow from theirs. A setting that is
    newer than the last run counts as turned off.
    """
    turned_off = as_stored(vars(Options()) | vars(Stages()) | {"search_only": False})
    first = [name for name in ("preset", "model") if name in last.settings]
    changed = {}
    for name in [*first, *last.settings, *now.settings]:
        old = last.settings.get(name, turned_off.get(name))
        new = now.settings.get(name)
        is_same_guide = name == "guide" and old and old == now.names.get(name)  # stored by name
        if old == new or is_same_guide:
            continue
        if name in MODELS:
            old_name = last.model_names.get(name) if old else "none"
            new_name = now.model_names.get(name) if new else "none"
            changed[name] = _model_change(name, old_name, new_name)
        else:
            changed[name] = _value_change(name, old, new)
    return changed


def _model_change(setting: str, old_name: str | None, new_name: str | None) -> str:
    if not (old_name and new_name):
        return f"another {setting}"
    if old_name == new_name:
        return f"another version of the {setting} {new_name}"
    return f"a different {setting} ({old_name}, now {new_name})"


def _value_change(setting: str, old: object, new: object) -> str:
    if setting == "method_source":  # a digest of its code
        return "another version of your method"
    values = ", now ".join("none" if value is None else repr(value) for value in (old, new))
    phrase = f"a different {setting.replace('_', ' ')}"
    return f"{phrase} ({values})" if len(values) <= LONGEST_VALUES else phrase
