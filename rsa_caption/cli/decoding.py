"""The decoding flags, declared once for every command that decodes."""

import functools
import inspect
import itertools
import json
import sys
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

from typer import Option

from rsa_caption.cli.common import WORDING
from rsa_caption.errors import InputError
from rsa_caption.method import is_import_path
from rsa_caption.options import METHOD_NAMES, Options

Command = Callable[..., None]


class Flag(NamedTuple):
    """A flag's type and help, and its spelling where that is not its option's name."""

    kind: type
    help: str
    spelling: str | None = None


WORDING_FLAGS = {
    "language": Flag(str, "The language to ask a chat model for, such as de or pt-BR."),
    "max_characters": Flag(int, "The most characters that a caption may have."),
    "max_length": Flag(int, "The most symbols: characters, words or tokens, by model."),
    "prefix": Flag(str, "Start every caption with these words."),
    "one_sentence": Flag(bool, "Stop at the first full stop.", "--one-sentence/--any-sentences"),
    "block_repeats": Flag(
        bool, "Never repeat a run of three words.", "--block-repeats/--allow-repeats"
    ),
    "known_words": Flag(bool, "Let char spell only words it learnt.", "--known-words/--any-words"),
}
TRUTH_FLAGS = {
    "cautious": Flag(bool, "Add a detail only where a look-alike fits too.", "--cautious/--bold"),
    "tidy": Flag(bool, 'Cut "The image shows", and unconfirmed names and numbers.'),
    "checker": Flag(str, "The model that checks captions against photos, or none."),
    "lexicon_weight": Flag(float, "How much to favour words that are likely true."),
    "merge_copies": Flag(bool, "Give a photo and its resized copies one caption."),
}
SEARCH_FLAGS = {
    "method": Flag(str, f"{', '.join(METHOD_NAMES)}, or your own module:function."),
    "alpha": Flag(float, "How hard to try to single out the image; 0 is not at all."),
    "beam": Flag(int, "How many captions to try at once for each image."),
    "parameters": Flag(dict, "A setting of your own method. Repeatable.", "--parameter"),
    "search": Flag(str, "beam keeps the best captions, and sample draws them."),
    "seed": Flag(int, "The random seed for sampling."),
    "rerank": Flag(bool, "Let a listener rank the finished captions again."),
    "guide": Flag(str, "The listener that reranks. [default: the model itself]"),
    "final_alpha": Flag(float, "As --alpha, in choosing among the finished captions."),
    "prior": Flag(float, "The listener's first probability for the target image."),
    "belief": Flag(str, "carried keeps the listener's belief between symbols; reset does not."),
    "listener_rationality": Flag(float, "How sharply the listener reacts to each symbol."),
    "length_penalty": Flag(float, "Divide scores by length to this power."),
    "repeat_penalty": Flag(float, "The cost of repeating a long word."),
    "cutoff": Flag(float, "Skip symbols below this fraction of the top probability."),
    "drop_below": Flag(float, "Ignore a look-alike once its odds fall below this."),
    "emitter_weight": Flag(float, "For emitter-suppressor: 1 suppresses nothing."),
    "evenness": Flag(float, "For issue: how evenly to fit all the targets."),
}
GROUPS = {WORDING: WORDING_FLAGS, "Keeping captions true": TRUTH_FLAGS, "The search": SEARCH_FLAGS}
FLAGS = WORDING_FLAGS | TRUTH_FLAGS | SEARCH_FLAGS
ANY_CASE = ("method", "belief", "search")


def decoding_flags(
    *, sweep: bool = False, without: tuple[str, ...] = ()
) -> Callable[[Command], Command]:
    """Put the flags in place of a command's parameter `decoding`, which gets those given.

    In a sweep each flag takes several values, and `decoding` is the list of all combinations.
    """
    names = [name for name in FLAGS if name not in without]

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(**arguments: Any) -> None:
            flags = {name: arguments.pop(name, None) for name in names}
            given = {
                name: _values(name, value, sweep)
                for name, value in flags.items()
                if value is not None
            }
            grid = _combinations(given)
            command(**arguments, decoding=grid if sweep else grid[0])

        parameters = []
        for own in inspect.signature(command).parameters.values():
            if own.name == "decoding":
                parameters += [_parameter(name, sweep) for name in names]
            else:
                parameters.append(own.replace(kind=inspect.Parameter.KEYWORD_ONLY))
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {each.name: each.annotation for each in parameters}
        return run

    return decorate


def options_given(decoding: dict[str, Any]) -> Options:
    """The given flags over `Options()`. A value past its limit is refused before models load."""
    return Options(**{name: decoding[name] for name in vars(Options()) if name in decoding})


def method_named(name: str) -> str:
    """A built-in method in any letter case, or a user's own, which may be in the working folder."""
    if not is_import_path(name):
        return name.lower()
    if "" not in sys.path:
        sys.path.append("")
    return name


def _parameter(name: str, sweep: bool) -> inspect.Parameter:
    flag = FLAGS[name]
    spellings = [flag.spelling] if flag.spelling else []
    kind: Any = flag.kind
    metavar = None
    if flag.kind is dict:
        kind, metavar = list[str], "NAME=VALUE"
    elif sweep and flag.kind is not bool:
        kind, metavar = list[str], "LIST"
    group = next(heading for heading, flags in GROUPS.items() if name in flags)
    option = Option(*spellings, help=flag.help, metavar=metavar, rich_help_panel=group)
    annotation = Annotated[kind | None, option]
    keyword = inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(name, keyword, default=None, annotation=annotation)


def _values(name: str, given: Any, sweep: bool) -> list[Any]:
    """A flag's values. In a sweep they may be repeated or, a prefix aside, joined by commas."""
    kind = FLAGS[name].kind
    if kind is dict:
        return _parameter_sets(given, sweep)
    if not sweep or kind is bool:
        values = [given]
    elif name == "prefix":
        values = given
    else:
        try:
            values = [kind(part.strip()) for each in given for part in each.split(",")]
        except ValueError:
            flag = name.replace("_", "-")
            raise InputError(f"--{flag} takes numbers such as 1,2,5, not {given}") from None
    if name == "method":
        return [method_named(value) for value in values]
    return [value.lower() for value in values] if name in ANY_CASE else values


def _parameter_sets(assignments: list[str], sweep: bool) -> list[dict[str, Any]]:
    values: dict[str, list[Any]] = {}
    for assignment in assignments:
        name, equals, text = assignment.partition("=")
        if not equals:
            raise InputError(f"--parameter takes NAME=VALUE, not {assignment!r}")
        name = name.strip().replace("-", "_")
        if sweep:
            values.setdefault(name, []).extend(map(_json_or_text, text.split(",")))
        else:
            values[name] = [_json_or_text(text)]
    return _combinations(values)


def _json_or_text(text: str) -> Any:
    """Numbers, true and false are read as such, and anything else is text."""
    text = text.strip()
    try:
        return json.loads(text.lower() if text.isalpha() else text)
    except ValueError:
        return text


def _combinations(values: dict[str, list[Any]]) -> list[dict[str, Any]]:
    return [dict(zip(values, each, strict=True)) for each in itertools.product(*values.values())]
