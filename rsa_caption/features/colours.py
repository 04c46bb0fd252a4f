"""A picture's colours as features. Networks learn to ignore colour, and captions need it."""

import numpy as np
import torch
from PIL import Image
from torch import Tensor

SIDE = 56  # pixels
HUES = 12
LEVELS = 3  # of saturation, and of brightness
SPREAD = 0.35  # the standard deviation of the pixels' weights, as a share of half a side
SCALE = 10  # to vary about as much as a network's features


def colour_features(picture: Image.Image) -> Tensor:
    """A histogram [HUES * LEVELS * LEVELS], as fourth roots so that small patches count."""
    small = picture.resize((SIDE, SIDE), Image.Resampling.BICUBIC).convert("HSV")
    hue, saturation, brightness = torch.from_numpy(np.array(small)).long().view(-1, 3).T
    hue = (hue + 128 // HUES) % 256  # turned by half a bin, since red lies on both sides of 0
    bins = hue * HUES // 256
    for channel in (saturation, brightness):
        bins = bins * LEVELS + channel * LEVELS // 256
    shares: Tensor = bins.bincount(_pixel_weights(), minlength=HUES * LEVELS**2)
    return SCALE * shares.pow(0.25)


def _pixel_weights() -> Tensor:
    """A Gaussian [pixel] that sums to 1, around the centre, where the subject tends to be."""
    distance = torch.linspace(-1, 1, SIDE) / SPREAD
    along_a_side = (-distance.square() / 2).softmax(dim=0)
    return along_a_side.outer(along_a_side).flatten()
