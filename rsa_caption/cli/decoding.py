"""The decoding flags, declared once for every command that decodes."""

import functools
import inspect
import itertools
from collections.abc import Callable
from typing import Annotated, Any

from typer import Option

from rsa_caption.decoding.options import METHOD_NAMES
from rsa_caption.errors import InputError

Command = Callable[..., None]

FLAGS: dict[str, tuple[type, str]] = {
    "method": (str, f"One of {', '.join(METHOD_NAMES)}."),
    "alpha": (float, "The listener's weight; 0 is literal."),
    "final_alpha": (float, "The listener's weight in ranking the finished captions."),
    "beam": (int, "Hypotheses kept, or samples drawn, for each image."),
    "prior": (float, "The listener's first belief in the target, between 0 and 1."),
    "belief": (str, "carried, or reset at each symbol."),
    "max_length": (int, "Most characters, words or tokens, by model."),
    "max_characters": (int, "Find captions that end within this many characters, for alt text."),
    "prefix": (str, "Words that every caption starts with."),
    "length_penalty": (float, "Scores are divided by length to this power."),
    "repeat_penalty": (float, "Taken off a caption's score for each long word it repeats."),
    "known_words": (bool, "Spell only words of the training captions."),
    "cutoff": (float, "Drop symbols under this fraction of S0's top probability."),
    "drop_below": (float, "Stop following a distractor at these odds against the target."),
    "listener_rationality": (float, "The power to which the listener raises S0."),
    "emitter_weight": (float, "The lambda of emitter-suppressor."),
    "evenness": (float, "For issue: the weight of fitting all targets alike."),
    "seed": (int, "For sample-rerank."),
    "guide": (str, "For reranking: a listener other than the speaker itself."),
}
CHOICES = ("method", "belief")


def decoding_flags(
    *, sweep: bool = False, without: tuple[str, ...] = ()
) -> Callable[[Command], Command]:
    """Put the flags in place of a command's parameter `decoding`, which gets those given.

    In a sweep each flag takes several values, and `decoding` is the list of all combinations.
    """
    names = [name for name in FLAGS if name not in without]

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(**values: Any) -> None:
            flags = {name: values.pop(name) for name in names}
            given = {
                name: _parse(name, value) for name, value in flags.items() if value is not None
            }
            grid = [
                dict(zip(given, row, strict=True)) for row in itertools.product(*given.values())
            ]
            command(**values, decoding=grid if sweep else grid[0])

        parameters = []
        for own in inspect.signature(command).parameters.values():
            new = [_parameter(name, sweep) for name in names] if own.name == "decoding" else [own]
            parameters += [each.replace(kind=inspect.Parameter.KEYWORD_ONLY) for each in new]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {each.name: each.annotation for each in parameters}
        return run

    return decorate


def _parameter(name: str, sweep: bool) -> inspect.Parameter:
    kind, text = FLAGS[name]
    if kind is bool:
        annotation: Any = Annotated[bool | None, Option("--known-words/--any-words", help=text)]
    elif sweep:
        annotation = Annotated[list[str] | None, Option(help=text, metavar="LIST")]
    else:
        annotation = Annotated[kind | None, Option(help=text)]
    keyword = inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(name, keyword, default=None, annotation=annotation)


def _parse(name: str, value: Any) -> list[Any]:
    """A flag's values. In a sweep they may be repeated or, a prefix aside, joined by commas."""
    values = value if isinstance(value, list) else [value]
    if isinstance(value, list) and name != "prefix":
        try:
            values = [FLAGS[name][0](part.strip()) for each in value for part in each.split(",")]
        except ValueError:
            flag = name.replace("_", "-")
            raise InputError(f"--{flag} takes numbers such as 1,2,5, not {value}") from None
    return [each.lower() for each in values] if name in CHOICES else values
