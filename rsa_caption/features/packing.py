"""Linear layers whose weights are laid out once in the order that the processor reads them.

On a CPU, `nn.Linear` does that again at every call, which for a few rows costs more than the
product. `torch.compile` packs weights with the same operators, but takes far longer to start than
a short run lasts.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from rsa_caption.devices import has_onednn
from rsa_caption.features.int8 import BLOCK, USUAL_ROWS, Int8Linear

SAME_INPUT = (("q_proj", "k_proj", "v_proj"), ("gate_proj", "up_proj"))  # as transformers has them


class PackedLinear(nn.Module):
    """A frozen `nn.Linear`, for oneDNN. Its results are the same but for rounding."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self._weight = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach(), USUAL_ROWS)
        self._bias = None if linear.bias is None else linear.bias.detach().clone()

    def forward(self, inputs: Tensor) -> Tensor:
        if inputs.numel() == inputs.size(-1):  # oneDNN rounds a lone row otherwise than a batch
            return self.forward(torch.stack([inputs, inputs]))[0]
        product = torch.ops.mkldnn._linear_pointwise
        outputs: Tensor = product(inputs, self._weight, self._bias, "none", [], "")
        return outputs


class SharedProduct:
    """Linear layers with no bias that read the same input, multiplied as one.

    In a decoding step, quantising the input and calling oneDNN cost as much as a small product.
    """

    def __init__(self, layers: Sequence[nn.Linear], dtype: torch.dtype) -> None:
        joined = nn.Linear(layers[0].in_features, 1, bias=False, device="meta")
        joined.weight = nn.Parameter(torch.cat([layer.weight for layer in layers]))
        self._product = Int8Linear(joined, dtype)
        self._widths = [layer.out_features for layer in layers]
        self._latest: tuple[Tensor, Sequence[Tensor]] | None = None  # an input, and its outputs

    def output(self, layer: int, inputs: Tensor) -> Tensor:
        """One layer's output. The others' are kept until the last layer has had its own."""
        latest = self._latest
        if latest is None or latest[0] is not inputs:
            latest = inputs, self._product(inputs).split(self._widths, dim=-1)
        self._latest = latest if layer < len(self._widths) - 1 else None
        return latest[1][layer]


class Share(nn.Module):
    """Stands in for one layer of a `SharedProduct`."""

    def __init__(self, product: SharedProduct, layer: int) -> None:
        super().__init__()
        self.forward = partial(product.output, layer)


def packed(layer: nn.Module, dtype: torch.dtype, int8: bool) -> nn.Module:
    """A linear layer packed for inputs of `dtype`, if the device can. Any other stays as it is."""
    if type(layer) is not nn.Linear or not has_onednn(layer.weight.device, dtype):
        return layer
    if int8 and _fits_int8(layer):
        return Int8Linear(layer, dtype)
    return PackedLinear(layer.to(dtype))


def pack_linear_layers(network: nn.Module, dtype: torch.dtype, int8: bool) -> None:
    """Pack all that can be, one at a time, so that memory holds no second copy of the network."""
    for names in SAME_INPUT if int8 else ():
        layers: list[Any] = [getattr(network, name, None) for name in names]
        if all(_fits_int8(layer) and layer.bias is None for layer in layers):
            product = SharedProduct(layers, dtype)
            for position, name in enumerate(names):
                network.add_module(name, Share(product, position))
    for name, layer in list(network.named_children()):
        pack_linear_layers(layer, dtype, int8)
        network.add_module(name, packed(layer, dtype, int8))


def _fits_int8(layer: object) -> bool:
    return type(layer) is nn.Linear and layer.in_features % BLOCK == 0


def precision_of(dtype: torch.dtype, int8: bool) -> str:
    """Names a network's arithmetic, for the keys of what is cached."""
    return str(dtype).removeprefix("torch.") + ("+int8-linear" if int8 else "")
