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
from torch import Tensor, nn
from torch.nn.functional import pad

from rsa_caption.digests import weights_digest
from rsa_caption.errors import InputError
from rsa_caption.features.precision import convolution_precision
from rsa_caption.speakers.pretrained.families import Chat, Family, Prefill
from rsa_caption.speakers.pretrained.tokens import TokenVocabulary
from rsa_caption.speakers.protocol import Batching
from rsa_caption.speakers.scores import DeferredScores

CPU_MEMORY = 1_200_000_000  # bytes for a batch's KV cache, and as many for stored prefills
GPU_SHARE = 0.25  # of its free memory, for each of the two
ANSWER_TOKENS = 32  # tokens allowed for in a row's size


class TransformerState(NamedTuple):
    """A batch of rows, part of the way through their captions."""

    cache: Any  # the KV cache
    mask: Tensor  # [row, position], false for padding
    position: Tensor  # [row]


class VisionEncoder:
    """The model's vision tower, as the `Encoder` whose features are cached."""

    read_size: int | None = None

    def __init__(self, family: Family, signature: str, exact: bool) -> None:
        self.device = family.model.device
        self.signature = signature
        self._family = family
        self._exact = exact

    def shrink(self, picture: Image.Image) -> Image.Image:
        side = self._family.side
        return picture.resize((side, side), Image.Resampling.BICUBIC)

    @torch.no_grad()
    def __call__(self, pictures: Sequence[Image.Image]) -> Tensor:
        """Features [image, token, feature]. One at a time, so that a batch cannot change them."""
        features = []
        with convolution_precision(self._exact):
            for picture in pictures:
                inputs = self._family.inputs(self.shrink(picture))
                features.append(self._family.encode(inputs))
        return torch.stack(features)


class PretrainedSpeaker:
    """A transformers model behind the `Speaker` protocol.

    It takes the output layer off the model, and keeps it as `head`, to run it in blocks of rows.
    """

    def __init__(self, family: Family, tokenizer: Any, preprocessing: str, exact: bool) -> None:
        model = family.model
        self.family: Family = family
        self.digest = weights_digest(model, torch.bfloat16)
        self.precision = str(model.dtype).removeprefix("torch.")
        self.settings = {"prompt": family.prompt} if isinstance(family, Chat) else {}
        decides_features = repr((self.digest, self.precision, preprocessing, family.side))
        signature = hashlib.sha256(decides_features.encode()).hexdigest()[:16]
        self.encoder = VisionEncoder(family, signature, exact)
        self.head = _take_output_layer(family)
        self.vocabulary = TokenVocabulary(
            tokenizer, self.head.out_features, family.start, family.stops, family.lead
        )
        self._max_positions = _max_positions(model.config)
        self._memory = _memory_budget(model.device)
        self.prefills = LRUCache[bytes, Prefill](self._memory, getsizeof=attrgetter("nbytes"))

    def batching(self, features: Tensor) -> Batching:
        """Each row holds a KV cache, so equal rows are worth sharing on any device."""
        return Batching(max_rows=self.max_rows(features), fixed_shapes=False)

    def max_rows(self, features: Tensor) -> int:
        """How many rows fit in memory, going by the first image's."""
        prefill = self._prefill(features[:1])
        row_bytes = prefill.nbytes * (prefill.length + ANSWER_TOKENS) // prefill.length
        return max(1, self._memory // row_bytes)

    def embed(self, features: Tensor) -> Tensor:
        return features.mean(dim=1, dtype=torch.float32)

    look = embed  # its earlier name, which programs may use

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
        if isinstance(self.family, Chat):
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
        return TransformerState(self.family.open(layers), mask.to(device), position)

    @torch.no_grad()
    def step(
        self, state: TransformerState, symbols: Tensor
    ) -> tuple[DeferredScores, TransformerState]:
        if int(state.position.max()) >= self._max_positions:
            raise InputError(f"this model reads at most {self._max_positions:,} tokens: use fewer")
        mask = pad(state.mask, (0, 1), value=True)
        hidden = self.family.feed(state.cache, symbols, mask, state.position)
        scores = DeferredScores(hidden, self._log_s0)
        return scores, TransformerState(state.cache, mask, state.position + 1)

    def reorder(self, state: TransformerState, rows: Tensor) -> TransformerState:
        state.cache.reorder_cache(rows)
        return TransformerState(state.cache, state.mask[rows], state.position[rows])

    @torch.no_grad()
    def _log_s0(self, hidden: Tensor) -> Tensor:
        logits: Tensor = self.head(hidden)
        return logits.log_softmax(dim=-1, dtype=torch.float32)

    @torch.no_grad()
    def _prefill(self, images: Tensor) -> Prefill:
        if images.ndim != 3:
            raise InputError("features must be [image, token, feature], from this model's encode")
        key = hashlib.sha256(images.float().numpy(force=True).data).digest()
        key += self.settings.get("prompt", "").encode(errors="replace")
        prefill = self.prefills.get(key)
        if prefill is None:
            prefill = self.family.prefill(images.to(self.family.model.dtype))
            if len(images) == 1 and prefill.nbytes <= self._memory:
                self.prefills[key] = prefill
        return prefill


class ChatSpeaker(PretrainedSpeaker):
    """A pretrained model whose prompt can hold several images."""

    family: Chat

    def asked(self, prompt: str) -> "ChatSpeaker":
        """It shares the weights and the cache of prefills."""
        speaker = copy.copy(self)
        speaker.family = self.family.asked(prompt)
        speaker.settings = {"prompt": prompt}
        speaker.vocabulary = self.vocabulary.after(speaker.family.start, speaker.family.lead)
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
        return self._speaker.start_prompts(prompts)


def _take_output_layer(family: Family) -> Any:
    """Put the identity in its place, so that the model's `logits` are its last hidden states."""
    head = family.language_model.get_output_embeddings()
    name = next(name for name, module in family.model.named_modules() if module is head)
    family.model.set_submodule(name, nn.Identity())
    return head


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
