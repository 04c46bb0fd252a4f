"""The frozen, pretrained timm network that turns pictures into feature vectors."""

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

from rsa_caption.errors import InputError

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


class Encoder:
    """A timm network, from the Hugging Face hub or from `folder`, loaded on first use."""

    def __init__(self, spec: EncoderSpec, device: torch.device, folder: Path | None = None) -> None:
        self.spec, self.device, self.folder = spec, device, folder

    @classmethod
    def named(
        cls, name: str, stages: int, size: int | None, device: torch.device, folder: Path | None
    ) -> "Encoder":
        """The encoder with this timm name, with the preprocessing that timm records for it."""
        config = _timm_config(name)
        digest = _sha256(_find_weights(name, folder))
        size = size or config.input_size[-1]
        return cls(EncoderSpec(name, size, config.mean, config.std, stages, digest), device, folder)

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
        return hashlib.sha256(repr((astuple(self.spec), digest)).encode()).hexdigest()[:16]

    def shrink(self, picture: Image.Image) -> Image.Image:
        """The picture at the network's size; encoding it equals encoding the original."""
        return picture.resize((self.spec.size, self.spec.size), Image.Resampling.BICUBIC)

    @torch.no_grad()
    def __call__(self, pictures: Sequence[Image.Image]) -> Tensor:
        """Float32 features [image, feature] of RGB pictures."""
        pixels = torch.stack([pil_to_tensor(self.shrink(picture)) for picture in pictures])
        pixels = normalize(pixels.to(self.device) / 255, self.spec.mean, self.spec.std)
        pixels = pixels.contiguous(memory_format=torch.channels_last)
        network = self._network
        if self.spec.stages == 1:
            last, earlier = network.forward_features(pixels), []
        else:
            last, (*earlier, _) = network.forward_intermediates(pixels, indices=self.spec.stages)
        pooled = network.forward_head(last, pre_logits=True)
        return torch.cat([*(stage.mean(dim=(2, 3)) for stage in earlier), pooled], dim=1)

    @cached_property
    def _weights(self) -> Path:
        return _find_weights(self.spec.name, self.folder)

    @cached_property
    def _network(self) -> Any:
        name, stages = self.spec.name, self.spec.stages
        config = _timm_config(name)
        if config.fixed_input_size and self.spec.size != config.input_size[-1]:
            raise InputError(f"the encoder {name} only takes size = {config.input_size[-1]}")
        network: Any = timm.create_model(name)
        most = len(network.feature_info) if hasattr(network, "forward_intermediates") else 1
        if stages > most:
            raise InputError(f"the encoder {name} offers at most {most} stages, not {stages}")
        try:
            state = load_file(self._weights)
            # A folder may hold the network without its classifier, which we do not use.
            missing = network.load_state_dict(state, strict=False).missing_keys
        except (SafetensorError, RuntimeError):
            missing = [""]
        if not all(key.startswith(config.classifier or ()) for key in missing):
            raise InputError(f"{self._weights} does not hold the weights of {name}")
        return network.eval().to(self.device, memory_format=torch.channels_last)


def _timm_config(name: str) -> Any:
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
    repository = _timm_config(name).hf_hub_id or f"timm/{name}"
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
