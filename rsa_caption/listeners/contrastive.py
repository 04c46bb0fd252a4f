"""A CLIP-like model from the Hugging Face hub as a listener. It needs the extra `vlm`."""

import hashlib
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from cachetools import LRUCache
from PIL import Image, ImageOps
from torch import Tensor, nn
from torch.nn.functional import normalize
from tqdm import tqdm

from rsa_caption.devices import has_onednn, needing_memory, working_dtype
from rsa_caption.digests import weights_digest
from rsa_caption.errors import InputError
from rsa_caption.features.cache import FeatureCache
from rsa_caption.features.encode import encode_all
from rsa_caption.features.packing import pack_linear_layers, precision_of
from rsa_caption.features.precision import convolution_precision
from rsa_caption.images.pictures import ImageLike
from rsa_caption.speakers.hub import ModelFiles

LARGEST = 1_024  # pixels a side that wait in a batch; the model's processor takes it from there
TEXT_BATCH = 16
RECENT_TEXTS = 10_000  # whose embeddings stay in memory


class TableOnDisk(nn.Module):
    """An `nn.Embedding` that converts only the rows that are looked up, so no others are read."""

    def __init__(self, table: nn.Embedding, dtype: torch.dtype) -> None:
        super().__init__()
        self._rows, self._dtype = table.weight.detach(), dtype

    def forward(self, tokens: Tensor) -> Tensor:
        return self._rows[tokens].to(self._dtype)


class ContrastiveListener:
    """Scores a caption by the scaled cosine of its embedding and the image's. Both are cached."""

    def __init__(
        self, name: str, device: torch.device, cache_dir: Path | None, exact: bool, allow_int8: bool
    ) -> None:
        self.device = device
        self._cache_dir = cache_dir
        self._exact = exact
        files = ModelFiles(name)
        self._processor = _processor_of(files)
        # A weight takes memory only once it is read, and few rows of the large table of tokens
        # ever are. The digest reads them all, so it gets a copy that is then dropped.
        self.digest = weights_digest(files.network("AutoModel", torch.float32))
        self._model = files.network("AutoModel", torch.float32)
        self._is_siglip = files.config.model_type.startswith("siglip")
        self._scale = self._model.logit_scale.exp().item()
        bias = getattr(self._model, "logit_bias", None)
        self.bias: float | None = None if bias is None else bias.item()
        self._dtype = working_dtype(device, exact)
        int8 = allow_int8 and has_onednn(device, self._dtype) and self._is_siglip
        self.precision = precision_of(self._dtype, int8)
        if int8:  # the image encoder would lose three times as much, and runs once for a photo
            pack_linear_layers(self._model.text_model, self._dtype, int8)
        if self._is_siglip and device.type == "cpu":
            embeddings = self._model.text_model.embeddings
            embeddings.token_embedding = TableOnDisk(embeddings.token_embedding, self._dtype)
        with needing_memory(f"the listener {name}", advice="use a smaller one, or --device cpu"):
            self._model.to(device, self._dtype)
        preparation = self._processor.image_processor.to_json_string() + self.precision
        self.signature = hashlib.sha256((self.digest + preparation).encode()).hexdigest()[:16]
        self._texts = FeatureCache(cache_dir, f"{self.signature}-text")
        self._recent = LRUCache[str, Tensor](RECENT_TEXTS)
        self.read_size: int | None = None

    def encode(self, images: Sequence[ImageLike]) -> Tensor:
        return encode_all(self, images, self._cache_dir, progress=True)

    @cached_property
    def blanks(self) -> Tensor:
        return self([Image.new("RGB", (224, 224), shade) for shade in ("white", "grey", "black")])

    def shrink(self, picture: Image.Image) -> Image.Image:
        """The picture at a size that is cheap to hold."""
        too_large = min(picture.size) > LARGEST
        return ImageOps.cover(picture, (LARGEST, LARGEST)) if too_large else picture

    @torch.no_grad()
    def __call__(self, pictures: Sequence[Image.Image]) -> Tensor:
        """Unit embeddings [image, feature]."""
        inputs = self._processor(images=list(pictures), return_tensors="pt")
        with convolution_precision(self._exact):
            found = self._model.get_image_features(**inputs.to(self.device, self._dtype))
        return normalize(found.pooler_output.float(), dim=-1)

    @torch.no_grad()
    def score(
        self, features: Tensor, images: Sequence[Sequence[int]], captions: Sequence[str]
    ) -> list[Tensor]:
        # SigLIP learnt from lower-case text, and the tokenizer of SigLIP 2 does not see to that.
        if self._is_siglip:
            captions = [caption.lower() for caption in captions]
        embedding = self._embed(captions)
        features = features.cpu()
        return [
            self._scale * (features[list(its_images)] * embedding[caption]).sum(dim=-1)
            for its_images, caption in zip(images, captions, strict=True)
        ]

    def forget(self) -> None:
        """Drop the texts that are in memory, so that a benchmark's next turn starts cold."""
        self._recent.clear()

    def _embed(self, captions: Sequence[str]) -> dict[str, Tensor]:
        keys = {c: hashlib.sha256(c.encode(errors="replace")).hexdigest() for c in captions}
        stored = {
            c: self._recent[c] if c in self._recent else self._texts.get(keys[c]) for c in keys
        }
        found = {caption: vector for caption, vector in stored.items() if vector is not None}
        missing = [caption for caption in keys if caption not in found]
        # SigLIP was trained on padded text and reads its last position, so padding is not optional.
        length = self._model.config.text_config.max_position_embeddings
        length = min(length, self._processor.tokenizer.model_max_length)
        padding = {"padding": "max_length", "max_length": length, "truncation": True}
        for first in tqdm(
            range(0, len(missing), TEXT_BATCH), "listening", leave=False, disable=None
        ):
            batch = missing[first : first + TEXT_BATCH]
            inputs = self._processor(text=batch, return_tensors="pt", **padding).to(self.device)
            vectors = self._model.get_text_features(**inputs).pooler_output
            vectors = normalize(vectors.float(), dim=-1).cpu()
            for caption, vector in zip(batch, vectors, strict=True):
                found[caption] = vector
                self._texts.put(keys[caption], vector)
        self._recent.update(found)
        return found


def _processor_of(files: ModelFiles) -> Any:
    """A CLIP-like model's processor. Any other kind is refused before its weights are fetched."""
    skeleton = files.skeleton("AutoModel")
    if not all(hasattr(skeleton, part) for part in ("get_text_features", "logit_scale")):
        raise InputError(f"the listener {files.name!r} is not a CLIP-like model of text and images")
    processor = files.load("AutoProcessor")
    files.check_processor(processor)
    return processor
