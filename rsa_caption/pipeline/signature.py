"""Everything that decides a caption, the images aside."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from rsa_caption.method import source_digest, users_method
from rsa_caption.options import Options


@dataclass(frozen=True)
class Signature:
    """An output's store and an evaluation's row both record this.

    Attributes:
        settings: What the user chose, or left at its default, by name.
        precision: The number types that the device gave the speaker.
        is_complete: False if a part cannot be named: a model with no digest, or a method that was
            given as a function. Results are then not stored for later runs.
    """

    settings: Mapping[str, Any]
    precision: str
    is_complete: bool

    def __str__(self) -> str:
        shown = dict(self.settings)
        shown["model"] = f"{shown['model']}/{self.precision}"
        return "|".join(f"{name}={_short(value)}" for name, value in shown.items())


def option_settings(options: Options) -> dict[str, Any]:
    """The options by name. A user's method appears with all of its parameters and its source."""
    settings = vars(options) | {"parameters": options.all_parameters}
    if callable(options.method):
        function = users_method(options.method).score
        settings["method"] = getattr(function, "__name__", str(function))
    elif not options.built_in:
        settings["method_source"] = source_digest(options.method)
    return settings


def changed_options(options: Options) -> dict[str, Any]:
    """Those that differ from `Options()`. Keys made of these survive the arrival of new options."""
    defaults = vars(Options())
    return {
        name: float(value) if type(value) is int else value  # 1 and 1.0 are one setting
        for name, value in option_settings(options).items()
        if name not in defaults or value != defaults[name]
    }


def _short(value: object) -> str:
    return f"{value:.10g}" if isinstance(value, float) else str(value)
