"""Listeners: models that score finished captions against images."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import torch
from torch import Tensor

from rsa_caption.collection.features import encode_all
from rsa_caption.decoding.likelihood import log_likelihoods
from rsa_caption.images import ImageLike
from rsa_caption.speakers.checkpoint import SHIPPED, load_checkpoint
from rsa_caption.speakers.cnn_lstm import LSTMSpeaker
from rsa_caption.speakers.vocabulary import normalise

ALIASES = {"siglip": "google/siglip-base-patch16-224"}


class Listener(Protocol):
    """What evaluation, reranking and `listen` need of a listener."""

    @property
    def digest(self) -> str:
        """Equal for two listeners or speakers with the same weights."""

    @property
    def precision(self) -> str:
        """The number types that it computes in."""

    def encode(self, images: Sequence[ImageLike]) -> Tensor:
        """The listener's own features [image, feature]."""

    def score(
        self, features: Tensor, groups: Sequence[Sequence[int]], captions: Sequence[str]
    ) -> list[Tensor]:
        """For each group of rows, logits [image] for the image that its caption means."""


class CaptionerListener:
    """Bayes' rule on a captioner: the image under which the whole caption is likeliest."""

    def __init__(self, speaker: LSTMSpeaker, cache_dir: Path | None) -> None:
        self.speaker, self._cache_dir = speaker, cache_dir
        self.digest, self.precision = speaker.digest, speaker.precision

    def encode(self, images: Sequence[ImageLike]) -> Tensor:
        return encode_all(self.speaker.encoder, images, self._cache_dir, progress=True)

    def score(
        self, features: Tensor, groups: Sequence[Sequence[int]], captions: Sequence[str]
    ) -> list[Tensor]:
        return log_likelihoods(self.speaker, features, groups, [normalise(c) for c in captions])


def load_listener(
    name: str,
    device: torch.device,
    encoder: Path | None,
    cache_dir: Path | None,
    exact: bool = False,
) -> Listener:
    """One of our checkpoints, or a CLIP-like model by hub id, folder or the alias "siglip"."""
    path = Path(name)
    is_run = path.is_dir() and not (path / "config.json").exists()
    if name in SHIPPED or is_run or path.is_file() or path.suffix == ".safetensors":
        speaker = LSTMSpeaker(load_checkpoint(name), device, encoder, exact)
        return CaptionerListener(speaker, cache_dir)

    from rsa_caption.evaluation.contrastive import ContrastiveListener  # an optional dependency

    return ContrastiveListener(ALIASES.get(name.lower(), name), device, cache_dir, exact)
