"""A chat server on loopback, and a listener, that both go by the colour of a ball."""

import base64
import io
import json
import math
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import torch
from PIL import Image, ImageColor

from rsa_caption.images.pictures import load_picture
from rsa_caption.pipeline.wording import words_of
from tests.toys import drawing

COLOURS = ("red", "blue", "green", "yellow", "black", "purple", "orange", "cyan")
DROP = object()  # for `trouble` to give: close the connection without a response
TRICKLE = object()  # or send spaces until the client hangs up


def colour_of(picture):
    middle = picture.convert("RGB").getpixel((picture.width // 2, picture.height // 2))
    return min(COLOURS, key=lambda name: math.dist(ImageColor.getrgb(name), middle))


def balls(*colours):
    return [drawing(colour, "ball") for colour in colours]


class Checker:
    """A colour's name, and any word that it is told is true, counts for a ball; others against."""

    digest = "by-colour"

    def __init__(self, **true):
        self.true = true

    def encode(self, images):
        """Colours that are next to each other in `COLOURS` are the most alike."""
        numbers = torch.tensor([COLOURS.index(colour_of(load_picture(each))) for each in images])
        return torch.stack([torch.ones(len(numbers)), (1 + numbers) / 20], dim=1)

    def score(self, features, images, captions):
        def fit(image, caption):
            colour = COLOURS[round(features[image, 1].item() * 20) - 1]
            true = [colour, *self.true.get(colour, "").split()]
            known = {*COLOURS, *" ".join(self.true.values()).split()}
            return sum(4.0 if word in true else -4.0 for word in words_of(caption) if word in known)

        pairs = zip(images, captions, strict=True)
        return [torch.tensor([float(fit(n, text)) for n in some]) for some, text in pairs]


class CalibratedChecker(Checker):
    """A text that names no ball fits a ball as badly as it fits a blank picture."""

    digest = "calibrated"
    bias = -10.0
    blanks = torch.zeros(1, 2)

    def score(self, features, images, captions):
        found = super().score(features, images, captions)
        for logits, some, caption in zip(found, images, captions, strict=True):
            is_a_ball = features[list(some), 0] > 0
            logits[is_a_ball] += 5.0 * ("ball" in caption.lower())
            logits[~is_a_ball] = -5.0 * ("ball" in caption.lower())
        return found


@dataclass
class Request:
    path: str
    headers: dict
    body: dict
    time: float = field(default_factory=time.monotonic)

    @property
    def parts(self):
        return self.body["messages"][0]["content"]

    @property
    def files(self):
        urls = [part["image_url"]["url"] for part in self.parts if part["type"] == "image_url"]
        return [base64.b64decode(url.partition("base64,")[2]) for url in urls]

    @property
    def colours(self):
        return tuple(colour_of(Image.open(io.BytesIO(file))) for file in self.files)

    @property
    def prompt(self):
        return self.parts[-1]["text"]

    @property
    def is_greedy(self):
        return "top_p" not in self.body and "seed" not in self.body and "n" not in self.body


def choice(content, finish_reason="stop", **message):
    return {"message": {"content": content, **message}, "finish_reason": finish_reason}


def error(status, message="no", **headers):
    return status, {"error": {"message": message}}, headers


def usual(request, number):
    """Only the second sample names the colour. Of a green ball, only a rival brings it out."""
    colour, *rival = request.colours
    names_it = rival if colour == "green" else number == 2
    return f"The image shows a {colour} ball." if names_it else "The image shows a ball."


class Server:
    """Answers with `say(request, number)`: 0 is the greedy reply, and 1, 2, ... are the samples.

    `trouble(request)` may give something else: `DROP`, or a status, a body and headers.
    """

    def __init__(self, say=usual, trouble=None, takes_n=True):
        self.say = say
        self.trouble = trouble
        self.takes_n = takes_n
        self.requests = []
        self.answered = []
        self.most_at_once = 0
        self._at_once = 0
        self._lock = threading.Lock()
        self._port = 0
        self.start()

    def start(self):
        self._http = _Listening(("127.0.0.1", self._port), _Handler)
        self._http.owner = self
        self._port = self._http.server_port
        self.url = f"http://127.0.0.1:{self._port}/v1"
        threading.Thread(target=self._http.serve_forever, args=[0.01], daemon=True).start()

    def stop(self):
        self._http.shutdown()
        self._http.server_close()

    def respond(self, request):
        with self._lock:
            self.requests.append(request)
            self._at_once += 1
            self.most_at_once = max(self.most_at_once, self._at_once)
        response = (self.trouble and self.trouble(request)) or self._completion(request)
        with self._lock:
            self._at_once -= 1
        return response

    def _completion(self, request):
        first = 0 if request.is_greedy else request.body.get("seed", 1) % 1000
        count = request.body.get("n", 1) if self.takes_n else 1
        said = [self.say(request, first + n) for n in range(count)]
        choices = [each if isinstance(each, dict) else choice(each) for each in said]
        self.answered.append(request)
        usage = {"prompt_tokens": 100, "completion_tokens": 7 * count}
        return 200, {"choices": choices, "usage": usage}, {}


class _Listening(ThreadingHTTPServer):
    request_queue_size = 64


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        headers = {name.lower(): value for name, value in self.headers.items()}
        response = self.server.owner.respond(Request(self.path, headers, body))
        if response is DROP:
            return
        if response is TRICKLE:
            with suppress(OSError):
                self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n")
                while self.wfile.write(b" "):
                    time.sleep(0.05)
            return
        status, content, headers = response
        content = (content if isinstance(content, str) else json.dumps(content)).encode()
        with suppress(OSError):  # the client has gone
            self.send_response(status)
            for name, value in {**headers, "Content-Length": len(content)}.items():
                self.send_header(name.replace("_", "-"), value)
            self.end_headers()
            self.wfile.write(content)

    def log_message(self, *args):
        pass
