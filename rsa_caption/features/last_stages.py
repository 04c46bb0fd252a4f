"""A CNN encoder cut in two: first stages that stay frozen, and last stages that can be trained."""

from pathlib import Path

import torch
from torch import Tensor, nn

from rsa_caption.errors import InputError
from rsa_caption.features import colours
from rsa_caption.features.timm_encoder import TimmEncoder, backbone_named
from rsa_caption.images.pictures import load_picture


class LastStages:
    """A trainable copy of an encoder's last `count` stages.

    Batch norm keeps its pretrained statistics, and learns only its scale and shift. So a photo's
    features do not depend on its batch, and are the same in training as in captioning.
    """

    def __init__(self, encoder: TimmEncoder, count: int) -> None:
        spec = encoder.spec
        self._encoder = encoder
        self._count = count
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

    @torch.no_grad()
    def input_for(self, image: Path) -> Tensor:
        """The feature maps [channel, y, x] that the frozen stages make of an image."""
        encoder = self._encoder
        pixels = encoder.pixels([encoder.shrink(load_picture(image, encoder.read_size))])
        return _feature_maps(encoder.network, pixels, self._count)[0].cpu()

    def features(self, maps: Tensor, before: Tensor) -> Tensor:
        """The features [image, feature] `before` tuning, with these stages' part computed anew."""
        maps = maps.to(before.device, torch.float32, memory_format=torch.channels_last)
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
