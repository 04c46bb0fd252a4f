"""Any local model by name: one of our checkpoints, or a pretrained one."""

from pathlib import Path

import torch

from rsa_caption.errors import InputError, needing_extra
from rsa_caption.options import Options
from rsa_caption.speakers.checkpoint import load_checkpoint
from rsa_caption.speakers.lstm_speaker import LSTMSpeaker
from rsa_caption.speakers.names import is_pretrained
from rsa_caption.speakers.protocol import Model
from rsa_caption.speakers.whole import WholeSpeaker


def load_model(
    name: str | Path,
    device: torch.device,
    encoder: Path | None,
    exact: bool,
    prompt: str | None = None,
    compiled: bool = False,
    float16: bool = False,
    int8: bool = False,
) -> tuple[Model | WholeSpeaker, Options]:
    """Load a local model. Give its speaker, and the options that suit it."""
    narrow = "float16" if float16 else "int8" if int8 else None
    if narrow and exact:
        raise InputError(f"exact means float32: leave out either it or {narrow}")
    if is_pretrained(name):
        if compiled:
            raise InputError("compile is for char, word and other checkpoints")
        with needing_extra(f"the model {str(name)!r}"):
            from rsa_caption.speakers.pretrained.loading import default_options, load_speaker

        speaker = load_speaker(name, device, exact, prompt, float16, int8)
        if isinstance(speaker, WholeSpeaker):
            return speaker.under(prompt)
        return speaker, default_options(speaker)
    if narrow:
        raise InputError(f"{narrow} is for pretrained models, such as smolvlm")
    checkpoint = load_checkpoint(name)
    if prompt is not None:
        raise InputError("prompt is for chat models, such as smolvlm; this model takes a prefix")
    return LSTMSpeaker(checkpoint, device, encoder, exact, compiled), checkpoint.options
