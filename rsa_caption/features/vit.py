"""The layers that the image halves of CLIP and SigLIP 2 share: both are ViT-Base.

They are written out here because importing timm or transformers takes longer than captioning ten
photos. The tests hold both networks to transformers'.
"""

from collections import OrderedDict

from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

WIDTH = 768
HEADS = 12
LAYERS = 12


def patches_of(pixels: Tensor, side: int) -> Tensor:
    """Cut pixels [image, channel, line, column] into squares [image, patch, value]."""
    grid = pixels.unfold(2, side, side).unfold(3, side, side)
    return grid.permute(0, 2, 3, 1, 4, 5).flatten(3).flatten(1, 2)


def feed_forward(activation: nn.Module) -> nn.Module:
    """Two linear layers, four times as wide in between."""
    widen, narrow = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)
    return nn.Sequential(OrderedDict(c_fc=widen, activation=activation, c_proj=narrow))


class Block(nn.Module):
    """Attention and then a feed-forward network, each added to its input."""

    def __init__(self, activation: nn.Module, epsilon: float) -> None:
        super().__init__()
        self.ln_1 = nn.LayerNorm(WIDTH, epsilon)
        self.attn = Attention()
        self.ln_2 = nn.LayerNorm(WIDTH, epsilon)
        self.mlp = feed_forward(activation)

    def forward(self, tokens: Tensor) -> Tensor:
        attended: Tensor = tokens + self.attn(self.ln_1(tokens))
        change: Tensor = self.mlp(self.ln_2(attended))
        return attended + change


class Attention(nn.Module):
    """Self-attention over tokens [image, token, feature]."""

    def __init__(self) -> None:
        super().__init__()
        self.in_proj = nn.Linear(WIDTH, 3 * WIDTH)
        self.out_proj = nn.Linear(WIDTH, WIDTH)

    def forward(self, tokens: Tensor) -> Tensor:
        projected = self.in_proj(tokens).unflatten(-1, (3, HEADS, -1))
        query, key, value = projected.permute(2, 0, 3, 1, 4)  # each [image, head, token, feature]
        mixed = scaled_dot_product_attention(query, key, value)
        change: Tensor = self.out_proj(mixed.transpose(1, 2).flatten(2))
        return change
