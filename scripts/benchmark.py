"""Time the search beside plain loops and beside its floor, the bare matrix products.

Ten images, each the target once, at beam 10. Run it on an otherwise idle machine.
"""

import statistics
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import torch
import typer
from torch import Tensor

import rsa_caption
from plain_search import plain_search
from rsa_caption.cli import run_script
from rsa_caption.images import list_images
from rsa_caption.speakers.cnn_lstm import LSTMSpeaker
from rsa_caption.speakers.lstm import LSTMState

IMAGES = BEAM = 10


class Recorder:
    """A speaker that notes how many rows each step had."""

    def __init__(self, speaker: LSTMSpeaker) -> None:
        self.speaker, self.rows = speaker, list[int]()

    def __getattr__(self, name: str) -> Any:
        return getattr(self.speaker, name)

    def step(self, state: LSTMState, symbols: Tensor) -> tuple[Tensor, LSTMState]:
        self.rows.append(len(symbols))
        return self.speaker.step(state, symbols)


def bare_products(speaker: LSTMSpeaker, steps: list[int]) -> Callable[[], None]:
    """The recurrent, readout and output products of those steps, into ready buffers."""
    names = ("lstm.weight_hh_l0", "readout.weight", "embed.weight")
    weights = [speaker.decoder.get_parameter(name).detach().T for name in names]
    inputs = [torch.randn(max(steps), w.size(0), device=w.device) for w in weights]
    outputs = [torch.empty(max(steps), w.size(1), device=w.device) for w in weights]

    def run() -> None:
        for rows in steps:
            for given, weight, output in zip(inputs, weights, outputs, strict=True):
                torch.mm(given[:rows], weight, out=output[:rows])

    return run


def seconds(work: Callable[[], object], device: torch.device) -> float:
    synchronise = torch.get_device_module(device).synchronize
    synchronise()
    start = time.perf_counter()
    work()
    synchronise()
    return time.perf_counter() - start


def measure(model: str, photos: Path | None, device: str, repeats: int) -> str:
    captioner = rsa_caption.load(model, device=device)
    speaker, options = captioner.speaker, replace(captioner.options, beam=BEAM)
    mean, scale = speaker.decoder.feature_mean, speaker.decoder.feature_scale
    if photos:
        features = captioner.encode(list_images(photos)[:IMAGES])
    else:
        features = mean + scale * torch.randn(IMAGES, len(mean)).to(mean.device)
    recorder: Any = Recorder(speaker)
    rsa_caption.decode(recorder, features, options=options)  # also warms up

    def search() -> None:
        rsa_caption.decode(speaker, features, options=options)

    def loops() -> None:
        for target in range(len(features)):
            plain_search(speaker, features.roll(-target, dims=0), options)

    works = (search, bare_products(speaker, recorder.rows))
    turns = [[seconds(work, mean.device) for work in works] for _ in range(repeats)]
    ours, floor = map(statistics.median, zip(*turns, strict=True))
    plain = seconds(loops, mean.device)
    times = " | ".join(f"{value:.3f}" for value in (ours, floor, plain))
    return f"| {model} | {times} | {ours / floor:.2f} | {plain / ours:.0f} |"


def main(
    model: Annotated[list[str] | None, typer.Option(help="[default: char and word]")] = None,
    photos: Annotated[
        Path | None, typer.Option(help="Take the first ten here, not random features.")
    ] = None,
    device: str = "cpu",
    repeats: int = 15,
) -> None:
    """Print a Markdown table of median seconds, and their ratios."""
    torch.manual_seed(0)
    print(f"torch {torch.__version__}, {device}, {torch.get_num_threads()} threads\n")
    print("| model | search, s | floor, s | plain loops, s | search / floor | loops / search |")
    print("| --- " * 6 + "|")
    for name in model or ["char", "word"]:
        print(measure(name, photos, device, repeats), flush=True)


if __name__ == "__main__":
    run_script(main)
