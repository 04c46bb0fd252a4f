"""Any listener by name."""

from pathlib import Path

import torch

from rsa_caption.listeners.protocol import Listener
from rsa_caption.listeners.speaker import SpeakerListener
from rsa_caption.speakers.loading import load_model
from rsa_caption.speakers.names import is_pretrained
from rsa_caption.speakers.whole import WholeSpeaker


def load_listener(
    name: str,
    device: torch.device,
    encoder: Path | None,
    cache_dir: Path | None,
    exact: bool = False,
    allow_int8: bool = False,
) -> Listener:
    """Any model that can speak, or a CLIP-like one by hub id, folder or the alias "siglip".

    `allow_int8` is for a checker or a guide, which reads many candidates. A judge does without.
    """
    if is_pretrained(name):
        from rsa_caption.speakers.hub import ModelFiles  # slow to import

        config = ModelFiles(name).config
        # These two need transformers, which is optional.
        from rsa_caption.listeners.contrastive import ContrastiveListener
        from rsa_caption.speakers.pretrained.parts import writes_captions

        if not writes_captions(config):
            return ContrastiveListener(name, device, cache_dir, exact, allow_int8)
    speaker, _ = load_model(name, device, encoder, exact)
    if isinstance(speaker, WholeSpeaker):
        speaker.refuse("listening")
    return SpeakerListener(speaker, cache_dir)
