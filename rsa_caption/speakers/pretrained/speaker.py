"""A pretrained model as S0. Each image is encoded and prefilled once, and rows copy its cache."""

import copy
import hashlib
import sys
from collections.abc import Sequence
from operator import attrgetter
from typing import Any, NamedTuple

import torch
from cachetools import LRUCache
from PIL import Image
from torch import Tensor
from torch.nn.functional import pad

from rsa_caption.digests import weights_digest
from rsa_caption.errors import InputError
from rsa_caption.features.packing import precision_of
from rsa_caption.features.precision import convolution_precision
from rsa_caption.speakers.downloads import first_line
from rsa_caption.speakers.pretrained.adapter import Adapter, Prefill
from rsa_caption.speakers.pretrained.chat import Chat
from rsa_caption.speakers.pretrained.decoder_only import DecoderOnly
from rsa_caption.speakers.pretrained.lexicon import PRETRAINED
from rsa_caption.speakers.pretrained.output_layer import OutputLayer
from rsa_caption.speakers.pretrained.parts import Parts
from rsa_caption.speakers.pretrained.tokens import TokenVocabulary
from rsa_caption.speakers.protocol import Batching
from rsa_caption.speakers.scores import DeferredScores

CPU_MEMORY = 1_200_000_000  # bytes for a batch's KV cache, and as many for stored prefills
GPU_SHARE = 0.25  # of its free memory, for each of the two
ANSWER_TOKENS = 32  # tokens allowed for in a row's size
RECENT_STEPS = 10_000  # rows whose last hidden states are kept, for `recall`

Said = tuple[bytes | int, ...]  # a prompt's key, and then the tokens that were fed


class TransformerState(NamedTuple):
    """A batch of rows, part of the way through their captions."""

    cache: Any  # the KV cache
    mask: Tensor  # [row, position], false for padding
    position: Tensor  # [row]
    said: list[Said]


class VisionEncoder:
    """The model's vision tower, as the `Encoder` whose features are cached."""

    read_size: int | None = None

    def __init__(self, adapter: Adapter, signature: str, exact: bool) -> None:
        self.device = adapter.model.device
        self.signature = signature
        self._adapter = adapter
        self._exact = exact

    def shrink(self, picture: Image.Image) -> Image.Image:
        return self._adapter.shrink(picture)

    @torch.no_grad()
    def __call__(self, pictures: Sequence[Image.Image]) -> Tensor:
        """Features [image, token, feature]. One at a time, so that a batch cannot change them."""
        features = []
        with convolution_precision(self._exact):
            for picture in pictures:
                inputs = self._adapter.inputs(self.shrink(picture))
                features.append(self._adapter.encode(inputs))
        return torch.stack(features)


class PretrainedSpeaker:
    """A transformers model behind the `Speaker` protocol.

    The output layer is taken off the model, and runs in blocks of rows.
    """

    def __init__(self, adapter: Adapter, parts: Parts, exact: bool) -> None:
        model = adapter.model
        self.adapter: Adapter = adapter
        self.english_only = parts.family.english_only
        self.lexicon = PRETRAINED
        self.digest = weights_digest(model, torch.bfloat16)
        self.precision = precision_of(parts.dtype, parts.int8)
        self.settings = {} if adapter.prompt is None else {"prompt": adapter.prompt}
        preprocessing = adapter.processor.image_processor.to_json_string()
        decides_features = repr((self.digest, self.precision, preprocessing, adapter.side))
        decides_features += adapter.feature_format
        signature = hashlib.sha256(decides_features.encode()).hexdigest()[:16]
        self.encoder = VisionEncoder(adapter, signature, exact)
        size = adapter.language_model.get_output_embeddings().out_features
        tokenizer = adapter.processor.tokenizer
        self.vocabulary = TokenVocabulary(
            tokenizer, size, adapter.start, adapter.stops, adapter.lead
        )
        self._max_positions = _max_positions(model.config)
        self._memory = _memory_budget(model.device)
        self.prefills = LRUCache[bytes, Prefill](self._memory, getsizeof=attrgetter("nbytes"))
        self._hidden = LRUCache[Said, Tensor](RECENT_STEPS)
        self.output_layer = OutputLayer(adapter)  # last, so that a failure leaves the model whole

    def speed_up(self, parts: Parts) -> None:
        """To be called once the model is known to run by tokens, since it cannot be undone."""
        self.adapter.speed_up(parts.dtype, parts.int8)
        self.output_layer.speed_up(parts.dtype, parts.int8)
        parts.widen()

    def batching(self, features: Tensor) -> Batching:
        """Each row holds a KV cache, so equal rows are worth sharing on any device."""
        return Batching(max_rows=self.max_rows(features), fixed_shapes=False)

    def max_rows(self, features: Tensor) -> int:
        """How many rows fit in memory, going by the first image's."""
        prefill = self._prefill(features[:1])
        row_bytes = prefill.nbytes * (prefill.length + ANSWER_TOKENS) // prefill.length
        return max(1, self._memory // row_bytes)

    def embed(self, features: Tensor) -> Tensor:
        return self.adapter.embed(features)

    def encode(self, pictures: Sequence[Image.Image]) -> Tensor:
        return self.encoder(pictures)

    def start(self, features: Tensor) -> TransformerState:
        return self.start_prompts(features.split(1))

    def start_prompts(self, prompts: Sequence[Tensor]) -> TransformerState:
        """A row for each prompt's images [image, token, feature]. Short prompts are padded."""
        device = self.encoder.device
        prefills = [self._prefill(images) for images in prompts]
        lengths = torch.tensor([prefill.length for prefill in prefills])
        padded_length = int(lengths.max())
        if isinstance(self.adapter, DecoderOnly):
            # Always pad, because transformers drops a mask that hides nothing. With a mask, its
            # grouped-query attention runs the query heads that share a KV head as one sequence,
            # which is four times as fast on a CPU.
            padded_length += 1

        layers = []
        for layer in zip(*(prefill.layers for prefill in prefills), strict=True):
            keys, values = zip(*layer, strict=True)
            layers.append((_left_padded(keys, padded_length), _left_padded(values, padded_length)))
        padding = padded_length - lengths
        mask = torch.arange(padded_length) >= padding.unsqueeze(1)
        position = torch.tensor([prefill.position for prefill in prefills], device=device)
        said: list[Said] = [(self._key(images),) for images in prompts]
        return TransformerState(self.adapter.open(layers), mask.to(device), position, said)

    @torch.no_grad()
    def step(
        self, state: TransformerState, symbols: Tensor
    ) -> tuple[DeferredScores, TransformerState]:
        if int(state.position.max()) >= self._max_positions:
            raise InputError(f"this model reads at most {self._max_positions:,} tokens: use fewer")
        mask = pad(state.mask, (0, 1), value=True)
        hidden = self.adapter.feed(state.cache, symbols, mask, state.position)
        said = [(*each, symbol) for each, symbol in zip(state.said, symbols.tolist(), strict=True)]
        self._hidden.update(zip(said, hidden, strict=True))
        scores = DeferredScores(hidden, self.output_layer.log_s0)
        return scores, TransformerState(state.cache, mask, state.position + 1, said)

    def recall(self, features: Tensor, symbols: Sequence[int]) -> Tensor | None:
        """The log S0 of each symbol, if a recent search said these of the image."""
        start: Said = (self._key(features.unsqueeze(0)), self.vocabulary.start)
        steps = [start + tuple(symbols[:length]) for length in range(len(symbols))]
        if not steps or not all(step in self._hidden for step in steps):
            return None
        log_s0 = self.output_layer.log_s0(torch.stack([self._hidden[step] for step in steps]))
        return log_s0[range(len(symbols)), symbols].cpu()

    def forget(self) -> None:
        """Drop what is kept of earlier searches, so that a benchmark's next turn starts cold."""
        self.prefills.clear()
        self._hidden.clear()

    def reorder(self, state: TransformerState, rows: Tensor) -> TransformerState:
        state.cache.reorder_cache(rows)
        said = [state.said[row] for row in rows.tolist()]
        return TransformerState(state.cache, state.mask[rows], state.position[rows], said)

    def _key(self, images: Tensor) -> bytes:
        """Names the prompt that shows these images."""
        key = hashlib.sha256(images.float().numpy(force=True).data).digest()
        return key + self.settings.get("prompt", "").encode(errors="replace")

    @torch.no_grad()
    def _prefill(self, images: Tensor) -> Prefill:
        if images.ndim != 3:
            raise InputError("features must be [image, token, feature], from this model's encode")
        key = self._key(images)
        prefill = self.prefills.get(key)
        if prefill is None:
            prefill = self.adapter.prefill(images.to(self.adapter.model.dtype))
            if len(images) == 1 and prefill.nbytes <= self._memory:
                self.prefills[key] = prefill
        return prefill


class ChatSpeaker(PretrainedSpeaker):
    """A pretrained model whose prompt can hold several images."""

    adapter: Chat

    def asked(self, prompt: str) -> "ChatSpeaker":
        """It shares the weights and the cache of prefills."""
        speaker = copy.copy(self)
        speaker.adapter = self.adapter.asked(prompt)
        speaker.settings = {"prompt": prompt}
        speaker.vocabulary = self.vocabulary.after(speaker.adapter.start, speaker.adapter.lead)
        return speaker

    def with_prompts(self, features: Tensor, prompts: Sequence[Sequence[int]]) -> "OnePrompt":
        return OnePrompt(self, features, prompts)


class OnePrompt:
    """A speaker whose "image" `n` is a prompt that shows all of the images `prompts[n]`."""

    def __init__(
        self, speaker: PretrainedSpeaker, features: Tensor, prompts: Sequence[Sequence[int]]
    ) -> None:
        self._speaker = speaker
        self._features = features
        self._prompts = prompts
        self.vocabulary = speaker.vocabulary
        self.encode = speaker.encode
        self.step = speaker.step
        self.reorder = speaker.reorder

    def batching(self, features: Tensor) -> Batching:
        most_images = max(len(prompt) for prompt in self._prompts)
        max_rows = max(1, self._speaker.max_rows(self._features) // most_images)
        return Batching(max_rows=max_rows, fixed_shapes=False)

    def start(self, features: Tensor) -> TransformerState:
        prompts = [self._features[list(self._prompts[n])] for n in features.tolist()]
        try:
            return self._speaker.start_prompts(prompts)
        except ValueError as error:  # as when a model gives fewer tokens to each of several images
            raise InputError(
                f"one-prompt cannot show this model several images ({first_line(error)})"
            ) from error


def _max_positions(config: Any) -> int:
    text_config = getattr(config, "decoder", None) or config.get_text_config()
    return getattr(text_config, "max_position_embeddings", sys.maxsize)


def _memory_budget(device: torch.device) -> int:
    if device.type != "cuda":
        return CPU_MEMORY
    free, _ = torch.cuda.mem_get_info(device)
    return int(GPU_SHARE * free)


def _left_padded(parts: Sequence[Tensor], length: int) -> Tensor:
    """Keys or values [1, head, position, feature] as one batch of `length` positions."""
    return torch.cat([pad(part, (0, 0, length - part.size(2), 0)) for part in parts])
