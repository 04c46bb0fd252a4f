"""The decoding flags, declared once for every command that decodes."""

import functools
import inspect
import itertools
import json
import sys
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

from typer import Option

from rsa_caption.errors import InputError
from rsa_caption.method import is_import_path
from rsa_caption.options import METHOD_NAMES, Options

Command = Callable[..., None]


class Flag(NamedTuple):
    """A flag's type and help, and its spelling where that is not its option's name."""

    kind: type
    help: str
    spelling: str | None = None


FLAGS = {
    "method": Flag(str, f"One of {', '.join(METHOD_NAMES)}; or your own, as module:function."),
    "parameters": Flag(dict, "A parameter of your own method; may be repeated.", "--parameter"),
    "search": Flag(str, "beam, or sample."),
    "rerank": Flag(bool, "Rank the finished captions again by a listener.", "--rerank/--no-rerank"),
    "guide": Flag(str, "For reranking: a listener other than the speaker itself."),
    "cautious": Flag(
        bool, "Add to the literal caption only where it fits another image.", "--cautious/--bold"
    ),
    "tidy": Flag(bool, "Cut openings, and unconfirmed names and numbers.", "--tidy/--no-tidy"),
    "checker": Flag(str, "A listener that decides distinct and confirms details; or none."),
    "merge_copies": Flag(
        bool, "Count a photo and its copies as one image.", "--merge-copies/--no-merge-copies"
    ),
    "language": Flag(str, "Ask a chat model for this language, as in de or pt-BR."),
    "alpha": Flag(float, "The listener's weight; 0 is literal."),
    "final_alpha": Flag(float, "The listener's weight in ranking the finished captions."),
    "lexicon_weight": Flag(float, "The weight of a caption's being true; 0 is no lexicon."),
    "beam": Flag(int, "Hypotheses kept, or samples drawn, for each image."),
    "prior": Flag(float, "The listener's first belief in the target, between 0 and 1."),
    "belief": Flag(str, "carried, or reset at each symbol."),
    "max_length": Flag(int, "Most characters, words or tokens, by model."),
    "max_characters": Flag(int, "Find captions that end within this many characters."),
    "prefix": Flag(str, "Words that every caption starts with."),
    "length_penalty": Flag(float, "Scores are divided by length to this power."),
    "repeat_penalty": Flag(float, "Taken off a caption's score for each long word it repeats."),
    "known_words": Flag(
        bool, "Spell only words of the training captions.", "--known-words/--any-words"
    ),
    "one_sentence": Flag(
        bool, "End a caption at its first full stop.", "--one-sentence/--any-sentences"
    ),
    "block_repeats": Flag(
        bool, "Let no run of three words occur twice.", "--block-repeats/--allow-repeats"
    ),
    "cutoff": Flag(float, "Drop symbols under this fraction of S0's top probability."),
    "drop_below": Flag(float, "Stop following a distractor at these odds against the target."),
    "listener_rationality": Flag(float, "The power to which the listener raises S0."),
    "emitter_weight": Flag(float, "The lambda of emitter-suppressor."),
    "evenness": Flag(float, "For issue: the weight of fitting all targets alike."),
    "seed": Flag(int, "For sampling."),
}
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
            flags = {name: arguments.pop(name) for name in names}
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
    annotation = Annotated[kind | None, Option(*spellings, help=flag.help, metavar=metavar)]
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
