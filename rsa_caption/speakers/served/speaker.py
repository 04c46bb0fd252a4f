"""A served model as a speaker of whole captions."""

import base64
import io
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from PIL.Image import Image

from rsa_caption.errors import check_range
from rsa_caption.speakers.served.completion import Completion
from rsa_caption.speakers.served.connection import Connection
from rsa_caption.speakers.served.endpoint import Endpoint
from rsa_caption.speakers.whole import TEMPERATURE, TOP_P, Question, Rejected, Reply, WholeSpeaker

MAX_CONCURRENCY = 1_000
MAX_TIMEOUT = 86_400  # seconds
JPEG_QUALITY = 90
# In the name of a small model that neither reasons nor follows a schema or a request for another
# language. Held to a schema, SmolVLM rambles, or copies out the writing in the photo.
PLAIN_MODEL = re.compile("smolvlm|moondream", re.IGNORECASE)
SCHEMA = {
    "type": "object",
    "properties": {"caption": {"type": "string"}},
    "required": ["caption"],
    "additionalProperties": False,
}
# These ask for the caption as a field, and for no reasoning.
FOR_A_BARE_CAPTION = {
    "response_format": {
        "type": "json_schema",
        "json_schema": {"name": "caption", "strict": True, "schema": SCHEMA},
    },
    "reasoning_effort": "none",
    "chat_template_kwargs": {"enable_thinking": False},
}
# The fields that a request can do without, and how a server that rejects one names it. If it names
# several, the first goes. So `top_p` goes before `temperature`, which the greedy reply needs.
# Claude rejects those two together, and llama.cpp an `n` above its slots. Ollama ignores `n`.
OPTIONAL_FIELDS = {
    "chat_template_kwargs": re.compile("chat_template_kwargs|enable_thinking"),
    "reasoning_effort": re.compile("reasoning|thinking", re.IGNORECASE),
    "response_format": re.compile("response.format|schema|grammar", re.IGNORECASE),
    "max_tokens": re.compile(r"\bmax_completion_tokens\b.{0,2} instead"),
    "n": re.compile(r"(?<![\w\\])n\b|n_cmpl|choice|candidate", re.IGNORECASE),
    "seed": re.compile(r"\bseed\b"),
    "top_p": re.compile(r"\btop_p\b"),
    "temperature": re.compile(r"\btemperature\b"),
}
LIMIT_REACHED = "output limit was reached"  # a rejection, where others give a truncated reply
LABELS = ("First photo:", "Second photo:")
RIVAL_SCALE = 0.875


class ServedSpeaker(WholeSpeaker):
    """The model `name` at an endpoint. It learns which fields of a request the server rejects."""

    precision = "served"

    def __init__(
        self, name: str, device: torch.device, endpoint: Endpoint, concurrency: int, timeout: float
    ) -> None:
        check_range("concurrency", concurrency, 1, MAX_CONCURRENCY, whole=True)
        check_range("timeout", timeout, 0.01, MAX_TIMEOUT)
        super().__init__(name, device)
        self.address = endpoint.address
        self.digest = name
        self.english_only = bool(PLAIN_MODEL.search(name))
        self.may_reason = not self.english_only
        self.concurrency = concurrency
        self._endpoint = endpoint
        self._connection = Connection(endpoint, timeout, partial(self.spend, requests=1))
        self._rejected_fields: set[str] | None = None  # until a request has succeeded

    def answer(self, question: Question) -> list[Reply]:
        try:
            completion = self._complete(self._body(question))
        except Rejected as error:
            if LIMIT_REACHED in str(error):
                return [Reply("", truncated=True)]
            raise
        prompt_tokens, reply_tokens = completion.prompt_tokens, completion.reply_tokens
        self.spend(prompt_tokens=prompt_tokens or 0, reply_tokens=reply_tokens or 0)
        replies = [choice.reply for choice in completion.choices]
        hide = self._endpoint.without_long_secrets
        return [replace(reply, text=hide(reply.text)) for reply in replies]

    def _complete(self, body: dict[str, Any]) -> Completion:
        """Ask again without each field that the server rejects, and remember what it took."""
        left_out = set(self._rejected_fields or ())
        while True:
            try:
                completion = self._connection.complete(_without(left_out, body))
            except Rejected as error:
                sent = [name for name in OPTIONAL_FIELDS if name in body and name not in left_out]
                blamed = [name for name in sent if OPTIONAL_FIELDS[name].search(str(error))][:1]
                if not blamed and self._rejected_fields is None:  # it may not say which it lacks
                    blamed = [name for name in FOR_A_BARE_CAPTION if name in sent]
                if not blamed or LIMIT_REACHED in str(error):
                    raise
                left_out.update(blamed)
            else:
                self._rejected_fields = left_out.union(self._rejected_fields or ())
                return completion

    def _body(self, question: Question) -> dict[str, Any]:
        """The pictures come first, so that a server's prompt cache holds them for each question."""
        content = _picture_parts(question.pictures)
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
        return body | FOR_A_BARE_CAPTION if self.may_reason else body


def _without(names: set[str], body: dict[str, Any]) -> dict[str, Any]:
    """Leave these fields out of a request. The limit on tokens gets its newer name instead."""
    kept = {name: value for name, value in body.items() if name not in names}
    if "max_tokens" in names:
        kept["max_completion_tokens"] = body["max_tokens"]
    return kept


def _encodable(text: str) -> str:
    """Replace the bytes that are no characters, which a command line may hold."""
    return text.encode(errors="replace").decode()


def _picture_parts(pictures: Sequence[Image]) -> list[dict[str, Any]]:
    """For Qwen, llama.cpp and Ollama fuse two adjacent pictures of one size into a video frame.

    So each picture gets a label and, since Ollama puts pictures together anyway, another size.
    """
    if len(pictures) == 1:
        return [{"type": "image_url", "image_url": {"url": _data_url(pictures[0])}}]
    photo, rival = pictures
    if rival.size == photo.size:
        width, height = (max(1, int(RIVAL_SCALE * side)) for side in rival.size)
        rival = rival.resize((width, height))
    parts: list[dict[str, Any]] = []
    for label, picture in zip(LABELS, (photo, rival), strict=True):
        parts += [{"type": "text", "text": label}, *_picture_parts([picture])]
    return parts


def _data_url(picture: Image) -> str:
    """A JPEG of the pixels alone. Pillow would write a comment that the picture carries."""
    content = io.BytesIO()
    picture.save(content, "JPEG", quality=JPEG_QUALITY, comment=b"")
    return "data:image/jpeg;base64," + base64.b64encode(content.getvalue()).decode()
