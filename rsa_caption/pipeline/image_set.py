"""The images of one run, encoded. The pipeline names an image by its index here."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import torch
from torch import Tensor

from rsa_caption.features.encode import encode_images, stacked_on
from rsa_caption.images.pictures import ImageLike
from rsa_caption.listeners.protocol import Listener
from rsa_caption.speakers.abilities import AnySpeaker, encoder_of


@dataclass(frozen=True)
class ImageSet:
    """A run's images. Each field has one entry for each image."""

    sources: Sequence[ImageLike]  # as they were given: paths, PIL images or arrays
    features: Tensor  # the speaker's, on its device
    fingerprints: Tensor  # for finding copies
    keys: list[str]  # name the images in the cache: by default, hashes of their content
    _listener_features: list[tuple[Listener, Tensor]] = field(default_factory=list, repr=False)

    def features_of(self, listener: Listener) -> Tensor:
        """The listener's own features of all the images, which are computed once."""
        for known, features in self._listener_features:
            if known is listener:
                return features
        features = listener.encode(self.sources)
        self._listener_features.append((listener, features))
        return features


def read_images(
    speaker: AnySpeaker,
    sources: Sequence[ImageLike],
    cache_dir: Path | None,
    progress: bool = False,
) -> tuple[ImageSet, dict[int, str], int]:
    """Give the readable images, the others' errors by position, and how many were not cached."""
    encoder = encoder_of(speaker)
    encoded = encode_images(encoder, sources, cache_dir, progress, fingerprints=True)
    readable = sorted(encoded.features)
    features = fingerprints = torch.empty(len(readable), 0)
    if readable:
        fingerprints = torch.stack([encoded.fingerprints[n] for n in readable])
        features = stacked_on(encoder.device, [encoded.features[n] for n in readable])
    keys = [encoded.digests[n] or _key_in_memory(encoded.features[n]) for n in readable]
    images = ImageSet([sources[n] for n in readable], features, fingerprints, keys)
    return images, encoded.errors, len(encoded.fresh)


def _key_in_memory(features: Tensor) -> str:
    """Name an image that has no file by a hash of its features."""
    return hashlib.sha256(features.float().numpy().tobytes()).hexdigest()
