"""Nearest neighbours by cosine, exactly and in linear memory."""

import math
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor
from torch.nn.functional import normalize

BLOCK = 256  # queries at a time


def nearest(embeddings: Tensor, queries: Sequence[int], count: int) -> Iterator[list[int]]:
    """For each of the images `queries`, the `count` most similar others, most similar first."""
    units = normalize(embeddings.float(), dim=1)
    count = min(count, len(units) - 1)
    for block in torch.tensor(queries, dtype=torch.long, device=units.device).split(BLOCK):
        cosines = units[block] @ units.T
        cosines.scatter_(1, block.unsqueeze(1), -math.inf)  # an image is not its own neighbour
        yield from cosines.topk(count).indices.tolist()


def nearest_to_any(embeddings: Tensor, queries: Sequence[int], count: int) -> list[int]:
    """The `count` other images that are most similar to any one of `queries`."""
    units = normalize(embeddings.float(), dim=1)
    index = torch.tensor(queries, device=units.device)
    by_block = [(units[block] @ units.T).amax(dim=0) for block in index.split(BLOCK)]
    cosines = torch.stack(by_block).amax(dim=0).index_fill(0, index, -math.inf)
    return cosines.topk(min(count, len(units) - len(queries))).indices.tolist()
