"""The time with several requests at once, beside the serial time, against a slow stand-in server.

The listener is a stand-in too, so this times the requests and the pipeline, and no model.
"""

import hashlib
import json
import random
import tempfile
import threading
import time
from collections.abc import Sequence
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Annotated, Any

import torch
import typer
from PIL import Image
from torch import Tensor

from rsa_caption import load
from rsa_caption.collection.job import Destinations, Job
from rsa_caption.datasets.folders import group_of_inputs
from rsa_caption.pipeline.wording import words_of

WORDS = ["red", "blue", "green", "striped", "dotted", "round", "flat", "small", "shiny", "soft"]


class SlowServer(ThreadingHTTPServer):
    """Gives random words, the same for the same request, after `delay` seconds."""

    request_queue_size = 1_000

    def __init__(self, delay: float) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.delay = delay
        self.requests: list[float] = []  # when each came


class Handler(BaseHTTPRequestHandler):
    server: SlowServer

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.requests.append(time.monotonic())
        draw = random.Random(body)
        count = json.loads(body).get("n", 1)
        texts = [f"A {' '.join(draw.sample(WORDS, 4))} thing." for _ in range(count)]
        content = json.dumps({"choices": [{"message": {"content": text}} for text in texts]})
        time.sleep(self.server.delay)
        self.send_response(200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content.encode())

    def log_message(self, *arguments: Any) -> None:
        """Quiet."""


class RandomListener:
    """Gives each photo a random liking for each word."""

    digest = "random"

    def encode(self, images: Sequence[Any]) -> Tensor:
        hashes = [hashlib.sha256(Path(image).read_bytes()).digest() for image in images]
        return torch.tensor([list(each[: len(WORDS)]) for each in hashes]) / 16

    def score(
        self, features: Tensor, images: Sequence[Sequence[int]], captions: Sequence[str]
    ) -> list[Tensor]:
        counts = [[float(word in words_of(caption)) for word in WORDS] for caption in captions]
        pairs = zip(images, torch.tensor(counts), strict=True)
        return [features[list(some)] @ words for some, words in pairs]


def main(
    count: Annotated[int, typer.Option(help="Photos.")] = 200,
    delay: Annotated[float, typer.Option(help="Seconds that the server takes to reply.")] = 2,
    concurrency: Annotated[int, typer.Option(help="Requests at once.")] = 8,
) -> None:
    """Print the ratio of the two times, and whether the outputs are the same."""
    with tempfile.TemporaryDirectory() as name, SlowServer(delay) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        folder = Path(name)
        for number in range(count):
            noise = Image.frombytes("RGB", (8, 6), random.Random(number).randbytes(8 * 6 * 3))
            noise.resize((640, 480)).save(folder / f"{number}.jpg")
        group = group_of_inputs([name])
        url = f"http://127.0.0.1:{server.server_port}/v1"

        def timed(at_once: int, label: str) -> tuple[float, bytes]:
            cache = folder / label
            output = folder / f"{label}.jsonl"
            captioner = load("slow", server=url, concurrency=at_once, cache_dir=cache, device="cpu")
            stages = replace(captioner.stages, checker=RandomListener())
            pipeline = replace(captioner, stages=stages).configured()
            start = time.perf_counter()
            Job([group], Destinations("jsonl", output)).run(pipeline)
            return time.perf_counter() - start, output.read_bytes()

        seconds, output = timed(concurrency, "at once")
        requests = len(server.requests)
        serial_seconds, serial_output = timed(1, "serial")
        server.shutdown()
    print(f"{count} photos, {requests} requests of {delay} s")
    print(f"{concurrency} at once take {seconds / serial_seconds:.3f} of the serial time")
    print(f"the same output: {output == serial_output}")


if __name__ == "__main__":
    from command import run_script

    run_script(main)
