"""What differs between pretrained networks: where their weights are, and how they are built."""

from abc import ABC, abstractmethod
from typing import Any

import torch
from torch import Tensor

WEIGHTS = "model.safetensors"


class Backbone(ABC):
    """A kind of network, with the preprocessing that it was trained with."""

    repository: str  # on the hub
    weights_files: tuple[str, ...] = (WEIGHTS,)  # the repository's, then others that a folder has
    default_size: int  # pixels a side
    mean: tuple[float, ...]
    std: tuple[float, ...]

    @abstractmethod
    def build(self, weights: dict[str, Tensor], size: int) -> Any:
        """The network for pictures of `size` pixels. Raises KeyError if a weight is missing."""

    def speed_up(self, network: Any, dtype: torch.dtype, int8: bool) -> None:  # noqa: B027
        """Prepare a network that is to run on the CPU, in this type. Most need nothing."""

    @abstractmethod
    def pool(self, network: Any, pixels: Tensor, stages: int) -> list[Tensor]:
        """Float32 features [image, feature], from so many of the network's last stages."""

    @abstractmethod
    def random_weights(self) -> dict[str, Tensor]:
        """Weights that `build` takes, for a benchmark on a machine with no network."""
