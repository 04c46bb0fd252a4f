"""A picture's pixels as a tensor. torchvision has this too, but is as slow to import as torch."""

import numpy as np
import torch
from PIL.Image import Image
from torch import Tensor


def pixels_of(picture: Image) -> Tensor:
    """A three-channel picture's bytes, as a tensor [channel, line, column]."""
    return torch.from_numpy(np.array(picture)).permute(2, 0, 1)
