"""A picture's colours as features. Networks learn to ignore colour, and captions need it."""

import torch
from PIL import Image
from torch import Tensor
from torchvision.transforms.functional import pil_to_tensor

SIDE = 56  # pixels
HUES, LEVELS = 12, 3  # of saturation, and of brightness
SPREAD = 0.35  # of the weights around the centre, where the subject tends to be, in half sides
SCALE = 10  # to vary about as much as a network's features


def colour_features(picture: Image.Image) -> Tensor:
    """A histogram [HUES * LEVELS * LEVELS], as fourth roots so that small patches count."""
    small = picture.resize((SIDE, SIDE), Image.Resampling.BICUBIC).convert("HSV")
    hue, saturation, brightness = pil_to_tensor(small).long().flatten(1)
    hue = (hue + 128 // HUES) % 256  # red lies on both sides of 0
    bins = hue * HUES // 256
    for channel in (saturation, brightness):
        bins = bins * LEVELS + channel * LEVELS // 256
    line = (torch.linspace(-1, 1, SIDE) / SPREAD).square().div(-2).softmax(dim=0)
    shares: Tensor = bins.bincount(line.outer(line).flatten(), HUES * LEVELS**2)
    return SCALE * shares.pow(0.25)
