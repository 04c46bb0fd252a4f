"""The public surface as plain data: every name, member, argument and flag."""

import inspect

import typer.main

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
                for member in dir(found):
                    if not member.startswith("_") and not hasattr(tuple, member):
                        surface[f"{path}.{member}"] = _arguments(getattr(found, member))
    for name, command in typer.main.get_command(app).commands.items():
        flags = [flag for each in command.params for flag in (*each.opts, *each.secondary_opts)]
        surface[f"rsa-caption {name}"] = flags
    return surface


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
