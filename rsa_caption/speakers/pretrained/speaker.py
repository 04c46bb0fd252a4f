"""A pretrained model as S0. Each image is encoded and prefilled once, and rows copy its cache."""

import hashlib
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from cachetools import LRUCache
from PIL import Image
from torch import Tensor, nn
from torch.nn.functional import pad

from rsa_caption.digests import weights_digest
from rsa_caption.errors import InputError
from rsa_caption.speakers.pretrained.families import Chat, Family, Prefill
from rsa_caption.speakers.pretrained.tokens import TokenVocabulary
from rsa_caption.speakers.protocol import Batching
from rsa_caption.speakers.scores import DeferredScores

CPU_MEMORY = 1_200_000_000  # bytes for a batch's attention cache, and as many for kept prompts
GPU_SHARE = 0.25  # of its free memory, for each of the two
ANSWER = 32  # tokens allowed for in a row's size


class Rows(NamedTuple):
    cache: Any
    mask: Tensor  # [row, position], false for padding
    position: Tensor  # [row]


class VisionEncoder:
    """The model's own eye, as the `Encoder` whose features are cached."""

    read_size: int | None = None

    def __init__(self, family: Family, signature: str) -> None:
        self._family, self.device, self.signature = family, family.model.device, signature

    def shrink(self, picture: Image.Image) -> Image.Image:
        return picture.resize((self._family.side,) * 2, Image.Resampling.BICUBIC)

    @torch.no_grad()
    def __call__(self, pictures: Sequence[Image.Image]) -> Tensor:
        """Features [image, token, feature]. One at a time, so that a batch cannot change them."""
        family = self._family
        return torch.stack([family.see(family.inputs(self.shrink(p))) for p in pictures])


class PretrainedSpeaker:
    """It takes the model over, and splits off its output layer to run that in blocks."""

    def __init__(self, family: Family, tokenizer: Any, preparation: str) -> None:
        self.family, model = family, family.model
        self.digest = weights_digest(model, torch.bfloat16)
        self.precision = str(model.dtype).removeprefix("torch.")
        self.settings = {"prompt": family.prompt} if isinstance(family, Chat) else {}
        parts = self.digest, self.precision, preparation, family.side
        self.encoder = VisionEncoder(family, hashlib.sha256(repr(parts).encode()).hexdigest()[:16])
        self.head = getattr(model, "text_decoder", model).get_output_embeddings()
        name = next(name for name, module in model.named_modules() if module is self.head)
        model.set_submodule(name, nn.Identity())
        self.vocabulary = TokenVocabulary(
            tokenizer, self.head.out_features, family.start, family.stops, family.lead
        )
        text = getattr(model.config, "decoder", None) or model.config.get_text_config()
        self._positions = getattr(text, "max_position_embeddings", sys.maxsize)
        self._memory = CPU_MEMORY
        if model.device.type == "cuda":
            self._memory = int(GPU_SHARE * torch.cuda.mem_get_info(model.device)[0])
        self.prefills = LRUCache[bytes, Prefill](self._memory, getsizeof=_bytes)

    def batching(self, features: Tensor) -> Batching:
        """Each row holds a KV cache, so equal rows are worth sharing on any device."""
        return Batching(max_rows=self.max_rows(features), fixed_shapes=False)

    def max_rows(self, features: Tensor) -> int:
        """How many rows fit in memory, going by the first image's."""
        prefill = self._prefill(features[:1])
        length = prefill.layers[0][0].size(2)
        return max(1, self._memory // (_bytes(prefill) * (length + ANSWER) // length))

    def embed(self, features: Tensor) -> Tensor:
        return features.mean(dim=1, dtype=torch.float32)

    look = embed  # its earlier name, which programs may use

    def encode(self, pictures: Sequence[Image.Image]) -> Tensor:
        return self.encoder(pictures)

    def start(self, features: Tensor) -> Rows:
        return self.start_prompts(features.split(1))

    def start_prompts(self, prompts: Sequence[Tensor]) -> Rows:
        """A row for each prompt's images [image, token, feature]. Short prompts are padded."""
        prefills, device = [self._prefill(images) for images in prompts], self.encoder.device
        lengths = [prefill.layers[0][0].size(2) for prefill in prefills]
        # Given padding to hide, transformers packs grouped queries, four times as fast on a CPU.
        longest = max(lengths) + isinstance(self.family, Chat)

        def join(parts: Sequence[Tensor]) -> Tensor:
            return torch.cat([pad(part, (0, 0, longest - part.size(2), 0)) for part in parts])

        layers = [
            (join([keys for keys, _ in layer]), join([values for _, values in layer]))
            for layer in zip(*(prefill.layers for prefill in prefills), strict=True)
        ]
        mask = torch.arange(longest, 0, -1) <= torch.tensor(lengths).unsqueeze(1)
        position = torch.tensor([prefill.position for prefill in prefills], device=device)
        return Rows(self.family.open(layers), mask.to(device), position)

    @torch.no_grad()
    def step(self, state: Rows, symbols: Tensor) -> tuple[DeferredScores, Rows]:
        if int(state.position.max()) >= self._positions:
            raise InputError(f"this model reads at most {self._positions:,} tokens: use fewer")
        mask = pad(state.mask, (0, 1), value=True)
        hidden = self.family.feed(state.cache, symbols, mask, state.position)
        return DeferredScores(hidden, self._log_s0), Rows(state.cache, mask, state.position + 1)

    def reorder(self, state: Rows, rows: Tensor) -> Rows:
        state.cache.reorder_cache(rows)
        return Rows(state.cache, state.mask[rows], state.position[rows])

    @torch.no_grad()
    def _log_s0(self, hidden: Tensor) -> Tensor:
        logits: Tensor = self.head(hidden)
        return logits.log_softmax(dim=-1, dtype=torch.float32)

    @torch.no_grad()
    def _prefill(self, images: Tensor) -> Prefill:
        if images.ndim != 3:
            raise InputError("features must be [image, token, feature], from this model's encode")
        key = hashlib.sha256(images.float().numpy(force=True).data).digest()
        if (prefill := self.prefills.get(key)) is None:
            prefill = self.family.prefill(images.to(self.family.model.dtype))
            if len(images) == 1 and _bytes(prefill) <= self._memory:
                self.prefills[key] = prefill
        return prefill


class ChatSpeaker(PretrainedSpeaker):
    """A pretrained model whose prompt can hold several images."""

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

    def start(self, features: Tensor) -> Rows:
        prompts = [self._features[list(self._prompts[n])] for n in features.tolist()]
        return self._speaker.start_prompts(prompts)


def _bytes(prefill: Prefill) -> int:
    return sum(part.nbytes for layer in prefill.layers for part in layer)
