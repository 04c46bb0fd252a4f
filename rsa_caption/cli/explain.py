"""`rsa-caption explain`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from rsa_caption.cli.common import (
    DEFAULT_CACHE,
    CacheDir,
    Device,
    Distractors,
    EncoderFolder,
    Exact,
    Inputs,
    Model,
    Prompt,
)
from rsa_caption.cli.decoding import decoding_flags
from rsa_caption.decoding.options import DEFAULT_DISTRACTORS, ONE_PROMPT, RERANKING
from rsa_caption.errors import InputError

PLOT_FORMATS = (".png", ".svg", ".pdf")


@decoding_flags(without=("guide", "seed", "evenness"))
def explain(
    *,
    inputs: Inputs,
    target: Annotated[str | None, Option(help="The image to caption. [default: the first]")] = None,
    distractors: Distractors = DEFAULT_DISTRACTORS,
    model: Model = "char",
    prompt: Prompt = None,
    decoding: dict[str, Any],
    plot: Annotated[Path | None, Option(help="Also draw it, to a .png, .svg or .pdf.")] = None,
    encoder: EncoderFolder = None,
    cache_dir: CacheDir = DEFAULT_CACHE,
    device: Device = "auto",
    exact: Exact = False,
) -> None:
    """Caption one image, and show symbol by symbol how the listener was led to it."""
    if plot and plot.suffix.lower() not in PLOT_FORMATS:
        raise InputError(f"--plot must end in one of {', '.join(PLOT_FORMATS)}")
    if decoding.get("method") in (*RERANKING, "issue", ONE_PROMPT):
        raise InputError(f"explain cannot follow the method {decoding['method']} symbol by symbol")

    from rsa_caption import explanation
    from rsa_caption.captioner import load
    from rsa_caption.collection.groups import group_of_inputs
    from rsa_caption.files import write_atomically

    members = group_of_inputs([*([target] if target else []), *inputs]).members
    if plot and str(plot.resolve()) in (member.identity for member in members):
        raise InputError(f"--plot {plot} is one of the images: choose another file")
    captioner = load(
        model, device=device, encoder=encoder, cache_dir=cache_dir, exact=exact, prompt=prompt
    )
    found = explanation.explain(captioner, members, distractors, decoding)
    print(explanation.as_text(found), end="")
    if plot:
        write_atomically(plot, explanation.as_plot(found, plot.suffix[1:].lower()))
