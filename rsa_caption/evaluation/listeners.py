"""Listeners: models that score finished captions against images."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import torch
from torch import Tensor

from rsa_caption.collection.features import encode_all
from rsa_caption.decoding.likelihood import log_likelihoods
from rsa_caption.images import ImageLike
from rsa_caption.speakers.hub import from_pretrained, is_pretrained
from rsa_caption.speakers.loading import load_model
from rsa_caption.speakers.protocol import Model
from rsa_caption.speakers.vocabulary import normalise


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

    def __init__(self, speaker: Model, cache_dir: Path | None) -> None:
        self.speaker, self._cache_dir = speaker, cache_dir
        self.digest, self.precision = speaker.digest, speaker.precision

    def encode(self, images: Sequence[ImageLike]) -> Tensor:
        return encode_all(self.speaker.encoder, images, self._cache_dir, progress=True)

    def score(
        self, features: Tensor, groups: Sequence[Sequence[int]], captions: Sequence[str]
    ) -> list[Tensor]:
        if self.speaker.vocabulary.level != "token":
            captions = [normalise(caption) for caption in captions]
        return log_likelihoods(self.speaker, features, groups, captions)


def load_listener(
    name: str,
    device: torch.device,
    encoder: Path | None,
    cache_dir: Path | None,
    exact: bool = False,
) -> Listener:
    """Any model that can speak, or a CLIP-like one by hub id, folder or the alias "siglip"."""
    if is_pretrained(name):
        config = from_pretrained("AutoConfig", name)
        from rsa_caption.evaluation.contrastive import ContrastiveListener  # needs transformers
        from rsa_caption.speakers.pretrained.loading import writes_captions

        if not writes_captions(config):
            return ContrastiveListener(name, device, cache_dir, exact)
    return CaptionerListener(load_model(name, device, encoder, exact)[0], cache_dir)
