"""Linear layers whose weights are laid out once in the order that the processor reads them.

On a CPU, `nn.Linear` does that again at every call, which for a few rows costs more than the
product. `torch.compile` packs weights with the same operators, but takes far longer to start than
a short run lasts.
"""

import torch
from torch import Tensor, nn

from rsa_caption.devices import has_onednn
from rsa_caption.features.int8 import BLOCK, USUAL_ROWS, Int8Linear


class PackedLinear(nn.Module):
    """A frozen `nn.Linear`, for oneDNN. Its results are the same but for rounding."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self._weight = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach(), USUAL_ROWS)
        self._bias = None if linear.bias is None else linear.bias.detach().clone()

    def forward(self, inputs: Tensor) -> Tensor:
        product = torch.ops.mkldnn._linear_pointwise
        outputs: Tensor = product(inputs, self._weight, self._bias, "none", [], "")
        return outputs


def packed(layer: nn.Module, dtype: torch.dtype, int8: bool) -> nn.Module:
    """A linear layer packed for inputs of `dtype`, if the device can. Any other stays as it is."""
    if type(layer) is not nn.Linear or not has_onednn(layer.weight.device, dtype):
        return layer
    if int8 and layer.in_features % BLOCK == 0:
        return Int8Linear(layer, dtype)
    return PackedLinear(layer.to(dtype))


def pack_linear_layers(network: nn.Module, dtype: torch.dtype, int8: bool) -> None:
    """Pack all that can be, one at a time, so that memory holds no second copy of the network."""
    for name, layer in list(network.named_children()):
        pack_linear_layers(layer, dtype, int8)
        network.add_module(name, packed(layer, dtype, int8))


def precision_of(dtype: torch.dtype, int8: bool) -> str:
    """Names a network's arithmetic, for the keys of what is cached."""
    return str(dtype).removeprefix("torch.") + ("+int8-linear" if int8 else "")
