"""What the feature cache needs of a network."""

from collections.abc import Sequence
from typing import Protocol

import torch
from PIL.Image import Image
from torch import Tensor


class Encoder(Protocol):
    """Anything that turns pictures into features: a speaker's encoder, or a listener's."""

    device: torch.device
    read_size: int | None  # pixels a side below which a picture may not be reduced as it is read

    @property
    def signature(self) -> str | None:
        """Differs between two encoders whenever their features may. None turns the cache off."""

    def shrink(self, picture: Image, /) -> Image:
        """The picture as it waits for its batch."""

    def __call__(self, pictures: Sequence[Image], /) -> Tensor: ...
