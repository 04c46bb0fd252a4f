"""What the speaker needs in order to run one kind of transformers model a token at a time.

The speaker takes the output layer off the model, so its `logits` here are the states that feed it.
"""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import torch
from PIL import Image
from torch import Tensor

from rsa_caption.speakers.hub import ModelFiles

Layers = list[tuple[Tensor, Tensor]]  # keys and values [row, head, position, feature]

SIDE = 448  # pixels, for a model that has no size of its own


class Prefill(NamedTuple):
    """The KV cache of one prompt, and the position of the token that follows."""

    layers: Layers
    position: int

    @property
    def length(self) -> int:
        """How many positions the cache holds."""
        keys, _ = self.layers[0]
        return keys.size(2)

    @property
    def nbytes(self) -> int:
        return sum(keys.nbytes + values.nbytes for keys, values in self.layers)


class Adapter(ABC):
    """How the speaker calls one kind of model."""

    decoder: Any  # the part whose layers run for each token
    start: int  # the first token that is fed; see `TokenVocabulary` for this, `stops` and `lead`
    stops: list[int]
    lead = ""
    feature_format = ""  # a new one keeps the cache from giving features of the old one
    forced_tokens = 0  # how many `generate` writes, up to `start`, before the model has a choice

    def __init__(self, model: Any, processor: Any, prompt: str | None) -> None:
        self.model = model
        self.language_model = model  # the part that has the output layer
        self.processor = processor
        self.prompt = prompt
        self.side = self._side()

    @staticmethod
    def load_processor(files: ModelFiles) -> Any:
        """What prepares the model's inputs. It has an `image_processor` and a `tokenizer`."""
        return files.load("AutoProcessor")

    def shrink(self, picture: Image.Image) -> Image.Image:
        """The picture as the model is shown it. Doing this again changes nothing."""
        return picture.resize((self.side, self.side), Image.Resampling.BICUBIC)

    def embed(self, features: Tensor) -> Tensor:
        """Embeddings [image, feature], from features [image, token, feature]."""
        return features.mean(dim=1, dtype=torch.float32)

    def speed_up(self, dtype: torch.dtype, int8: bool) -> None:  # noqa: B027, most need nothing
        """Put faster parts in the model, for `dtype`. It cannot be saved or moved afterwards."""

    @abstractmethod
    def inputs(self, picture: Image.Image) -> dict[str, Any]:
        """What `generate` takes for a picture that `shrink` gave."""

    @abstractmethod
    def encode(self, inputs: dict[str, Any]) -> Tensor:
        """Features [token, feature], of one shape for all pictures, from a picture's `inputs`."""

    @abstractmethod
    def prefill(self, images: Tensor) -> Prefill:
        """From the features [image, token, feature] of one prompt's images, the target last."""

    @abstractmethod
    def open(self, layers: Layers) -> Any:
        """A KV cache that goes on from prefilled rows."""

    @abstractmethod
    def feed(self, cache: Any, symbols: Tensor, mask: Tensor, position: Tensor) -> Tensor:
        """The last hidden states [row, feature]. `mask` hides padding in the prompts."""

    def _side(self) -> int:
        """Pictures are squeezed to this many pixels square."""
        config = self.model.config
        vision = getattr(config, "vision_config", None) or getattr(config, "encoder", None)
        size = getattr(vision, "image_size", None)
        return size if isinstance(size, int) else SIDE

    def _own_stops(self) -> list[int]:
        stops = self.model.generation_config.eos_token_id
        return [stops] if isinstance(stops, int) else list(stops or [])

    def _on_device(self, inputs: Any) -> dict[str, Any]:
        return dict(inputs.to(self.model.device, self.model.dtype))


def layers_of(cache: Any) -> Layers:
    return [(keys, values) for keys, values, *_ in cache]
