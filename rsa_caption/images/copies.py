"""Which images are one photo, resized or saved again.

This goes by pixels. An encoder's features move as far when a photo is shrunk as they do between
two colours of one product.
"""

import math
from collections.abc import Sequence

import torch
from PIL import Image
from torch import Tensor
from torch.nn.functional import avg_pool2d
from torchvision.transforms.functional import pil_to_tensor

LUMA, CHROMA = 32, 8  # cells a side
LUMA_TOLERANCE, CHROMA_TOLERANCE = 20, 10  # of 255 levels, in the cell that differs most
# Saving again moves a flat picture less, and two charts may differ by no more than a thin line.
LEAST_TOLERANCE, CONTRAST_SHARE = 5, 0.5
CANDIDATES = 4  # for each image, by a coarser grid
BLOCK = 256  # images at a time, which keeps memory linear


def fingerprint(picture: Image.Image) -> Tensor:
    """Bytes: the picture's area on a log scale, then its brightness and colour on small grids."""
    small = picture.resize((LUMA, LUMA), Image.Resampling.BILINEAR, reducing_gap=4).convert("YCbCr")
    chroma = pil_to_tensor(small.resize((CHROMA, CHROMA), Image.Resampling.BILINEAR))[1:]
    area = torch.tensor([round(8 * math.log2(picture.width * picture.height))], dtype=torch.uint8)
    return torch.cat([area, pil_to_tensor(small)[0].flatten(), chroma.flatten()])


def find_originals(fingerprints: Tensor, keys: Sequence[str]) -> list[int]:
    """For each image, the largest of its copies, or itself. The order given plays no part."""
    areas = fingerprints[:, 0].tolist()
    order = sorted(range(len(keys)), key=lambda n: (-areas[n], keys[n]))
    cells = fingerprints[order, 1:]
    coarse = torch.cat([_coarse(block) for block in cells.split(BLOCK)])
    original = list(range(len(order)))
    for first in range(0, len(order), BLOCK):
        block = coarse[first : first + BLOCK]
        distance = torch.cdist(block, coarse[: first + len(block)])
        distance[:, first:] += torch.full((len(block), len(block)), math.inf).triu()
        least, earlier = distance.topk(min(CANDIDATES, distance.size(1)), largest=False)
        for row, place in (least <= LUMA_TOLERANCE * coarse.size(1) ** 0.5 / 2).nonzero().tolist():
            image, other = first + row, original[earlier[row, place]]
            # Held to the original and not to its copy, or slow changes would chain up.
            if original[image] == image and _same(cells[other].float(), cells[image].float()):
                original[image] = other
    found = {order[n]: order[its] for n, its in enumerate(original)}
    return [found[n] for n in range(len(order))]


def _same(original: Tensor, copy: Tensor) -> bool:
    luma, chroma = (original - copy).abs().tensor_split([LUMA**2])
    tolerance = (CONTRAST_SHARE * original[: LUMA**2].std()).clamp(LEAST_TOLERANCE, LUMA_TOLERANCE)
    return bool(luma.max() <= tolerance and chroma.max() <= CHROMA_TOLERANCE)


def _coarse(cells: Tensor) -> Tensor:
    luma, chroma = (cells.float() - 128).tensor_split([LUMA**2], dim=1)
    grids = (
        avg_pool2d(luma.view(-1, 1, LUMA, LUMA), 4),
        avg_pool2d(chroma.view(-1, 2, CHROMA, CHROMA), 2),
    )
    return torch.cat([grid.flatten(1) for grid in grids], dim=1)
