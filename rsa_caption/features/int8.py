"""A linear layer in 8-bit integers, multiplied by oneDNN, which comes with torch on x86.

Each token and each output has a scale of its own, and sums of integers are exact, so a token's
result does not depend on its batch. A transformer has a few features that are far larger than the
rest, and would use up the whole range. So inputs and weights are first turned by the same Hadamard
rotation, which spreads each feature over its neighbours and leaves their product as it was.
"""

import torch
from torch import Tensor, nn

BLOCK = 32  # features that are rotated together
LARGEST_INPUT = 126  # a division in bfloat16 could round 127 up to 128
# Without VNNI, a processor sums two products in 16 bits, and 8-bit weights could overflow that.
LARGEST_WEIGHT = 63
ZERO = 128  # oneDNN's fast kernels take unsigned inputs, so this is added to each
WEIGHTS_AT_ONCE = 2**17  # larger pieces leave holes in the heap, of twice the packed weights' size
USUAL_ROWS = 64  # oneDNN chooses the weights' layout for a product of this size


class Int8Linear(nn.Module):
    """A frozen `nn.Linear` whose inputs come in whole blocks, and are of the type `dtype`."""

    def __init__(self, linear: nn.Linear, dtype: torch.dtype) -> None:
        super().__init__()
        rotation = _hadamard()
        weight = linear.weight.detach()
        self._scales, sums = torch.empty(len(weight)), torch.empty(len(weight))
        self._zero_points = torch.zeros(len(weight), dtype=torch.long)
        levels = torch.empty_like(weight, dtype=torch.int8)
        step = max(1, WEIGHTS_AT_ONCE // weight.size(1))
        for first in range(0, len(weight), step):
            rows = slice(first, first + step)
            levels[rows], scales = _quantised(weight[rows].float(), rotation, LARGEST_WEIGHT)
            # The rotation is not normalised, so that every type holds it exactly.
            self._scales[rows] = scales.flatten() / BLOCK
            sums[rows] = levels[rows].sum(dim=1)
        self._offsets = sums.mul_(-ZERO).mul_(self._scales)  # takes `ZERO` out of the product
        self._weight = torch.ops.onednn.qlinear_prepack(levels, [USUAL_ROWS, levels.size(1)])
        self._rotation = rotation.to(dtype)
        self._bias = None if linear.bias is None else linear.bias.detach().to(dtype, copy=True)

    def forward(self, inputs: Tensor) -> Tensor:
        levels, scales = _quantised(inputs, self._rotation, LARGEST_INPUT)
        unsigned = levels.view(torch.uint8).bitwise_xor_(ZERO)
        outputs: Tensor = torch.ops.onednn.qlinear_pointwise(
            *(unsigned, 1.0, 0),  # with a scale and a zero point that change nothing
            *(self._weight, self._scales, self._zero_points, self._offsets),
            *(1.0, 0, inputs.dtype),  # likewise for the outputs, and their type
            *("none", [], ""),  # no activation follows
        )
        if self._bias is None:
            return outputs.mul_(scales)
        return torch.addcmul(self._bias, outputs, scales, out=outputs)


def _quantised(values: Tensor, rotation: Tensor, largest: int) -> tuple[Tensor, Tensor]:
    """Values [..., feature], rotated, as integers up to `largest` and their scales [..., 1]."""
    rotated = (values.detach().reshape(-1, BLOCK) @ rotation).view(values.shape)
    peaks = torch.maximum(rotated.amax(-1, keepdim=True), -rotated.amin(-1, keepdim=True))
    scales = peaks.clamp_min_(1e-12).div_(largest)
    return rotated.div_(scales).round_().to(torch.int8), scales


def _hadamard() -> Tensor:
    """A square of ones and minus ones, `BLOCK` wide, whose rows are at right angles."""
    matrix = torch.ones(1, 1)
    while len(matrix) < BLOCK:
        matrix = torch.kron(matrix, torch.tensor([[1.0, 1.0], [1.0, -1.0]]))
    return matrix
