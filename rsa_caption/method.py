"""What a decoding method declares about itself, and how a user's own is found by name.

The built-in methods' arithmetic is in `decoding/methods.py`. This module does not import torch.
"""

import hashlib
import importlib
import importlib.util
import inspect
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from rsa_caption.errors import InputError

ScoreFunction = Callable[..., Any]  # from a `Step` and `Options` to scores [target, beam, symbol]


@dataclass(frozen=True, kw_only=True)
class Needs:
    """What a method needs of the search. The defaults suit any method, and save nothing."""

    needs_distractors: bool = True
    needs_all_symbols: bool = True
    uses_belief: bool = False
    takes_sets: bool = False


@dataclass(frozen=True)
class Method(Needs):
    """A function that scores the next symbol, with what it needs of the search.

    Attributes:
        score: From a `Step` and the `Options` to scores [target, beam, symbol]. Its keyword-only
            arguments are the method's own parameters, which `Options.parameters` sets.
        needs_distractors: False if it reads only the target, so that no other image is run.
        needs_all_symbols: False if the symbols that pass the cutoff are enough. The symbol axis
            then holds only those, in no fixed order.
        uses_belief: True if it weighs each distractor by `Step.belief`. One that the listener has
            ruled out can then be dropped, as `drop_below` asks.
        takes_sets: True if several images may be the target at once.
    """

    score: ScoreFunction

    def __call__(self, step: Any, options: Any, **parameters: Any) -> Any:
        return self.score(step, options, **parameters)


_TARGET_ONLY = Needs(needs_distractors=False, needs_all_symbols=False, takes_sets=True)
_BY_BELIEF = Needs(needs_all_symbols=False, uses_belief=True)

BUILT_IN = {
    "literal": _TARGET_ONLY,
    "rsa": _BY_BELIEF,
    "s2": _BY_BELIEF,
    "word-starts": _BY_BELIEF,
    "emitter-suppressor": Needs(needs_all_symbols=False),
    "issue": Needs(needs_all_symbols=False, uses_belief=True, takes_sets=True),
}


def is_import_path(name: str) -> bool:
    """Whether a method's name has the form `module:function` or `file.py:function`."""
    module, _, function = name.rpartition(":")
    return bool(module) and function.isidentifier()


def users_method(method: str | ScoreFunction) -> Method:
    """A user's function, `Method` or import path, as a `Method`."""
    if isinstance(method, str):
        module, _, name = method.rpartition(":")
        found = vars(_import(module)).get(name)
        if not callable(found):
            raise InputError(f"method {method!r}: {module} has no function {name!r}")
        method = found
    return method if isinstance(method, Method) else Method(method)


def source_digest(import_path: str) -> str:
    """A hash of the file that defines a method, so that editing it is seen as a new setting."""
    file = _import(import_path.rpartition(":")[0]).__file__
    return hashlib.sha256(Path(file).read_bytes() if file else b"").hexdigest()[:12]


def parameter_defaults(method: Method) -> dict[str, Any]:
    """The method's own parameters. One that has no default has `inspect.Parameter.empty`."""
    arguments = inspect.signature(method.score).parameters.values()
    return {each.name: each.default for each in arguments if each.kind is each.KEYWORD_ONLY}


def all_parameters(method: Method, given: Mapping[str, Any]) -> dict[str, Any]:
    """The value of each of the method's own parameters: the given one, or else its default."""
    defaults = parameter_defaults(method)
    if unknown := given.keys() - defaults.keys():
        known = ", ".join(defaults) or "none"
        raise InputError(f"parameters: the method has no {min(unknown)!r}; it has {known}")
    values = defaults | dict(given)
    for name, value in values.items():
        if value is inspect.Parameter.empty:
            raise InputError(f"parameters: the method needs a value for {name!r}")
    return values


@cache
def _import(module: str) -> ModuleType:
    try:
        return _run_file(module) if module.endswith(".py") else importlib.import_module(module)
    except Exception as error:  # the user's code may raise anything
        cause = " ".join(str(error).split())
        raise InputError(f"method: cannot import {module}: {cause}") from error


def _run_file(path: str) -> ModuleType:
    spec = importlib.util.spec_from_file_location(f"_method_{Path(path).stem}", path)
    assert spec and spec.loader  # noqa: PT018, a .py file always has both
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
