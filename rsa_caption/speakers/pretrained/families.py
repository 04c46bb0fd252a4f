"""The two ways in which a transformers model takes an image: in its prompt, or by cross-attention.

The speaker takes the output layer off the model, so its `logits` here are the states that feed it.
"""

import inspect
from functools import cache
from typing import Any, NamedTuple, Protocol

import torch
from PIL import Image
from torch import Tensor
from transformers import DynamicCache, EncoderDecoderCache
from transformers.modeling_outputs import BaseModelOutputWithPooling

from rsa_caption.errors import InputError

Layers = list[tuple[Tensor, Tensor]]  # keys and values [row, head, position, feature]

PROMPT = "Write alt text for this image in one short sentence."
ONE_PROMPT = "Look only at the last image, and tell it apart from the others. "
SIDE = 448  # pixels, for a model that has no size of its own


class Prefill(NamedTuple):
    """What a model keeps of one prompt, and the position of the token that follows."""

    layers: Layers
    position: int


class Family(Protocol):
    model: Any
    side: int  # pictures are squeezed to this many pixels square
    start: int
    stops: list[int]
    lead: str

    def inputs(self, picture: Image.Image) -> dict[str, Any]:
        """What `generate` takes for this picture."""

    def see(self, inputs: dict[str, Any]) -> Tensor:
        """Features [token, feature], from a picture's `inputs`."""

    def prefill(self, images: Tensor) -> Prefill:
        """From the features [image, token, feature] of one prompt's images, the target last."""

    def open(self, layers: Layers) -> Any:
        """An attention cache that goes on from prefilled rows."""

    def feed(self, cache: Any, symbols: Tensor, mask: Tensor, position: Tensor) -> Tensor:
        """Last states [row, feature]. `mask` hides padding in the prompts."""


class Chat:
    """The image's tokens stand in the prompt, as in SmolVLM, LLaVA and Qwen2-VL."""

    def __init__(self, model: Any, processor: Any, prompt: str | None) -> None:
        self.model, self._processor, self.prompt = model, processor, prompt or PROMPT
        tokenizer, self.side = processor.tokenizer, _side(model)
        if held := [t for t in tokenizer.get_added_vocab() if t.strip() and t in self.prompt]:
            raise InputError(f"prompt holds {held[0]}, which is a control token of this model")
        if getattr(processor.image_processor, "do_image_splitting", False):
            processor.image_processor.do_image_splitting = False
            processor.image_processor.size = {"longest_edge": self.side}
        self._blank = cache(self._blank_inputs)
        self.start = int(self._blank(1)["input_ids"][0, -1])
        question = self._turns(1)
        answer = {"role": "assistant", "content": [{"type": "text", "text": "ANSWER"}]}
        before, _, after = processor.apply_chat_template([*question, answer]).rpartition("ANSWER")
        asked = processor.apply_chat_template(question, add_generation_prompt=True)
        self.lead = " " if before == f"{asked} " else ""
        closing = tokenizer.encode(after, add_special_tokens=False)
        stops = [n for n in closing if n in tokenizer.all_special_ids][:1] + _stops(model)
        self.stops = list(dict.fromkeys(stops))

    def inputs(self, picture: Image.Image, count: int = 1) -> dict[str, Any]:
        turns = self._turns(count, picture)
        inputs = self._processor.apply_chat_template(
            turns, add_generation_prompt=True, tokenize=True, return_dict=True, return_tensors="pt"
        )
        return dict(inputs.to(self.model.device, self.model.dtype))

    def see(self, inputs: dict[str, Any]) -> Tensor:
        wanted = inspect.signature(self.model.base_model.get_image_features).parameters
        inputs = {name: value for name, value in inputs.items() if name in wanted}
        features: Tensor = self.model.base_model.get_image_features(**inputs).pooler_output[0]
        return features.flatten(0, -2)

    def prefill(self, images: Tensor) -> Prefill:
        inputs = self._blank(len(images))
        shape = inputs["input_ids"].shape
        inputs = {k: v[:, :-1] if v.shape == shape else v for k, v in inputs.items()}
        seen: Any = list(images)
        self.model(
            **inputs,
            mm_encoder_outputs={"image": BaseModelOutputWithPooling(pooler_output=seen)},
            cache=(cache := DynamicCache()),
            use_cache=True,
        )
        # Qwen's image tokens take fewer positions than their number.
        shift = getattr(self.model.base_model, "rope_deltas", None)
        return Prefill(_layers(cache), shape[1] - 1 + (0 if shift is None else int(shift)))

    def open(self, layers: Layers) -> Any:
        return DynamicCache(layers)

    def feed(self, cache: Any, symbols: Tensor, mask: Tensor, position: Tensor) -> Tensor:
        states: Tensor = self.model(
            input_ids=symbols.unsqueeze(1),
            attention_mask=mask,
            position_ids=position.unsqueeze(1),
            cache=cache,
            use_cache=True,
        ).logits
        return states[:, -1]

    def _turns(self, count: int, picture: Image.Image | None = None) -> list[dict[str, Any]]:
        text = {"type": "text", "text": ONE_PROMPT * (count > 1) + self.prompt}
        return [{"role": "user", "content": [*[{"type": "image", "image": picture}] * count, text]}]

    def _blank_inputs(self, count: int) -> dict[str, Any]:
        """The prompt for so many images, without their pixels."""
        inputs = self.inputs(Image.new("RGB", (self.side, self.side)), count)
        return {name: value for name, value in inputs.items() if not name.startswith("pixel_")}


class EncoderDecoder:
    """The decoder attends to the image in every layer, as in BLIP and ViT-GPT2."""

    lead = ""

    def __init__(self, model: Any, image_processor: Any) -> None:
        self.model, self._processor, self.side = model, image_processor, _side(model)
        if model.config.model_type == "blip":
            text = model.config.text_config
            self._encoder, self._decoder = model.vision_model, model.text_decoder
            self.start, self.stops = text.bos_token_id, [text.sep_token_id]
        else:
            self._encoder, self._decoder = model.encoder, model.decoder
            settings, self.stops = model.generation_config, _stops(model)
            first = settings.decoder_start_token_id
            self.start = settings.bos_token_id if first is None else first
        self._seen = torch.empty(0)

    def inputs(self, picture: Image.Image) -> dict[str, Any]:
        inputs = self._processor(images=[picture], return_tensors="pt")
        return dict(inputs.to(self.model.device, self.model.dtype))

    def see(self, inputs: dict[str, Any]) -> Tensor:
        states = self._encoder(**inputs).last_hidden_state[0]
        features: Tensor = getattr(self.model, "enc_to_dec_proj", torch.nn.Identity())(states)
        return features

    def prefill(self, images: Tensor) -> Prefill:
        self._seen, cache = images, self.open([])
        start = torch.tensor([self.start], device=images.device)
        self.feed(cache, start, torch.empty(0), start)
        return Prefill(_layers(cache.cross_attention_cache), 0)

    def open(self, layers: Layers) -> Any:
        return EncoderDecoderCache(DynamicCache(), DynamicCache(layers))

    def feed(self, cache: Any, symbols: Tensor, mask: Tensor, position: Tensor) -> Tensor:
        # Once the cache holds an image, the decoder asks for its features and reads only the shape.
        states: Tensor = self._decoder(
            input_ids=symbols.unsqueeze(1),
            encoder_hidden_states=self._seen.expand(len(symbols), -1, -1),
            cache=cache,
            use_cache=True,
        ).logits
        return states[:, -1]


def _layers(cache: Any) -> Layers:
    return [(keys, values) for keys, values, *_ in cache]


def _stops(model: Any) -> list[int]:
    stops = model.generation_config.eos_token_id
    return [stops] if isinstance(stops, int) else list(stops or [])


def _side(model: Any) -> int:
    vision = getattr(model.config, "vision_config", None) or getattr(model.config, "encoder", None)
    size = getattr(vision, "image_size", None)
    return size if isinstance(size, int) else SIDE
