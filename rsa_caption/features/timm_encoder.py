"""The frozen, pretrained network that turns pictures into feature vectors."""

import hashlib
import logging
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import timm
import torch
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from PIL import Image
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor
from torchvision.transforms.functional import normalize, pil_to_tensor

from rsa_caption.devices import send, working_dtype
from rsa_caption.errors import InputError
from rsa_caption.features import dinov2
from rsa_caption.features.colours import colour_features

WEIGHTS = "model.safetensors"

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
        """The encoder with this name, with the preprocessing that timm records for it."""
        config = _timm_config(name)
        digest = _sha256(_find_weights(name, folder))
        size = size or (dinov2.SIZE if name == dinov2.NAME else config.input_size[-1])
        return cls(name, size, config.mean, config.std, stages, digest, colours)


class TimmEncoder:
    """A timm network, from the Hugging Face hub or from `folder`, loaded on first use."""

    def __init__(
        self,
        spec: EncoderSpec,
        device: torch.device,
        folder: Path | None = None,
        exact: bool = True,
    ) -> None:
        self.spec, self.device, self.folder = spec, device, folder
        self.dtype = working_dtype(device, exact)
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
        parts = astuple(self.spec), digest, self.dtype, self.read_size
        return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]

    def shrink(self, picture: Image.Image) -> Image.Image:
        """The picture at the network's size; encoding it equals encoding the original."""
        return picture.resize((self.spec.size, self.spec.size), Image.Resampling.BICUBIC)

    @torch.no_grad()
    def __call__(self, pictures: Sequence[Image.Image]) -> Tensor:
        """Float32 features [image, feature] of RGB pictures."""
        pictures = [self.shrink(picture) for picture in pictures]
        pixels = torch.stack([pil_to_tensor(picture) for picture in pictures])
        pixels = normalize(send(pixels, self.device) / 255, self.spec.mean, self.spec.std)
        parts = self._pool(pixels.to(self.dtype, memory_format=torch.channels_last))
        if self.spec.colours:
            parts.append(send(torch.stack([colour_features(p) for p in pictures]), self.device))
        return torch.cat(parts, dim=1)

    def _pool(self, pixels: Tensor) -> list[Tensor]:
        network = self.network
        if self.spec.stages == 1:
            last, earlier = network.forward_features(pixels), []
        else:
            last, (*earlier, _) = network.forward_intermediates(pixels, indices=self.spec.stages)
        means = [stage.mean(dim=(2, 3), dtype=torch.float32) for stage in earlier]
        if self.spec.name == dinov2.NAME:  # its patches tell of the scene, beside the subject
            means.append(last[:, 1:].mean(dim=1, dtype=torch.float32))
        return [*means, network.forward_head(last, pre_logits=True).float()]

    @cached_property
    def _weights(self) -> Path:
        return _find_weights(self.spec.name, self.folder)

    @cached_property
    def network(self) -> Any:
        name, stages = self.spec.name, self.spec.stages
        build = dinov2.build if name == dinov2.NAME else self._build
        try:
            network = build(load_file(self._weights), self.spec.size)
        except (SafetensorError, RuntimeError, KeyError):
            raise InputError(f"{self._weights} does not hold the weights of {name}") from None
        most = len(network.feature_info) if hasattr(network, "forward_intermediates") else 1
        if stages > most:
            raise InputError(f"the encoder {name} offers at most {most} stages, not {stages}")
        return network.eval().to(self.device, self.dtype, memory_format=torch.channels_last)

    def _build(self, weights: dict[str, Tensor], size: int) -> Any:
        name, config = self.spec.name, _timm_config(self.spec.name)
        if config.fixed_input_size and size != config.input_size[-1]:
            raise InputError(f"the encoder {name} only takes size = {config.input_size[-1]}")
        network = timm.create_model(name)
        # A folder may hold the network without its classifier, which we do not use.
        for key in network.load_state_dict(weights, strict=False).missing_keys:
            if not key.startswith(config.classifier or ()):
                raise KeyError(key)
        return network


def _timm_config(name: str) -> Any:
    name = dinov2.TIMM_NAME if name == dinov2.NAME else name
    try:
        config = timm.get_pretrained_cfg(name) if timm.is_model(name) else None
    except RuntimeError:  # a known network with an unknown tag
        config = None
    if config is None:
        raise InputError(f"the encoder {name!r} is not a timm model, such as resnet50.a1_in1k")
    return config


def _find_weights(name: str, folder: Path | None) -> Path:
    if folder is not None:
        if not (folder / WEIGHTS).is_file():
            raise InputError(f"the encoder folder {folder} has no {WEIGHTS}")
        return folder / WEIGHTS
    repository = name if name == dinov2.NAME else _timm_config(name).hf_hub_id or f"timm/{name}"
    cached = try_to_load_from_cache(repository, WEIGHTS)
    try:
        return Path(cached if isinstance(cached, str) else hf_hub_download(repository, WEIGHTS))
    except Exception as error:  # the hub client passes on its HTTP library's errors
        raise InputError(
            f"cannot download the encoder {name} ({type(error).__name__}): put {WEIGHTS} from "
            f"https://huggingface.co/{repository} in a folder and give that with --encoder"
        ) from error


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
