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
from rsa_caption.prompts import ONE_SENTENCE, OPENING, OUR_PROMPTS

Layers = list[tuple[Tensor, Tensor]]  # keys and values [row, head, position, feature]

SEVERAL_IMAGES_PREAMBLE = "Look only at the last image, and tell it apart from the others. "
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


class Family(Protocol):
    """How the speaker calls one kind of model."""

    model: Any
    language_model: Any  # the part of `model` that has the output layer
    decoder: Any  # the part whose layers run for each token
    side: int  # pictures are squeezed to this many pixels square
    start: int  # the first token that is fed; see `TokenVocabulary` for this, `stops` and `lead`
    stops: list[int]
    lead: str

    def inputs(self, picture: Image.Image) -> dict[str, Any]:
        """What `generate` takes for this picture."""

    def encode(self, inputs: dict[str, Any]) -> Tensor:
        """Features [token, feature], from a picture's `inputs`."""

    def prefill(self, images: Tensor) -> Prefill:
        """From the features [image, token, feature] of one prompt's images, the target last."""

    def open(self, layers: Layers) -> Any:
        """A KV cache that goes on from prefilled rows."""

    def feed(self, cache: Any, symbols: Tensor, mask: Tensor, position: Tensor) -> Tensor:
        """The last hidden states [row, feature]. `mask` hides padding in the prompts."""


class Chat:
    """The image's tokens stand in the prompt, as in SmolVLM, LLaVA and Qwen2-VL."""

    def __init__(self, model: Any, processor: Any, prompt: str | None) -> None:
        self.model = model
        self.language_model = model
        self.decoder = model.get_decoder()
        self.prompt = prompt or ONE_SENTENCE
        self.side = _side(model)
        self._processor = processor
        for token in processor.tokenizer.get_added_vocab():
            if token.strip() and token in self.prompt:
                raise InputError(f"prompt holds {token}, which is a control token of this model")
        if getattr(processor.image_processor, "do_image_splitting", False):
            processor.image_processor.do_image_splitting = False
            processor.image_processor.size = {"longest_edge": self.side}
        self.lead, closing = self._around_an_answer()
        self.stops = self._stop_tokens(closing)
        self._opening: list[int] = []
        if self.prompt in OUR_PROMPTS:
            opening = self.lead + OPENING
            self._opening = processor.tokenizer.encode(opening, add_special_tokens=False)
            self.lead = " "
        self._text_inputs = cache(self._inputs_without_pixels)
        self.start = int(self._text_inputs(1)["input_ids"][0, -1])

    def asked(self, prompt: str) -> "Chat":
        """The same model, under another prompt."""
        return Chat(self.model, self._processor, prompt)

    def _around_an_answer(self) -> tuple[str, str]:
        """What the chat template puts between the prompt and an answer, and after the answer."""
        question = self._turns(1)
        answer = {"role": "assistant", "content": [{"type": "text", "text": "ANSWER"}]}
        answered = self._processor.apply_chat_template([*question, answer])
        asked = self._processor.apply_chat_template(question, add_generation_prompt=True)
        before, _, after = answered.rpartition("ANSWER")
        lead = " " if before == f"{asked} " else ""
        return lead, after

    def _stop_tokens(self, closing: str) -> list[int]:
        """The first special token of the text that closes an answer, then the model's own stops."""
        tokenizer = self._processor.tokenizer
        tokens = tokenizer.encode(closing, add_special_tokens=False)
        special = [token for token in tokens if token in tokenizer.all_special_ids]
        return list(dict.fromkeys(special[:1] + _stops(self.model)))

    def inputs(self, picture: Image.Image, count: int = 1) -> dict[str, Any]:
        turns = self._turns(count, picture)
        inputs = self._processor.apply_chat_template(
            turns, add_generation_prompt=True, tokenize=True, return_dict=True, return_tensors="pt"
        )
        token_shape = inputs["input_ids"].shape
        for name, value in inputs.items():
            if value.shape == token_shape:  # masks and types go on as for the last token, of text
                inputs[name] = torch.cat([value, value[:, -1:].repeat(1, len(self._opening))], 1)
        inputs["input_ids"][0, token_shape[1] :] = torch.tensor(self._opening, dtype=torch.long)
        return dict(inputs.to(self.model.device, self.model.dtype))

    def encode(self, inputs: dict[str, Any]) -> Tensor:
        wanted = inspect.signature(self.model.base_model.get_image_features).parameters
        inputs = {name: value for name, value in inputs.items() if name in wanted}
        features: Tensor = self.model.base_model.get_image_features(**inputs).pooler_output[0]
        return features.flatten(0, -2)

    def prefill(self, images: Tensor) -> Prefill:
        # The prompt's last token is left out, since the search feeds it as `start`.
        inputs = dict(self._text_inputs(len(images)))
        token_shape = inputs["input_ids"].shape
        for name, value in inputs.items():
            if value.shape == token_shape:
                inputs[name] = value[:, :-1]
        features: Any = list(images)
        kv_cache = DynamicCache()
        self.model(
            **inputs,
            mm_encoder_outputs={"image": BaseModelOutputWithPooling(pooler_output=features)},
            cache=kv_cache,
            use_cache=True,
        )
        position = inputs["input_ids"].size(1)
        # Qwen's image tokens take fewer positions than their number.
        rope_shift = getattr(self.model.base_model, "rope_deltas", None)
        if rope_shift is not None:
            position += int(rope_shift)
        return Prefill(_layers(kv_cache), position)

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
        """A user's turn with `count` images, and then the prompt."""
        text = SEVERAL_IMAGES_PREAMBLE + self.prompt if count > 1 else self.prompt
        images = [{"type": "image", "image": picture}] * count
        return [{"role": "user", "content": [*images, {"type": "text", "text": text}]}]

    def _inputs_without_pixels(self, count: int) -> dict[str, Any]:
        """The prompt for so many images, without their pixels."""
        inputs = self.inputs(Image.new("RGB", (self.side, self.side)), count)
        return {name: value for name, value in inputs.items() if not name.startswith("pixel_")}


class EncoderDecoder:
    """The decoder attends to the image in every layer, as in BLIP and ViT-GPT2."""

    lead = ""

    def __init__(self, model: Any, image_processor: Any) -> None:
        self.model = model
        self.side = _side(model)
        self._processor = image_processor
        if model.config.model_type == "blip":
            self.language_model = model.text_decoder
            self._encoder = model.vision_model
            self.decoder = model.text_decoder
            self.start = model.config.text_config.bos_token_id
            self.stops = [model.config.text_config.sep_token_id]
        else:
            self.language_model = model
            self._encoder = model.encoder
            self.decoder = model.decoder
            self.start = model.generation_config.decoder_start_token_id
            if self.start is None:
                self.start = model.generation_config.bos_token_id
            self.stops = _stops(model)
        self._features = torch.empty(0)  # of the image that was prefilled last

    def inputs(self, picture: Image.Image) -> dict[str, Any]:
        inputs = self._processor(images=[picture], return_tensors="pt")
        return dict(inputs.to(self.model.device, self.model.dtype))

    def encode(self, inputs: dict[str, Any]) -> Tensor:
        states = self._encoder(**inputs).last_hidden_state[0]
        # A VisionEncoderDecoder has this layer only if its two parts differ in width.
        project = getattr(self.model, "enc_to_dec_proj", torch.nn.Identity())
        features: Tensor = project(states)
        return features

    def prefill(self, images: Tensor) -> Prefill:
        """Feed one token, for the cross-attention keys and values that the decoder then caches."""
        self._features = images
        kv_cache = self.open([])
        start = torch.tensor([self.start], device=images.device)
        unused = torch.empty(0)
        self.feed(kv_cache, start, mask=unused, position=unused)
        return Prefill(_layers(kv_cache.cross_attention_cache), position=0)

    def open(self, layers: Layers) -> Any:
        return EncoderDecoderCache(DynamicCache(), DynamicCache(layers))

    def feed(self, cache: Any, symbols: Tensor, mask: Tensor, position: Tensor) -> Tensor:
        # Once the cache holds an image, the decoder asks for its features and reads only the shape.
        states: Tensor = self.decoder(
            input_ids=symbols.unsqueeze(1),
            encoder_hidden_states=self._features.expand(len(symbols), -1, -1),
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
