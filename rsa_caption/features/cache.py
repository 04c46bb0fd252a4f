"""Tensors kept on disk by content. Two runs may share a cache, and a damaged entry is a miss."""

import logging
import zlib
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from rsa_caption.io.files import write_atomically

VERSION = 3  # raise it when pictures are read differently, so that old entries are not found
CHECKSUM_BYTES = 4

log = logging.getLogger(__name__)


class FeatureCache:
    """One small file for each image, with a checksum, in a folder for each encoder."""

    def __init__(self, cache_dir: Path | None, signature: str) -> None:
        self._folder = cache_dir and cache_dir / f"features-v{VERSION}" / signature
        self._writable = True

    def get(self, digest: str | None) -> Tensor | None:
        """The stored features, or None where they are missing or damaged."""
        if not (self._folder and digest):
            return None
        try:
            stored = (self._folder / digest[:2] / digest).read_bytes()
            checksum, content = stored[:CHECKSUM_BYTES], stored[CHECKSUM_BYTES:]
            return load(content)["features"] if checksum == _checksum(content) else None
        except (OSError, SafetensorError):
            return None

    def put(self, digest: str | None, features: Tensor) -> None:
        """Store features. A cache that cannot be written costs time, and never the run."""
        if self._folder and digest and self._writable:
            content = save({"features": features})
            try:
                path = self._folder / digest[:2] / digest
                write_atomically(path, _checksum(content) + content)
            except OSError as error:
                self._writable = False
                log.warning("features are not cached: %s: %s", self._folder, error.strerror)


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(CHECKSUM_BYTES)
