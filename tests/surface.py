"""The package's surface as plain data: every name, member, argument and flag.

A release's file, tests/frozen/surface-COMMIT.json, holds the part of this that its user docs show.
There, null stands for a class whose constructor they do not show.
"""

import inspect
from pathlib import Path

import typer.main
from platformdirs import user_cache_path

import rsa_caption
import rsa_caption.attributes
import rsa_caption.rsa
from rsa_caption.cli import app


def public_surface():
    """From each callable's or command's name to its arguments, in order."""
    surface = {}
    for module in (rsa_caption, rsa_caption.attributes, rsa_caption.rsa):
        for name in module.__all__:
            found, path = getattr(module, name), f"{module.__name__}.{name}"
            surface[path] = _arguments(found)
            if inspect.isclass(found) and not issubclass(found, Exception):
                for member in sorted({*dir(found), *getattr(found, "__dataclass_fields__", ())}):
                    if not member.startswith("_") and not hasattr(tuple, member):
                        surface[f"{path}.{member}"] = _arguments(getattr(found, member, None))
    for name, command in typer.main.get_command(app).commands.items():
        options = [each for each in command.params if each.param_type_name == "option"]
        surface[f"rsa-caption {name}"] = [flag for each in options for flag in _flags(each)]
    return surface


def _flags(option):
    """Each as "--name=default". The cache's folder is given from the user's own cache folder."""
    default = option.default
    if isinstance(default, Path):
        default = default.relative_to(user_cache_path()).parts[0]
    return [f"{flag}={default!r}" for flag in (*option.opts, *option.secondary_opts)]


def _arguments(found):
    """Each as "name", with "*" before it if keyword-only and "=default" after it if it has one."""
    if not callable(found) or (inspect.isclass(found) and issubclass(found, Exception)):
        return []
    arguments = []
    for each in inspect.signature(found).parameters.values():
        stars = {each.KEYWORD_ONLY: "*", each.VAR_POSITIONAL: "**", each.VAR_KEYWORD: "***"}
        default = "" if each.default is each.empty else f"={each.default!r}"
        arguments.append(stars.get(each.kind, "") + each.name + default)
    return arguments
