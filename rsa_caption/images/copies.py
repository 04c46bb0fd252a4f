"""Which images are one photo, resized or saved again.

This goes by pixels. An encoder's features move as far when a photo is shrunk as they do between
two colours of one product. Fingerprints name the few pairs that may be copies, and each such
pair is then read again and compared in detail.
"""

import math
import os
import struct
from collections.abc import Iterator, Sequence
from functools import lru_cache

import torch
from PIL import Image
from torch import Tensor
from torch.nn.functional import avg_pool2d

from rsa_caption.errors import InputError
from rsa_caption.images import detail
from rsa_caption.images.memory import checksum
from rsa_caption.images.pictures import ImageLike, Shown, reading
from rsa_caption.images.regions import image_exists

LUMA = 32  # cells a side in a fingerprint's grid of brightness
CHROMA = 8  # and in its two grids of colour
HEADER = struct.Struct("<3I")  # width, height, and a checksum of the pixels
LENGTH = HEADER.size + LUMA**2 + 2 * CHROMA**2

# Of 255 levels, in the cell that differs most.
LUMA_TOLERANCE = 20
CHROMA_TOLERANCE = 10
# Saving again moves a flat picture less: its tolerance is a share of its contrast.
CONTRAST_SHARE = 0.5
LEAST_TOLERANCE = 5

BLOCK = 256  # images at a time, which keeps memory linear
NEIGHBOURS = 16  # of each image by coarse vectors, whose whole fingerprints are then compared
COARSE_TOLERANCE = 5  # levels, as a root mean square
COMPARISONS = 2  # in detail, for each image at most
KEPT_PICTURES = 8  # between those comparisons


def fingerprint(shown: Shown) -> Tensor:
    """`LENGTH` bytes: the `HEADER`, then the picture's brightness and colour on small grids."""
    header = HEADER.pack(*shown.full_size, checksum(shown.picture))
    small = shown.picture.resize((LUMA, LUMA), Image.Resampling.BILINEAR, reducing_gap=4)
    luma, *colours = small.convert("YCbCr").split()
    chroma = [each.resize((CHROMA, CHROMA), Image.Resampling.BILINEAR) for each in colours]
    content = header + b"".join(grid.tobytes() for grid in (luma, *chroma))
    return torch.frombuffer(bytearray(content), dtype=torch.uint8)


def find_originals(
    fingerprints: Tensor, keys: Sequence[str], sources: Sequence[ImageLike]
) -> list[int]:
    """For each image, the index of its largest copy, which may be itself. Order is ignored."""
    sizes = [HEADER.unpack_from(each.data)[:2] for each in fingerprints.numpy()]

    @lru_cache(KEPT_PICTURES)
    def read_again(image: int, size: tuple[int, int]) -> Image.Image:
        source = sources[image]
        if isinstance(source, str | os.PathLike) and not image_exists(source):
            raise InputError(f"{source} is gone, or is a pipe, which can be read only once")
        with reading(source) as shown:
            return shown.picture.resize(size, Image.Resampling.BICUBIC, reducing_gap=2)

    def is_copy(original: int, copy: int) -> bool:
        size = detail.common_size(sizes[original], sizes[copy])
        try:
            pair = read_again(original, size), read_again(copy, size)
        except InputError:
            return False
        return detail.agree(*pair, was_resized=sizes[original] != sizes[copy])

    largest_first = sorted(
        range(len(keys)), key=lambda image: (-math.prod(sizes[image]), keys[image])
    )

    # Images with the very same pixels need no second reading.
    first_with_pixels: dict[bytes, int] = {}
    equals = {
        image: first_with_pixels.setdefault(fingerprints[image].numpy().tobytes(), image)
        for image in largest_first
    }
    unique = [image for image in largest_first if equals[image] == image]

    originals = {image: image for image in unique}
    for image, neighbours in _earlier_neighbours(fingerprints, unique):
        # Compare with the original and not with its copy, or small changes would add up.
        candidates = list(dict.fromkeys(originals[neighbour] for neighbour in neighbours))
        for candidate in _likeliest(fingerprints, candidates, image):
            if is_copy(candidate, image):
                originals[image] = candidate
                break
    return [originals[equals[image]] for image in range(len(keys))]


def _earlier_neighbours(fingerprints: Tensor, images: list[int]) -> Iterator[tuple[int, list[int]]]:
    """Yield each image that resembles earlier ones in the list, with the nearest of those."""
    starts = range(0, len(images), BLOCK)
    vectors = torch.cat([_coarse_vectors(fingerprints[images[n : n + BLOCK]]) for n in starts])
    farthest = COARSE_TOLERANCE * math.sqrt(vectors.size(1))
    for start in starts:
        block = vectors[start : start + BLOCK]
        distances = torch.cdist(block, vectors[: start + len(block)])
        is_not_earlier = torch.ones(len(block), len(block), dtype=torch.bool).triu()
        distances[:, start:].masked_fill_(is_not_earlier, math.inf)
        nearest, places = distances.topk(min(NEIGHBOURS, distances.size(1)), largest=False)
        is_near = nearest <= farthest
        for line in is_near[:, 0].nonzero().flatten().tolist():
            near_places = places[line, is_near[line]].tolist()
            yield images[start + line], [images[place] for place in near_places]


def _likeliest(fingerprints: Tensor, candidates: list[int], image: int) -> list[int]:
    """The nearest of the candidates whose grids differ by no more than saving again explains."""
    luma, chroma = _grids(fingerprints[candidates])
    copy_luma, copy_chroma = _grids(fingerprints[image])
    luma_change = (luma - copy_luma).abs()
    chroma_change = (chroma - copy_chroma).abs()
    tolerance = (CONTRAST_SHARE * luma.std(dim=1)).clamp(LEAST_TOLERANCE, LUMA_TOLERANCE)
    luma_agrees = luma_change.amax(dim=1) <= tolerance
    chroma_agrees = chroma_change.amax(dim=1) <= CHROMA_TOLERANCE
    distances = luma_change.square().sum(dim=1) + chroma_change.square().sum(dim=1)
    nearest_first = distances.argsort(stable=True).tolist()
    agreeing = [candidates[n] for n in nearest_first if luma_agrees[n] and chroma_agrees[n]]
    return agreeing[:COMPARISONS]


def _coarse_vectors(fingerprints: Tensor) -> Tensor:
    """Downsample the grids to vectors [image, 96], for a quick search among many images."""
    luma, chroma = _grids(fingerprints)
    coarse_luma = avg_pool2d(luma.reshape(-1, 1, LUMA, LUMA), 4)
    coarse_chroma = avg_pool2d(chroma.reshape(-1, 2, CHROMA, CHROMA), 2)
    # Centred, so that distances computed from products keep their precision.
    return torch.cat([coarse_luma.flatten(1), coarse_chroma.flatten(1)], dim=1) - 128


def _grids(fingerprints: Tensor) -> tuple[Tensor, Tensor]:
    cells = fingerprints[..., HEADER.size :].float()
    return cells[..., : LUMA**2], cells[..., LUMA**2 :]
