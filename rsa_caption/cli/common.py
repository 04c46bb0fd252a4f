"""Options that several commands share."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import platformdirs
from typer import Argument, Option

from rsa_caption.errors import InputError

DEFAULT_CACHE = platformdirs.user_cache_path("rsa-caption")

log = logging.getLogger(__name__)

Inputs = Annotated[list[str], Argument(metavar="INPUT...", help="Images and folders.")]
Distractors = Annotated[
    int, Option(help="How many of its most similar images to tell a target from.")
]
Preset = Annotated[
    str | None, Option(help="alt-text, or dataset for long captions. Other flags override it.")
]
Model = Annotated[str, Option(help="char, word, smolvlm, a checkpoint, or a hub id or folder.")]
ModelOrPreset = Annotated[
    str | None,
    Option(
        help="char, word, smolvlm, a checkpoint, a hub id or folder, or a server's name for its "
        "model. [default: word]"
    ),
]
Prompt = Annotated[
    str | None, Option(help="What a chat model is asked. [default: for one short sentence]")
]
Report = Annotated[Path | None, Option(help="Also write an HTML page to check by eye.")]
Device = Annotated[str, Option(help="cpu, cuda, cuda:1 and so on; auto takes CUDA if it is there.")]
CacheDir = Annotated[
    Path,
    Option(
        help="Where features, downloads and replies are kept. [default: your cache folder]",
        show_default=False,
    ),
]
EncoderFolder = Annotated[
    Path | None,
    Option("--encoder", help="A folder with the encoder's safetensors file, to work offline."),
]
Exact = Annotated[
    bool,
    Option("--exact", help="Turn every approximation off: float32, and no dropped distractor."),
]
Compile = Annotated[
    bool, Option("--compile", help="Run the search through torch.compile: for long GPU runs.")
]
Float16 = Annotated[
    bool,
    Option("--float16", help="Load a pretrained model in float16: for a GPU without bfloat16."),
]
Server = Annotated[
    str | None,
    Option(metavar="URL", help="An OpenAI-compatible chat endpoint that serves --model."),
]
Concurrency = Annotated[int, Option(help="Most requests to --server at once.")]
Timeout = Annotated[float, Option(help="Most seconds that a request to --server may take.")]
ApiKeyEnv = Annotated[
    str | None,
    Option(metavar="NAME", help="The environment variable that holds the key of --server."),
]


def check_report_name(report: Path | None) -> None:
    """Refuse a name that a browser would not open as a page."""
    if report and report.suffix.lower() not in (".html", ".htm"):
        raise InputError("--report must end in .html")


def note_unfamiliar(records: Sequence[Mapping[str, Any]]) -> None:
    """Say what to do about photos that the model was not made for, if there are any."""
    from rsa_caption.pipeline.stages.judge import UNFAMILIAR

    count = sum(UNFAMILIAR in record.get("review", ()) for record in records)
    if count:
        log.warning(
            "note: %d of %d photos are unlike those that this model learnt from, so their "
            "captions are guesses: use --preset alt-text",
            count,
            len(records),
        )
