"""The frozen, pretrained network that turns pictures into feature vectors."""

import hashlib
import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from PIL import Image
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from rsa_caption.devices import has_onednn, send, working_dtype
from rsa_caption.digests import tensors_digest
from rsa_caption.errors import InputError
from rsa_caption.features import clip
from rsa_caption.features.backbone import Backbone
from rsa_caption.features.colours import colour_features
from rsa_caption.features.packing import precision_of
from rsa_caption.features.precision import convolution_precision

SHA256 = re.compile("[0-9a-f]{64}")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class EncoderSpec:
    """Everything that decides a picture's features.

    The whole picture is squeezed to `size` pixels square, with an antialiased bicubic filter.
    Nothing is cropped, since the detail that tells two photos apart may lie at the edge.
    """

    name: str
    size: int
    mean: tuple[float, ...]
    std: tuple[float, ...]
    stages: int  # the last stage's pooled output, and the means of the stages before it
    weights_sha256: str
    colours: bool = False  # a colour histogram follows the network's features

    @classmethod
    def named(
        cls, name: str, stages: int, size: int | None, folder: Path | None, colours: bool = False
    ) -> "EncoderSpec":
        """The encoder with this name, with the preprocessing that it was trained with."""
        backbone = backbone_named(name)
        return cls(
            name=name,
            size=size or backbone.default_size,
            mean=backbone.mean,
            std=backbone.std,
            stages=stages,
            weights_sha256=_sha256(_find_weights(name, folder)),
            colours=colours,
        )


class TimmEncoder:
    """A backbone's network, from the Hugging Face hub or from `folder`, loaded on first use.

    `tuned_weights` are those that fine-tuning changed. They replace the file's. `allow_int8`
    lets the network use 8-bit integers on a processor that has no bfloat16.
    """

    def __init__(
        self,
        spec: EncoderSpec,
        device: torch.device,
        folder: Path | None = None,
        exact: bool = True,
        tuned_weights: Mapping[str, Tensor] | None = None,
        allow_int8: bool = False,
    ) -> None:
        self.spec = spec
        self.device = device
        self.folder = folder
        self._exact = exact
        self._tuned_weights = dict(tuned_weights or {})
        self.dtype = working_dtype(device, exact)
        is_slow = self.dtype == torch.float32 and has_onednn(device, self.dtype)
        self.int8 = allow_int8 and is_slow and spec.name == clip.NAME
        self.read_size = None if exact else 2 * spec.size

    @cached_property
    def signature(self) -> str:
        """Differs between two encoders whenever their features may."""
        digest = _sha256(self._weights)
        if digest != self.spec.weights_sha256:
            log.warning(
                "%s is not the file that this speaker was trained with; "
                "captions will be wrong unless it holds the same weights",
                self._weights,
            )
        if self._tuned_weights:
            digest += tensors_digest(self._tuned_weights)
        parts = astuple(self.spec), digest, precision_of(self.dtype, self.int8), self.read_size
        return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]

    def shrink(self, picture: Image.Image) -> Image.Image:
        """The picture at the network's size; encoding it equals encoding the original."""
        return picture.resize((self.spec.size, self.spec.size), Image.Resampling.BICUBIC)

    def pixels(self, pictures: Sequence[Image.Image]) -> Tensor:
        """The network's input [image, channel, y, x], of pictures that have been shrunk."""
        levels = torch.from_numpy(np.array(pictures)).permute(0, 3, 1, 2)
        pixels = send(levels, self.device) / 255
        statistics = send(torch.tensor([self.spec.mean, self.spec.std]), self.device)
        mean, std = statistics[..., None, None]
        standardised: Tensor = (pixels - mean) / std
        return standardised.to(self.dtype, memory_format=torch.channels_last)

    @torch.no_grad()
    def __call__(self, pictures: Sequence[Image.Image]) -> Tensor:
        """Float32 features [image, feature] of RGB pictures."""
        pictures = [self.shrink(picture) for picture in pictures]
        with convolution_precision(self._exact):
            parts = self._backbone.pool(self.network, self.pixels(pictures), self.spec.stages)
        if self.spec.colours:
            histograms = torch.stack([colour_features(picture) for picture in pictures])
            parts.append(send(histograms, self.device))
        return torch.cat(parts, dim=1)

    def __getstate__(self) -> dict[str, Any]:
        """A copy loads its own network, since packed weights can be neither copied nor pickled."""
        return {name: value for name, value in vars(self).items() if name != "network"}

    @cached_property
    def _backbone(self) -> Backbone:
        return backbone_named(self.spec.name)

    @cached_property
    def _weights(self) -> Path:
        return _find_weights(self.spec.name, self.folder)

    def trainable_network(self) -> Any:
        """A new copy of the network, in float32 on the CPU."""
        spec = self.spec
        try:
            network = self._backbone.build(load_file(self._weights), spec.size)
            if self._tuned_weights:
                network.load_state_dict(network.state_dict() | self._tuned_weights)
        except (SafetensorError, RuntimeError, KeyError):
            raise InputError(f"{self._weights} does not hold the weights of {spec.name}") from None
        most = len(network.feature_info) if hasattr(network, "forward_intermediates") else 1
        if spec.stages > most:
            raise InputError(
                f"the encoder {spec.name} offers at most {most} stages, not {spec.stages}"
            )
        return network

    @cached_property
    def network(self) -> Any:
        network = self.trainable_network()
        if self.device.type == "cpu":
            self._backbone.speed_up(network, self.dtype, self.int8)
        return network.eval().to(self.device, self.dtype, memory_format=torch.channels_last)


def backbone_named(name: str) -> Backbone:
    """The backbone that an encoder's name stands for."""
    if name == clip.NAME:
        return clip.CLIP()
    from rsa_caption.features import dinov2, timm_backbone  # they import timm, which is slow

    return dinov2.DINOv2() if name == dinov2.NAME else timm_backbone.TimmBackbone(name)


def _find_weights(name: str, folder: Path | None) -> Path:
    backbone = backbone_named(name)
    repository = backbone.repository
    file = backbone.weights_files[0]
    if folder is not None:
        for path in (folder / each for each in backbone.weights_files):
            if path.is_file():
                return path
        raise InputError(f"the encoder folder {folder} has no {file}")
    cached = try_to_load_from_cache(repository, file)
    try:
        return Path(cached if isinstance(cached, str) else hf_hub_download(repository, file))
    except Exception as error:  # the hub client passes on its HTTP library's errors
        raise InputError(
            f"cannot download the encoder {name} ({type(error).__name__}): put {file} from "
            f"https://huggingface.co/{repository} in a folder and give that with --encoder"
        ) from error


def _sha256(path: Path) -> str:
    """The file's hash. The hub's cache links to a large file by this name, which saves reading it.

    Only the first link is followed. A second may lead to a file that is named by another hash.
    """
    stored = path.readlink() if path.is_symlink() else path
    if stored.parent.name == "blobs" and SHA256.fullmatch(stored.name):
        return stored.name
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
