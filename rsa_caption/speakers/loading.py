"""Any model by name: one of our checkpoints, a pretrained one, or one on a server."""

from pathlib import Path

import torch

from rsa_caption.errors import InputError, check_range, needing_extra
from rsa_caption.options import Options
from rsa_caption.prompts import ONE_SENTENCE
from rsa_caption.speakers.checkpoint import load_checkpoint
from rsa_caption.speakers.lstm_speaker import LSTMSpeaker
from rsa_caption.speakers.names import is_pretrained
from rsa_caption.speakers.protocol import Model
from rsa_caption.speakers.whole import FOR_ANY_PROMPT, FOR_ONE_SENTENCE, WholeSpeaker

MAX_CONCURRENCY = 1_000
MAX_TIMEOUT = 86_400  # seconds


def load_model(
    name: str | Path,
    device: torch.device,
    encoder: Path | None,
    exact: bool,
    prompt: str | None = None,
    compiled: bool = False,
    float16: bool = False,
) -> tuple[Model | WholeSpeaker, Options]:
    """Load a local model. Give its speaker, and the options that suit it."""
    if float16 and exact:
        raise InputError("exact means float32: leave out either it or float16")
    if is_pretrained(name):
        if compiled:
            raise InputError("compile is for char, word and other checkpoints")
        with needing_extra(f"the model {str(name)!r}"):
            from rsa_caption.speakers.pretrained.loading import default_options, load_speaker

        speaker = load_speaker(name, device, exact, prompt, float16=float16)
        if isinstance(speaker, WholeSpeaker):
            return _under_prompt(speaker, prompt)
        return speaker, default_options(speaker)
    if float16:
        raise InputError("float16 is for pretrained models, such as smolvlm")
    checkpoint = load_checkpoint(name)
    if prompt is not None:
        raise InputError("prompt is for chat models, such as smolvlm; this model takes a prefix")
    return LSTMSpeaker(checkpoint, device, encoder, exact, compiled), checkpoint.options


def load_served(
    server: str,
    name: str,
    device: torch.device,
    prompt: str | None,
    concurrency: int,
    timeout: float,
    key_variable: str | None,
) -> tuple[WholeSpeaker, Options]:
    """As `load_model`, for the model `name` of a server. Nothing is sent until it is asked."""
    check_range("concurrency", concurrency, 1, MAX_CONCURRENCY, whole=True)
    check_range("timeout", timeout, 0.01, MAX_TIMEOUT)
    with needing_extra("a server"):
        from rsa_caption.speakers.served.endpoint import endpoint_at
        from rsa_caption.speakers.served.speaker import ServedSpeaker

    endpoint = endpoint_at(server, key_variable)
    return _under_prompt(ServedSpeaker(name, device, endpoint, concurrency, timeout), prompt)


def _under_prompt(speaker: WholeSpeaker, prompt: str | None) -> tuple[WholeSpeaker, Options]:
    speaker = speaker if prompt is None else speaker.asked(prompt)
    return speaker, FOR_ONE_SENTENCE if prompt in (None, ONE_SENTENCE) else FOR_ANY_PROMPT
