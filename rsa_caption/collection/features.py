"""Features for many images, each encoded once and kept in a cache folder."""

import hashlib
import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import torch
from PIL.Image import Image
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor
from tqdm import tqdm

from rsa_caption.errors import InputError
from rsa_caption.files import write_atomically
from rsa_caption.images import ImageLike, load_picture

VERSION = 1  # raise it when pictures are read differently, so that old entries are not found
CPU_BATCH, GPU_BATCH = 4, 64  # small batches stay in a processor's cache

log = logging.getLogger(__name__)


class Encoder(Protocol):
    """Anything that turns pictures into vectors: a speaker's encoder, or a listener's."""

    device: torch.device

    @property
    def signature(self) -> str:
        """Differs between two encoders whenever their features may."""

    def shrink(self, picture: Image, /) -> Image:
        """The picture as it waits for its batch."""

    def __call__(self, pictures: Sequence[Image], /) -> Tensor: ...


class FeatureCache:
    """One small file for each image, named by its content, in a folder for each encoder."""

    def __init__(self, cache_dir: Path, signature: str) -> None:
        self._folder = cache_dir / f"features-v{VERSION}" / signature
        self._writable = True

    def get(self, digest: str) -> Tensor | None:
        """The stored features, or None where they are missing or damaged."""
        try:
            return load(self._path(digest).read_bytes())["features"]
        except (OSError, SafetensorError, KeyError):
            return None

    def put(self, digest: str, features: Tensor) -> None:
        """Store features. A cache that cannot be written costs time, and never the run."""
        if self._writable:
            try:
                write_atomically(self._path(digest), save({"features": features}), durable=False)
            except OSError as error:
                self._writable = False
                log.warning("features are not cached: %s: %s", self._folder, error.strerror)

    def _path(self, digest: str) -> Path:
        return self._folder / digest[:2] / f"{digest}.safetensors"


@dataclass(frozen=True)
class Encoded:
    """Features on the CPU, and the reasons for failures, both by position in the input."""

    features: dict[int, Tensor]
    errors: dict[int, str]


def encode_images(
    encoder: Encoder, images: Sequence[ImageLike], cache_dir: Path | None, progress: bool = False
) -> Encoded:
    """Encode every image that can be read. Files are cached, unless `cache_dir` is None."""
    signature = encoder.signature
    cache = None if cache_dir is None else FeatureCache(cache_dir, signature)
    batch_size = CPU_BATCH if encoder.device.type == "cpu" else GPU_BATCH
    encoded = Encoded({}, {})
    waiting: list[tuple[int, str | None, Image]] = []

    def encode_waiting() -> None:
        batch = encoder([picture for _, _, picture in waiting]).cpu()
        for (index, digest, _), features in zip(waiting, batch, strict=True):
            encoded.features[index] = features
            if cache and digest:
                cache.put(digest, features)
        waiting.clear()

    bar = tqdm(images, "encoding", unit="image", leave=False, disable=None if progress else True)
    for index, image in enumerate(bar):
        digest = _content_digest(image) if cache else None
        if cache and digest and (features := cache.get(digest)) is not None:
            encoded.features[index] = features
            continue
        try:
            waiting.append((index, digest, encoder.shrink(load_picture(image))))
        except InputError as error:
            encoded.errors[index] = str(error)
        if len(waiting) == batch_size:
            encode_waiting()
    if waiting:
        encode_waiting()
    return encoded


def encode_all(
    encoder: Encoder, images: Sequence[ImageLike], cache_dir: Path | None, progress: bool = False
) -> Tensor:
    """Features [image, feature] on the encoder's device. An unreadable image is an error."""
    encoded = encode_images(encoder, images, cache_dir, progress)
    if encoded.errors:
        raise InputError(encoded.errors[min(encoded.errors)])
    return torch.stack([encoded.features[n] for n in range(len(images))]).to(encoder.device)


def _content_digest(image: ImageLike) -> str | None:
    if not isinstance(image, str | os.PathLike):
        return None
    try:
        with Path(image).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except (OSError, ValueError):  # reading the picture reports it
        return None
