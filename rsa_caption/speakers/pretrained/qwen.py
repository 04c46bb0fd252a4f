"""Qwen's models, which see a picture in its own shape, as a grid of tokens.

Grids differ in size, and a run keeps all its features in one tensor. So an image's features are a
header, which holds the grid's columns and rows, then its tokens, and then zeros.
"""

import math
from functools import cache
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from rsa_caption.speakers.pretrained.adapter import Prefill
from rsa_caption.speakers.pretrained.chat import Chat
from rsa_caption.speakers.pretrained.decoder_only import Size

Grid = tuple[int, int]  # columns and rows

MOST_TOKENS = 256  # and no more, since bfloat16 would round a larger count in the header
LEAST_SHARE = 0.75  # of the tokens allowed, that a grid uses


class Qwen2(Chat):
    """Qwen2-VL and Qwen2.5-VL."""

    def _set_up_pictures(self, image_processor: Any) -> None:
        image_processor.do_resize = False  # `shrink` does it
        self._token_side: int = image_processor.patch_size * image_processor.merge_size
        most_pixels: int = image_processor.size["longest_edge"]
        self._most_tokens = min(MOST_TOKENS, most_pixels // self._token_side**2)
        self.side = math.isqrt(self._most_tokens) * self._token_side

    def shrink(self, picture: Image.Image) -> Image.Image:
        grid = nearest_grid(picture.width / picture.height, self._most_tokens)
        return picture.resize(self._size(grid), Image.Resampling.BICUBIC)

    def encode(self, inputs: dict[str, Any]) -> Tensor:
        tokens = self._tokens(inputs)
        _, rows, columns = inputs["image_grid_thw"][0] // self.processor.image_processor.merge_size
        features = tokens.new_zeros(1 + self._most_tokens, tokens.size(1))
        features[0, 0] = columns
        features[0, 1] = rows
        features[1 : 1 + len(tokens)] = tokens
        return features

    def embed(self, features: Tensor) -> Tensor:
        token_counts = features[:, 0, :2].float().prod(dim=1, keepdim=True)
        return features[:, 1:].sum(dim=1, dtype=torch.float32) / token_counts

    def prefill(self, images: Tensor) -> Prefill:
        layers, length = super().prefill(images)
        # A grid takes fewer positions than it has tokens.
        return Prefill(layers, position=length + int(self.model.base_model.rope_deltas))

    def _tokens(self, inputs: dict[str, Any]) -> Tensor:
        """One picture's [token, feature]."""
        tokens: Tensor = self._image_features(inputs).pooler_output[0]
        return tokens

    def _encoder_outputs(self, images: Tensor) -> Any:
        outputs = super()._encoder_outputs(images)
        outputs.pooler_output = [_unpadded(features) for features in images]
        return outputs

    def _sizes(self, images: Tensor) -> list[Size]:
        return [self._size(_grid(features)) for features in images]

    def _size(self, grid: Grid) -> Size:
        columns, rows = grid
        return columns * self._token_side, rows * self._token_side


class Qwen3(Qwen2):
    """Its encoder gives four levels of features, which are five times the size of the pixels.

    So a token's pixels are kept in their place, and encoded whenever a prompt is prefilled. The
    rest of the header holds as much of the image's embedding as fits.
    """

    feature_format = "pixels"

    def encode(self, inputs: dict[str, Any]) -> Tensor:
        features = super().encode(inputs)
        embedding = super()._tokens(inputs).mean(dim=0)[: features.size(1) - 2]
        features[0, 2 : 2 + len(embedding)] = embedding
        return features

    def embed(self, features: Tensor) -> Tensor:
        return features[:, 0, 2:].float()

    def _tokens(self, inputs: dict[str, Any]) -> Tensor:
        """The processor repeats a picture as the frames of a video, and one frame is enough."""
        pictures = self.processor.image_processor
        frames = inputs["pixel_values"].unflatten(1, (3, pictures.temporal_patch_size, -1))
        tokens: Tensor = frames[:, :, 0].reshape(-1, 3 * self._token_side**2)
        return tokens

    def _encoder_outputs(self, images: Tensor) -> Any:
        pictures = self.processor.image_processor
        tokens = torch.cat([_unpadded(features) for features in images])
        frame = tokens.view(-1, 3, 1, pictures.patch_size**2)
        pixels = frame.expand(-1, -1, pictures.temporal_patch_size, -1).flatten(1)
        grids = self._text_inputs(*self._sizes(images))["image_grid_thw"]
        return self._image_features({"pixel_values": pixels, "image_grid_thw": grids})


def nearest_grid(aspect: float, most_tokens: int) -> Grid:
    """The grid whose ratio of columns to rows is nearest to `aspect`; of several, the largest."""

    def distortion(grid: Grid) -> float:
        columns, rows = grid
        return abs(math.log(columns / rows / aspect))

    return min(_grids(most_tokens), key=distortion)


@cache
def _grids(most_tokens: int) -> list[Grid]:
    """Those that use most of the tokens, the largest first."""
    counts = range(most_tokens, math.ceil(LEAST_SHARE * most_tokens) - 1, -1)
    return [
        (count // rows, rows)
        for count in counts
        for rows in range(1, count + 1)
        if count % rows == 0
    ]


def _grid(features: Tensor) -> Grid:
    columns, rows = features[0, :2].int().tolist()
    return columns, rows


def _unpadded(features: Tensor) -> Tensor:
    return features[1 : 1 + math.prod(_grid(features))]
