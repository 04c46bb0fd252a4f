"""Features for many images, each encoded once. Files are read while the encoder works."""

import hashlib
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

import torch
from PIL.Image import Image
from torch import Tensor
from tqdm import tqdm

from rsa_caption.errors import InputError
from rsa_caption.features.cache import FeatureCache
from rsa_caption.features.protocol import Encoder
from rsa_caption.images.copies import fingerprint
from rsa_caption.images.pictures import ImageLike, load_picture, quiet_pillow
from rsa_caption.images.regions import split_region
from rsa_caption.parallel import is_main_process, spread, world

CPU_BATCH, GPU_BATCH = 4, 64  # small batches stay in a processor's cache
CPU_READERS, GPU_READERS = 2, 8  # threads, each of which holds one whole picture
SHARE = 512  # images that one of several processes takes at a time


class _Read(NamedTuple):
    place: int
    digest: str | None = None
    features: Tensor | None = None
    fingerprint: Tensor | None = None
    picture: Image | None = None  # if it is still to be encoded
    error: str | None = None


@dataclass
class Encoded:
    """What was found of each image, on the CPU and by its position in the input."""

    features: dict[int, Tensor] = field(default_factory=dict)
    fingerprints: dict[int, Tensor] = field(default_factory=dict)
    digests: dict[int, str | None] = field(default_factory=dict)
    errors: dict[int, str] = field(default_factory=dict)
    fresh: set[int] = field(default_factory=set)  # those that the cache did not have

    def check(self) -> "Encoded":
        """Make an unreadable image an error."""
        if self.errors:
            raise InputError(self.errors[min(self.errors)])
        return self


def encode_images(
    encoder: Encoder,
    images: Sequence[ImageLike],
    cache_dir: Path | None,
    progress: bool = False,
    fingerprints: bool = False,
) -> Encoded:
    """Encode every image that can be read. Files are cached, unless `cache_dir` is None."""
    if encoder.signature is None:
        cache_dir = None
    cache = FeatureCache(cache_dir, str(encoder.signature))
    prints = FeatureCache(cache_dir, f"{encoder.signature}-prints") if fingerprints else None
    on_cpu, ranks = encoder.device.type == "cpu", world()[1]
    batch_size, readers = (CPU_BATCH, CPU_READERS) if on_cpu else (GPU_BATCH, GPU_READERS)
    read = partial(_read, images, encoder, cache, prints)

    def encode_share(indices: Sequence[int]) -> Encoded:
        share, waiting = Encoded(), dict[int, Image]()
        for found in _ahead(read, indices, readers, 2 * batch_size):
            _note(found, share, waiting)
            if waiting and (len(waiting) == batch_size or found.place == indices[-1]):
                for index, row in zip(waiting, _encode(encoder, [*waiting.values()]), strict=True):
                    share.features[index] = row.clone()
                    cache.put(share.digests[index], share.features[index])
                waiting.clear()
            bar.update(ranks)
        return share

    encoded, hidden = Encoded(), None if progress and is_main_process() else True
    size = max(1, len(images) if ranks == 1 else min(SHARE, -(-len(images) // ranks)))
    with tqdm(None, "encoding", len(images), leave=False, unit="image", disable=hidden) as bar:
        for _, share in spread(encode_share, range(len(images)), size):
            for name, part in vars(share).items():
                getattr(encoded, name).update(part)
    return encoded


def encode_all(
    encoder: Encoder, images: Sequence[ImageLike], cache_dir: Path | None, progress: bool = False
) -> Tensor:
    """Features [image, feature] on the encoder's device. An unreadable image is an error."""
    encoded = encode_images(encoder, images, cache_dir, progress).check()
    return torch.stack([encoded.features[n] for n in range(len(images))]).to(encoder.device)


def _encode(encoder: Encoder, pictures: Sequence[Image]) -> Tensor:
    """Features on the host. A batch that does not fit the device is halved."""
    with suppress(torch.OutOfMemoryError):
        return encoder(pictures).cpu()
    if not (half := len(pictures) // 2):
        raise InputError("the device has too little memory to encode one picture")
    return torch.cat([_encode(encoder, pictures[:half]), _encode(encoder, pictures[half:])])


def _read(
    images: Sequence[ImageLike],
    encoder: Encoder,
    cache: FeatureCache,
    prints: FeatureCache | None,
    index: int,
) -> _Read:
    digest = _content_digest(images[index])
    found = _Read(index, digest, cache.get(digest), prints.get(digest) if prints else None)
    if found.features is not None and (not prints or found.fingerprint is not None):
        return found
    try:
        picture = load_picture(images[index], encoder.read_size)
    except InputError as error:
        return _Read(index, error=str(error))
    if prints and found.fingerprint is None:
        found = found._replace(fingerprint=(made := fingerprint(picture)))
        prints.put(digest, made)
    return found._replace(picture=encoder.shrink(picture)) if found.features is None else found


def _note(found: _Read, encoded: Encoded, waiting: dict[int, Image]) -> None:
    encoded.digests[found.place] = found.digest
    if found.error:
        encoded.errors[found.place] = found.error
    if found.fingerprint is not None:
        encoded.fingerprints[found.place] = found.fingerprint
    if found.features is not None:
        encoded.features[found.place] = found.features
    if found.picture:
        waiting[found.place] = found.picture
        encoded.fresh.add(found.place)


def _ahead(
    read: Callable[[int], _Read], indices: Iterable[int], threads: int, most: int
) -> Iterator[_Read]:
    """`map(read, indices)` on threads, with at most `most` results waiting."""
    with quiet_pillow(), ThreadPoolExecutor(threads) as pool:
        pending = deque[Future[_Read]]()
        for index in indices:
            pending.append(pool.submit(read, index))
            if len(pending) > most:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)


def _content_digest(image: ImageLike) -> str | None:
    if not isinstance(image, str | os.PathLike):
        return None
    path, region = split_region(image)
    try:
        if not path.is_file():  # a pipe can be read only once
            return None
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
    except (OSError, ValueError):  # reading the picture reports it
        return None
    return hashlib.sha256(ascii((digest, region)).encode()).hexdigest() if region else digest
