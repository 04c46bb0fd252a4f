"""Features for many images, each encoded once. Files are read while the encoder works."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import torch
from PIL.Image import Image
from torch import Tensor

from rsa_caption.devices import is_out_of_memory, needing_memory
from rsa_caption.errors import InputError
from rsa_caption.features.protocol import Encoder
from rsa_caption.features.reader import Read, Reader
from rsa_caption.images.pictures import ImageLike
from rsa_caption.parallel import is_main_process, spread, world
from rsa_caption.progress import showing_progress

CPU_BATCH = 4  # small batches stay in a processor's cache
GPU_BATCH = 64
CPU_READERS = 2  # threads
GPU_READERS = 8
SHARE = 512  # images that one of several processes takes at a time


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

    def add(self, read: Read) -> None:
        """Note what reading one image gave."""
        self.digests[read.image] = read.digest
        if read.error:
            self.errors[read.image] = read.error
        if read.fingerprint is not None:
            self.fingerprints[read.image] = read.fingerprint
        if read.features is not None:
            self.features[read.image] = read.features

    def update(self, other: "Encoded") -> None:
        """Take in what was found of other images."""
        self.features |= other.features
        self.fingerprints |= other.fingerprints
        self.digests |= other.digests
        self.errors |= other.errors
        self.fresh |= other.fresh


def encode_images(
    encoder: Encoder,
    images: Sequence[ImageLike],
    cache_dir: Path | None,
    progress: bool = False,
    fingerprints: bool = False,
) -> Encoded:
    """Encode every image that can be read. Files are cached, unless `cache_dir` is None."""
    reader = Reader(images, encoder, cache_dir, fingerprints)
    on_cpu = encoder.device.type == "cpu"
    batch_size = CPU_BATCH if on_cpu else GPU_BATCH
    threads = CPU_READERS if on_cpu else GPU_READERS
    _, processes = world()

    def encode_share(indices: Sequence[int]) -> Encoded:
        share = Encoded()
        waiting: dict[int, Image] = {}
        for read in reader.read_ahead(indices, threads, most=2 * batch_size):
            share.add(read)
            if read.picture is not None:
                waiting[read.image] = read.picture
            if len(waiting) == batch_size:
                encode_batch(waiting, share)
                waiting = {}
            bar.update(processes)  # the others are taken to keep pace
        if waiting:
            encode_batch(waiting, share)
        return share

    def encode_batch(pictures: dict[int, Image], share: Encoded) -> None:
        batch = _encode(encoder, list(pictures.values()))
        for image, features in zip(pictures, batch, strict=True):
            share.features[image] = features.clone()  # a view would be pickled with all its batch
            share.fresh.add(image)
            reader.feature_cache.put(share.digests[image], share.features[image])

    encoded = Encoded()
    with showing_progress("encoding", len(images), progress and is_main_process()) as bar:
        for _, share in spread(encode_share, range(len(images)), _share_size(len(images))):
            encoded.update(share)
    return encoded


def encode_all(
    encoder: Encoder, images: Sequence[ImageLike], cache_dir: Path | None, progress: bool = False
) -> Tensor:
    """Features [image, feature] on the encoder's device. An unreadable image is an error."""
    encoded = encode_images(encoder, images, cache_dir, progress).check()
    return stacked_on(encoder.device, [encoded.features[n] for n in range(len(images))])


def stacked_on(device: torch.device, features: list[Tensor]) -> Tensor:
    """The images' features as one tensor on the device."""
    gigabytes = sum(each.nbytes for each in features) / 1e9
    what = f"the features of {len(features):,} images ({gigabytes:.1f} GB)"
    with needing_memory(what, advice="give fewer images at a time"):
        return torch.stack(features).to(device)


def _share_size(image_count: int) -> int:
    _, processes = world()
    if processes == 1:
        return max(1, image_count)
    return max(1, min(SHARE, math.ceil(image_count / processes)))


def _encode(encoder: Encoder, pictures: Sequence[Image]) -> Tensor:
    """Features on the host. A batch that does not fit the device is halved."""
    try:
        return encoder(pictures).cpu()
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
    # Outside the handler, whose traceback holds on to the failed batch's memory.
    half = len(pictures) // 2
    if half == 0:
        raise InputError("the device has too little memory to encode one picture")
    return torch.cat([_encode(encoder, pictures[:half]), _encode(encoder, pictures[half:])])
