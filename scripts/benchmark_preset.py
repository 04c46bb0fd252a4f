"""A preset's time beside greedy `generate` with the same model, start-up aside.

Both read the same photos from disk, a group at a time. Run it on an otherwise idle machine.
"""

import base64
import io
import json
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Annotated, Any
from urllib.request import Request, urlopen

import torch
import typer
from PIL.Image import Image

from rsa_caption import load
from rsa_caption.benchmark.timing import Stopwatch, Work
from rsa_caption.cli.common import Device, Int8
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
    server: Annotated[str | None, typer.Option(help="llama.cpp's, to time as well.")] = None,
    repeats: int = 1,
    int8: Int8 = False,
    device: Device = "auto",
) -> None:
    """Print the seconds that each takes for a photo, and the preset's ratio to each."""
    chosen = read_groups(groups)[:count]
    pipeline = load(preset=preset, device=device, int8=int8).configured()  # with no cache on disk
    speaker: Any = pipeline.speaker
    adapter = load_adapter(model_of(preset), choose_device(device), exact=False)

    def pictures() -> list[list[Image]]:
        return [[adapter.shrink(load_picture(m.path)) for m in group.members] for group in chosen]

    def ours() -> None:
        speaker.forget()
        pipeline.stages.checker.forget()
        caption_photos(pipeline, chosen, requests={})

    def generate() -> None:
        for group in pictures():
            inputs = [adapter.inputs(picture) for picture in group]
            batch = {name: torch.cat([each[name] for each in inputs]) for name in inputs[0]}
            adapter.model.generate(**batch, max_new_tokens=TOKENS, do_sample=False)

    def served(address: str) -> None:
        for group in pictures():
            with ThreadPoolExecutor(len(group)) as pool:
                list(pool.map(partial(ask, address, adapter.prompt or ""), group))

    works: dict[str, Work] = {preset: ours, "generate": generate}
    if server:
        works["the server"] = partial(served, server)
    speaker.encode([load_picture(chosen[0].members[0].path)])  # warms up
    costs = Stopwatch(choose_device(device), repeats)(*works.values())
    photos = sum(len(group.members) for group in chosen)
    for name, cost in zip(works, costs, strict=True):
        ratio = costs[0].seconds / cost.seconds
        print(f"{name}: {cost.seconds / photos:.2f} s a photo, of {photos}; ratio {ratio:.2f}")


def ask(server: str, prompt: str, picture: Image) -> None:
    """Have the server write one greedy caption, with nothing kept from an earlier turn."""
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=95)
    url = f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"
    content = [{"type": "image_url", "image_url": {"url": url}}, {"type": "text", "text": prompt}]
    body = {
        "messages": [{"role": "user", "content": content}],
        "max_tokens": TOKENS,
        "temperature": 0,
        "cache_prompt": False,
    }
    headers = {"Content-Type": "application/json"}
    request = Request(f"{server}/chat/completions", json.dumps(body).encode(), headers)
    with urlopen(request) as reply:
        reply.read()


if __name__ == "__main__":
    from command import run_script

    run_script(main)
