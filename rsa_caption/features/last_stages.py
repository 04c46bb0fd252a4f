"""A CNN encoder cut in two: first stages that stay frozen, and last stages that can be trained."""

from collections.abc import Sequence

import torch
from PIL.Image import Image
from torch import Tensor, nn

from rsa_caption.errors import InputError
from rsa_caption.features import colours
from rsa_caption.features.timm_encoder import TimmEncoder, backbone_named


class FirstStages:
    """An `Encoder` that stops before the `last` stages, and gives their input: a feature map."""

    signature = None  # feature maps are too large for the cache

    def __init__(self, encoder: TimmEncoder, last: int) -> None:
        self._encoder = encoder
        self._last = last
        self.device = encoder.device
        self.read_size = encoder.read_size
        self.shrink = encoder.shrink

    @torch.no_grad()
    def __call__(self, pictures: Sequence[Image]) -> Tensor:
        return _feature_maps(self._encoder.network, self._encoder.pixels(pictures), self._last)


class LastStages:
    """A trainable copy of an encoder's last `count` stages.

    Batch norm keeps its pretrained statistics, and learns only its scale and shift. So a photo's
    features do not depend on its batch, and are the same in training as in captioning.
    """

    def __init__(self, encoder: TimmEncoder, count: int) -> None:
        spec = encoder.spec
        self.first_stages = FirstStages(encoder, count)
        self._pool = backbone_named(spec.name).pool
        self._pooled_stages = min(count, spec.stages)
        self._colours = colours.HUES * colours.LEVELS**2 if spec.colours else 0
        self.network = network = encoder.trainable_network().eval()
        most = len(getattr(network, "feature_info", ())) - 1
        if 0 < most < count:
            raise InputError(f"encoder.fine_tune: {spec.name} has {most} stages to fine-tune")

        # The cut assumes that layers are registered in the order of their use. One picture tells.
        pixels = torch.linspace(-1, 1, 3 * spec.size**2).view(1, 3, spec.size, spec.size)
        try:
            whole = self._pool(network, pixels, self._pooled_stages)
            maps = _feature_maps(network, pixels, count)
            _skip_through(network, network.feature_info[-count - 1]["module"])
            network.reset_classifier(0)
            torch.testing.assert_close(self._pool(network, maps, self._pooled_stages), whole)
        except (AssertionError, AttributeError, IndexError, RuntimeError, TypeError, ValueError):
            raise InputError(
                f"encoder.fine_tune: {spec.name} cannot be cut into stages; "
                "use a CNN such as resnet18.a1_in1k"
            ) from None
        network.to(encoder.device)

    def features(self, maps: Tensor, before: Tensor) -> Tensor:
        """The features [image, feature] `before` tuning, with these stages' part computed anew."""
        maps = maps.to(torch.float32, memory_format=torch.channels_last)
        tuned = torch.cat(self._pool(self.network, maps, self._pooled_stages), dim=1)
        end = before.size(1) - self._colours
        return torch.cat([before[:, : end - tuned.size(1)], tuned, before[:, end:]], dim=1)


def _feature_maps(network: nn.Module, pixels: Tensor, last: int) -> Tensor:
    """The input [image, channel, y, x] of the network's `last` stages."""
    maps: list[Tensor] = network.forward_intermediates(  # type: ignore[operator]
        pixels, indices=[-last - 1], stop_early=True, intermediates_only=True
    )
    return maps[0].contiguous()


def _skip_through(module: nn.Module, path: str) -> None:
    """Replace the layer at this dotted path, and every layer before it, with the identity."""
    name, _, rest = path.partition(".")
    children = [child for child, _ in module.named_children()]
    for earlier in children[: children.index(name)]:
        module.add_module(earlier, nn.Identity())
    if rest:
        _skip_through(module.get_submodule(name), rest)
    else:
        module.add_module(name, nn.Identity())
