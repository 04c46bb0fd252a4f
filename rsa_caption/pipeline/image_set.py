"""The images of one run, encoded. The pipeline names an image by its index here."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import torch
from PIL.Image import Image
from torch import Tensor

from rsa_caption.features.encode import Encoded, encode_images, stacked_on
from rsa_caption.features.protocol import Encoder
from rsa_caption.images.pictures import ImageLike
from rsa_caption.listeners.protocol import Listener
from rsa_caption.speakers.abilities import AnySpeaker, encoder_of
from rsa_caption.speakers.whole import LONGEST_SIDE, WholeSpeaker, reduced


@dataclass(frozen=True)
class ImageSet:
    """A run's images. Each field has one entry for each image."""

    sources: Sequence[ImageLike]  # as they were given: paths, PIL images or arrays
    features: Tensor  # the speaker's, on its device; empty for a speaker of whole captions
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
    encoder: Encoder = _PixelHashes() if isinstance(speaker, WholeSpeaker) else encoder_of(speaker)
    encoded = encode_images(encoder, sources, cache_dir, progress, fingerprints=True)
    readable = sorted(encoded.features)
    features = fingerprints = torch.empty(len(readable), 0)
    if readable:
        fingerprints = torch.stack([encoded.fingerprints[n] for n in readable])
    if readable and not isinstance(speaker, WholeSpeaker):
        features = stacked_on(encoder.device, [encoded.features[n] for n in readable])
    keys = [encoded.digests[n] or _key_in_memory(encoded, n) for n in readable]
    images = ImageSet([sources[n] for n in readable], features, fingerprints, keys)
    return images, encoded.errors, len(encoded.fresh)


class _PixelHashes:
    """A speaker of whole captions has no encoder, so its pictures are only read and hashed."""

    device = torch.device("cpu")
    read_size: int | None = LONGEST_SIDE
    signature = "pixel-hashes"

    def shrink(self, picture: Image) -> Image:
        return reduced(picture)

    def __call__(self, pictures: Sequence[Image]) -> Tensor:
        hashes = [hashlib.sha256(repr(each.size).encode() + each.tobytes()) for each in pictures]
        return torch.tensor([list(each.digest()) for each in hashes], dtype=torch.uint8)


def _key_in_memory(encoded: Encoded, index: int) -> str:
    """Name an image that has no file by a hash of its features."""
    return hashlib.sha256(encoded.features[index].float().numpy().tobytes()).hexdigest()
