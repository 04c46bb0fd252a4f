"""Which images are one photo, resized or saved again.

This goes by pixels. An encoder's features move as far when a photo is shrunk as they do between
two colours of one product. Fingerprints name the few pairs that may be copies, and each such
pair is then read again and compared in detail.
"""

import math
import os
from collections.abc import Iterator, Sequence
from functools import lru_cache

import torch
from PIL import Image
from torch import Tensor

from rsa_caption.errors import InputError
from rsa_caption.images import detail
from rsa_caption.images.fingerprints import coarse_vectors, grid_distances, sizes_of
from rsa_caption.images.pictures import ImageLike, reading
from rsa_caption.images.regions import image_exists

BLOCK = 256  # images at a time, which keeps memory linear
NEIGHBOURS = 16  # of each image by coarse vectors, whose whole fingerprints are then compared
COARSE_TOLERANCE = 5  # levels, as a root mean square
COMPARISONS = 2  # in detail, for each image at most
KEPT_PICTURES = 8  # between those comparisons


def find_originals(
    fingerprints: Tensor, keys: Sequence[str], sources: Sequence[ImageLike]
) -> list[int]:
    """For each image, the index of its largest copy, which may be itself. Order is ignored."""
    sizes = sizes_of(fingerprints)

    @lru_cache(KEPT_PICTURES)
    def read_again(image: int, size: tuple[int, int]) -> Image.Image:
        return _at_size(sources[image], size)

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
    vectors = torch.cat([coarse_vectors(fingerprints[images[n : n + BLOCK]]) for n in starts])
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
    """The candidates that are worth comparing pixel by pixel, the nearest first."""
    distances = grid_distances(fingerprints[candidates], fingerprints[image]).tolist()
    ranked = sorted(zip(distances, candidates, strict=True), key=lambda pair: pair[0])
    return [candidate for distance, candidate in ranked[:COMPARISONS] if distance < math.inf]


def _at_size(source: ImageLike, size: tuple[int, int]) -> Image.Image:
    if isinstance(source, str | os.PathLike) and not image_exists(source):
        raise InputError(f"{source} is gone, or is a pipe, which can be read only once")
    with reading(source) as shown:
        return shown.picture.resize(size, Image.Resampling.BICUBIC, reducing_gap=2)
