"""The flags that several commands share."""

import glob
import inspect
import sys
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import platformdirs
from typer import Argument, Option

DEFAULT_CACHE = platformdirs.user_cache_path("rsa-caption")
PAGE_SUFFIXES = (".html", ".htm")
WORDING = "The wording of captions"


def expand_wildcards(names: list[Any] | None) -> list[Any] | None:
    """Expand * and ? in file names on Windows, whose shells leave that to the program.

    No file there can have either in its name. Square brackets can, so they stay as they are.
    """
    if sys.platform != "win32" or not names:
        return names
    expanded = []
    for name in names:
        pattern = str(name).replace("[", "[[]")
        matches = sorted(glob.glob(pattern, recursive=True))  # noqa: PTH207, it may be absolute
        expanded += map(type(name), matches or [name])
    return expanded


Files = partial(Argument, metavar="INPUT...", callback=expand_wildcards)
OutputOption = partial(Option, "--output", "-o", metavar="FILE")
SourceOption = partial(Option, rich_help_panel="Reading folders and tables")
ServerOption = partial(Option, rich_help_panel="A model on a server")
MachineOption = partial(Option, rich_help_panel="Speed and storage")

Inputs = Annotated[list[str], Files(help="Images and folders, which form one group.")]
Photos = Annotated[list[str] | None, Files(help="Images and folders, which form one group.")]
Recursive = Annotated[bool, Option("--recursive", help="Read subfolders too.")]
Groups = Annotated[
    Path | None,
    Option(metavar="FILE", help="Read the photos from a table or a shop's export, not from INPUT."),
]
GroupByFolder = Annotated[
    bool, SourceOption("--group-by-folder", help="Read subfolders too, each as its own group.")
]
Exclude = Annotated[
    list[str] | None,
    SourceOption(metavar="PATTERN", help="Skip files and folders with such a name. Repeatable."),
]
ImageColumn = Annotated[
    list[str] | None, SourceOption(metavar="NAME", help="The table's column of photos. Repeatable.")
]
GroupColumn = Annotated[
    str | None, SourceOption(metavar="NAME", help="Rows that agree in this column form a group.")
]
ImageRoot = Annotated[
    Path | None,
    SourceOption(metavar="DIR", help="Where the table's paths start. [default: its folder]"),
]
Where = Annotated[
    list[str] | None,
    SourceOption(
        metavar="COLUMN=PATTERN", help="Keep the rows that match; != drops them. Repeatable."
    ),
]
EarlierOutput = Annotated[Path, Argument(help="The --output of caption or check.")]
Distractors = Annotated[int, Option(help="How many look-alikes to tell each image from.")]
Preset = Annotated[
    str | None,
    Option(metavar="NAME", help="A model and settings for a job: alt-text, or dataset."),
]
Model = Annotated[str, Option(help="char, word, smolvlm, a Hugging Face id, or a path.")]
ModelOrPreset = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="char, word, smolvlm, a Hugging Face id, a path, or a server's model. [default: word]",
    ),
]
Prompt = Annotated[
    str | None,
    Option(
        help="What to ask a chat model. [default: for one short sentence]", rich_help_panel=WORDING
    ),
]
Report = Annotated[
    Path | None, Option(metavar="FILE.html", help="Also write a page with the photos and captions.")
]
Server = Annotated[
    str | None, ServerOption(metavar="URL", help="The address of an OpenAI-compatible server.")
]
Concurrency = Annotated[int, ServerOption(help="How many requests to send at once.")]
Timeout = Annotated[float, ServerOption(metavar="SECONDS", help="How long a request may take.")]
ApiKeyEnv = Annotated[
    str | None, ServerOption(metavar="NAME", help="The environment variable with the server's key.")
]
Device = Annotated[
    str, MachineOption(metavar="NAME", help="cpu, cuda, cuda:1, or auto, which prefers CUDA.")
]
CacheDir = Annotated[
    Path,
    MachineOption(
        metavar="DIR",
        help="Where to keep work for later runs. [default: your cache folder]",
        show_default=False,
    ),
]
EncoderFolder = Annotated[
    Path | None,
    MachineOption("--encoder", metavar="DIR", help="Load the image encoder from here, offline."),
]
Exact = Annotated[
    bool, MachineOption("--exact", help="Turn off the approximations that save time.")
]
Compile = Annotated[bool, MachineOption("--compile", help="Compile the search, for long GPU runs.")]
Float16 = Annotated[
    bool, MachineOption("--float16", help="Halve a pretrained model's memory on an older GPU.")
]
Int8 = Annotated[
    bool, MachineOption("--int8", help="Run a preset faster on a CPU, at a small cost in truth.")
]


def arguments_for(function: Callable[..., Any], flags: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a command's flags that have a value, and that the function has a parameter for."""
    names = inspect.signature(function).parameters
    return {name: flags[name] for name in names if flags.get(name) is not None}
