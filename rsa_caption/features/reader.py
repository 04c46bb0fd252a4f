"""Getting images ready for an encoder, on threads: from the cache, or else from their pixels."""

import os
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from PIL.Image import Image
from torch import Tensor

from rsa_caption.errors import InputError
from rsa_caption.features.cache import FeatureCache
from rsa_caption.features.protocol import Encoder
from rsa_caption.images.copies import fingerprint
from rsa_caption.images.digests import file_digest
from rsa_caption.images.pictures import ImageLike, quiet_pillow, reading


@dataclass
class Read:
    """One image. It has cached features, or a picture to encode, or an error."""

    image: int
    digest: str | None = None
    features: Tensor | None = None
    fingerprint: Tensor | None = None
    picture: Image | None = None
    error: str | None = None


class Reader:
    """Reads `images` for one encoder. No picture is decoded if the cache has all that is wanted."""

    def __init__(
        self,
        images: Sequence[ImageLike],
        encoder: Encoder,
        cache_dir: Path | None,
        wants_fingerprints: bool,
    ) -> None:
        self._images = images
        self._encoder = encoder
        self._wants_fingerprints = wants_fingerprints
        if encoder.signature is None:
            cache_dir = None
        self.feature_cache = FeatureCache(cache_dir, str(encoder.signature))
        self._fingerprint_cache = FeatureCache(cache_dir, f"{encoder.signature}-prints")

    def read_ahead(self, images: Iterable[int], threads: int, most: int) -> Iterator[Read]:
        """Each of the images in order, with at most `most` of them read and waiting."""
        with quiet_pillow(), ThreadPoolExecutor(threads) as pool:
            pending = deque[Future[Read]]()
            for image in images:
                pending.append(pool.submit(self._read, image))
                if len(pending) > most:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()

    def _read(self, image: int) -> Read:
        source = self._images[image]
        read = Read(image, file_digest(source) if isinstance(source, str | os.PathLike) else None)
        read.features = self.feature_cache.get(read.digest)
        if self._wants_fingerprints:
            read.fingerprint = self._fingerprint_cache.get(read.digest)
        lacks_fingerprint = self._wants_fingerprints and read.fingerprint is None
        if read.features is not None and not lacks_fingerprint:
            return read

        try:
            with reading(source, self._encoder.read_size) as shown:
                if lacks_fingerprint:
                    read.fingerprint = fingerprint(shown)
                    self._fingerprint_cache.put(read.digest, read.fingerprint)
                if read.features is None:
                    read.picture = self._encoder.shrink(shown.picture)
        except InputError as error:
            return Read(image, error=str(error))
        return read
