"""A preset's time beside greedy `generate` with the same model, start-up aside.

Both read the same photos from disk, in groups of six. Run it on an otherwise idle machine.
"""

from pathlib import Path
from typing import Annotated, Any

import torch
import typer

from rsa_caption import load
from rsa_caption.benchmark.timing import Stopwatch
from rsa_caption.cli.common import Device
from rsa_caption.collection.records import caption_photos
from rsa_caption.datasets.groups import read_groups
from rsa_caption.devices import choose_device
from rsa_caption.images.pictures import load_picture
from rsa_caption.presets import model_of
from rsa_caption.speakers.pretrained.loading import load_adapter

TOKENS = 30


def main(
    groups: Annotated[Path, typer.Argument(help="A groups file, such as measure_truth.py's.")],
    count: Annotated[int, typer.Option(help="Groups to caption.")] = 4,
    preset: str = "alt-text",
    repeats: int = 1,
    device: Device = "auto",
) -> None:
    """Print the seconds that each takes for a photo, and their ratio."""
    chosen = read_groups(groups)[:count]
    pipeline = load(preset=preset, device=device).configured()  # with no cache
    speaker: Any = pipeline.speaker
    adapter = load_adapter(model_of(preset), choose_device(device), exact=False)

    def ours() -> None:
        speaker.prefills.clear()
        caption_photos(pipeline, chosen, requests={})

    def generate() -> None:
        for group in chosen:
            pictures = [speaker.encoder.shrink(load_picture(each.path)) for each in group.members]
            inputs = [adapter.inputs(picture) for picture in pictures]
            batch = {name: torch.cat([each[name] for each in inputs]) for name in inputs[0]}
            adapter.model.generate(**batch, max_new_tokens=TOKENS, do_sample=False)

    speaker.encode([load_picture(chosen[0].members[0].path)])  # warms up
    our_cost, their_cost = Stopwatch(choose_device(device), repeats)(ours, generate)
    photos = sum(len(group.members) for group in chosen)
    print(f"{preset}: {our_cost.seconds / photos:.2f} s a photo, {our_cost.peak / 1e9:.1f} GB")
    print(f"generate: {their_cost.seconds / photos:.2f} s a photo")
    print(f"ratio: {our_cost.seconds / their_cost.seconds:.2f}, on {photos} photos")


if __name__ == "__main__":
    from command import run_script

    run_script(main)
