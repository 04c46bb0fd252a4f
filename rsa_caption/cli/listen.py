"""`rsa-caption listen`."""

import json
import logging
from typing import Annotated

from typer import Argument, Option

from rsa_caption.cli import common
from rsa_caption.errors import InputError, check_choice
from rsa_caption.io.outputs import show
from rsa_caption.io.text import printable

VERSION = 1

log = logging.getLogger(__name__)


def listen(
    text: Annotated[str, Argument(help="The caption that the listener hears.")],
    inputs: common.Inputs,
    listener: Annotated[
        str, Option(metavar="NAME", help="A captioner, or a CLIP-like model such as siglip.")
    ] = "char",
    format_: Annotated[str, Option("--format", help="table or jsonl.")] = "table",
    encoder: common.EncoderFolder = None,
    cache_dir: common.CacheDir = common.DEFAULT_CACHE,
    device: common.Device = "auto",
    exact: common.Exact = False,
) -> None:
    """Show which image a listener takes a caption to mean.

    Examples:
        rsa-caption listen "a dog in the snow" photos/
        rsa-caption listen "a striped shirt" a.jpg b.jpg --listener siglip
    """
    check_choice("--format", format_.lower(), ("table", "jsonl"))

    from rsa_caption.cli.early import check_present
    from rsa_caption.datasets.folders import group_of_inputs
    from rsa_caption.speakers.normalising import normalise

    if not (words := normalise(text).split()):
        raise InputError("the caption has no words")
    members = group_of_inputs(inputs).members
    check_present(members)

    from rsa_caption.devices import choose_device
    from rsa_caption.listeners.loading import load_listener
    from rsa_caption.listeners.speaker import SpeakerListener

    judge = load_listener(listener, choose_device(device), encoder, cache_dir, exact)
    if isinstance(judge, SpeakerListener) and judge.speaker.vocabulary.words:
        unknown = sorted(set(words).difference(judge.speaker.vocabulary.words))
        if unknown:
            log.warning("note: this listener does not know %s", ", ".join(unknown))
    features = judge.encode([member.path for member in members])
    (scores,) = judge.score(features, [range(len(members))], [text])
    probabilities = scores.softmax(dim=0).tolist()
    for image in sorted(range(len(members)), key=lambda image: -probabilities[image]):
        name = members[image].name
        probability = probabilities[image]
        if format_.lower() == "jsonl":
            show(json.dumps({"image": name, "probability": probability, "version": VERSION}))
        else:
            show(f"{probability:.3f}  {printable(name)}")
