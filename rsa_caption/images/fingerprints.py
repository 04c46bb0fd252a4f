"""Fingerprints: a kilobyte for each picture, enough to find those that may be its copies."""

import struct

import torch
from PIL import Image
from torch import Tensor
from torch.nn.functional import avg_pool2d

from rsa_caption.images.pictures import Shown
from rsa_caption.images.strips import checksum
from rsa_caption.images.tensors import pixels_of

LUMA = 32  # cells a side in the grid of brightness
CHROMA = 8  # and in the two grids of colour
HEADER = struct.Struct("<3I")  # width, height, and a checksum of the pixels
LENGTH = HEADER.size + LUMA**2 + 2 * CHROMA**2

# Of 255 levels, in the cell that differs most.
LUMA_TOLERANCE = 20
CHROMA_TOLERANCE = 10
# Saving again moves a flat picture less: its tolerance is a share of its contrast.
CONTRAST_SHARE = 0.5
LEAST_TOLERANCE = 5


def fingerprint(shown: Shown) -> Tensor:
    """`LENGTH` bytes: the `HEADER`, then the picture's brightness and colour on small grids."""
    packed = HEADER.pack(*shown.full_size, checksum(shown.picture))
    header = torch.tensor(list(packed), dtype=torch.uint8)

    small = shown.picture.resize((LUMA, LUMA), Image.Resampling.BILINEAR, reducing_gap=4)
    small = small.convert("YCbCr")
    luma = pixels_of(small)[0]
    chroma = pixels_of(small.resize((CHROMA, CHROMA), Image.Resampling.BILINEAR))[1:]
    return torch.cat([header, luma.flatten(), chroma.flatten()])


def sizes_of(fingerprints: Tensor) -> list[tuple[int, int]]:
    """The width and height of each picture, from the fingerprints [image, byte]."""
    packed = fingerprints[:, : HEADER.size].numpy().tobytes()
    return [(width, height) for width, height, _ in HEADER.iter_unpack(packed)]


def coarse_vectors(fingerprints: Tensor) -> Tensor:
    """Downsample the grids to vectors [image, 96], for a quick search among many images."""
    luma, chroma = _grids(fingerprints)
    coarse_luma = avg_pool2d(luma.reshape(-1, 1, LUMA, LUMA), 4)
    coarse_chroma = avg_pool2d(chroma.reshape(-1, 2, CHROMA, CHROMA), 2)
    # Centred, so that distances computed from products keep their precision.
    return torch.cat([coarse_luma.flatten(1), coarse_chroma.flatten(1)], dim=1) - 128


def grid_distances(originals: Tensor, copy: Tensor) -> Tensor:
    """Each fingerprint's distance from `copy`. It is infinite if resaving cannot explain it."""
    luma, chroma = _grids(originals)
    copy_luma, copy_chroma = _grids(copy)
    luma_change = (luma - copy_luma).abs()
    chroma_change = (chroma - copy_chroma).abs()
    tolerance = (CONTRAST_SHARE * luma.std(dim=1)).clamp(LEAST_TOLERANCE, LUMA_TOLERANCE)
    luma_agrees = luma_change.amax(dim=1) <= tolerance
    chroma_agrees = chroma_change.amax(dim=1) <= CHROMA_TOLERANCE
    distances = luma_change.square().sum(dim=1) + chroma_change.square().sum(dim=1)
    return distances.where(luma_agrees & chroma_agrees, torch.inf)


def _grids(fingerprints: Tensor) -> tuple[Tensor, Tensor]:
    cells = fingerprints[..., HEADER.size :].float()
    return cells[..., : LUMA**2], cells[..., LUMA**2 :]
