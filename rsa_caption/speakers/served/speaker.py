"""A served model as a speaker of whole captions."""

import base64
import io
import re
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from PIL.Image import Image

from rsa_caption.speakers.served.completion import Usage
from rsa_caption.speakers.served.connection import Connection
from rsa_caption.speakers.served.endpoint import Endpoint
from rsa_caption.speakers.whole import TEMPERATURE, TOP_P, Question, Rejected, Reply, WholeSpeaker

JPEG_QUALITY = 90
ENGLISH_ONLY = re.compile("smolvlm|moondream", re.IGNORECASE)  # in a model's name
# The fields that a request can do without, and how a server that rejects one names it.
OPTIONAL_FIELDS = {
    "max_tokens": re.compile(r"\bmax_completion_tokens\b.{0,2} instead"),
    "n": re.compile(r"(?<![\w\\])n\b|n_cmpl|choice|candidate", re.IGNORECASE),
    "seed": re.compile(r"\bseed\b"),
    "temperature": re.compile(r"\btemperature\b"),
    "top_p": re.compile(r"\btop_p\b"),
}


class ServedSpeaker(WholeSpeaker):
    """The model `name` at an endpoint. It learns which fields of a request the server rejects."""

    precision = "served"

    def __init__(
        self, name: str, device: torch.device, endpoint: Endpoint, concurrency: int, timeout: float
    ) -> None:
        super().__init__(name, device)
        self.address = endpoint.address
        self.digest = name
        self.english_only = bool(ENGLISH_ONLY.search(name))
        self.concurrency = concurrency
        self._endpoint = endpoint
        self._connection = Connection(endpoint, timeout, partial(self.spend, requests=1))
        self._rejected_fields: set[str] = set()

    def answer(self, question: Question) -> list[Reply]:
        body = self._body(question)
        left_out = set(self._rejected_fields)
        while True:
            try:
                completion = self._connection.complete(_without(left_out, body))
                break
            except Rejected as error:
                blamed = [name for name in _blamed(str(error)) if name in body.keys() - left_out]
                if not blamed:
                    raise
                left_out.add(blamed[0])
        self._rejected_fields |= left_out

        usage = completion.usage or Usage()
        self.spend(
            prompt_tokens=usage.prompt_tokens or 0, reply_tokens=usage.completion_tokens or 0
        )
        replies = [choice.reply for choice in completion.choices]
        hide = self._endpoint.without_long_secrets
        return [replace(reply, text=hide(reply.text)) for reply in replies]

    def _body(self, question: Question) -> dict[str, Any]:
        """The pictures come first, so that a server's prompt cache holds them for each question."""
        content: list[dict[str, Any]] = [
            {"type": "image_url", "image_url": {"url": _data_url(picture)}}
            for picture in question.pictures
        ]
        content.append({"type": "text", "text": _encodable(question.prompt or "")})
        body = {
            "model": _encodable(self.name),
            "messages": [{"role": "user", "content": content}],
            "max_tokens": question.max_tokens,  # Ollama does not know its newer name
            "temperature": 0,
        }
        if question.seed is not None:
            body |= {"temperature": TEMPERATURE, "top_p": TOP_P, "seed": question.seed}
        if question.count > 1:
            body["n"] = question.count
        return body


def _blamed(message: str) -> list[str]:
    return [name for name, pattern in OPTIONAL_FIELDS.items() if pattern.search(message)]


def _without(names: set[str], body: dict[str, Any]) -> dict[str, Any]:
    """The limit on tokens is never left out, but given under its newer name."""
    kept = {name: value for name, value in body.items() if name not in names}
    if "max_tokens" in names:
        kept["max_completion_tokens"] = body["max_tokens"]
    return kept


def _encodable(text: str) -> str:
    """A command line may hold bytes that are no characters."""
    return text.encode(errors="replace").decode()


def _data_url(picture: Image) -> str:
    """A JPEG of the pixels alone. Pillow would write a comment that the picture carries."""
    content = io.BytesIO()
    picture.save(content, "JPEG", quality=JPEG_QUALITY, comment=b"")
    return "data:image/jpeg;base64," + base64.b64encode(content.getvalue()).decode()
