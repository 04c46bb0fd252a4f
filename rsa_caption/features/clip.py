"""The image half of OpenAI's CLIP ViT-B/32, from timm's copy, which is named for OpenCLIP.

It is the default model's encoder. It is written out here because importing timm, and torchvision
with it, takes longer than captioning ten photos. The tests hold it to transformers'.
"""

from collections import OrderedDict
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from rsa_caption.devices import without_weights
from rsa_caption.errors import InputError
from rsa_caption.features.backbone import WEIGHTS, Backbone
from rsa_caption.features.packing import pack_linear_layers

NAME = "timm/vit_base_patch32_clip_224.openai"
SIZE = 224  # pixels
PATCH = 32
WIDTH = 768
HEADS = 12
LAYERS = 12


class CLIP(Backbone):
    """`ImageTransformer`, with the weights of the repository `NAME`."""

    repository = NAME
    weights_files = ("open_clip_model.safetensors", WEIGHTS)
    default_size = SIZE
    mean = (0.48145466, 0.4578275, 0.40821073)
    std = (0.26862954, 0.26130258, 0.27577711)

    def build(self, weights: dict[str, Tensor], size: int) -> nn.Module:
        if size != SIZE:
            raise InputError(f"the encoder {NAME} only takes size = {SIZE}")
        with without_weights():
            network = ImageTransformer()
        state = {name: weights[_stored_name(name)] for name in network.state_dict()}
        state["conv1.weight"] = state["conv1.weight"].flatten(1)
        network.load_state_dict(state, assign=True)
        return network

    def speed_up(self, network: Any, dtype: torch.dtype, int8: bool) -> None:
        pack_linear_layers(network.resblocks, dtype, int8)
        pack_linear_layers(network, dtype, int8=False)  # integers would lose a patch's fine detail

    def pool(self, network: nn.Module, pixels: Tensor, stages: int) -> list[Tensor]:
        """The mean patch token, which describes the scene, then the class token for its subject."""
        tokens = network(pixels)
        return [tokens[:, 1:].mean(dim=1, dtype=torch.float32), tokens[:, 0].float()]

    def random_weights(self) -> dict[str, Tensor]:
        return {_stored_name(name): w for name, w in ImageTransformer().state_dict().items()}


class ImageTransformer(nn.Module):
    """From pixels [image, channel, line, column] to a class token and the patches' tokens."""

    def __init__(self) -> None:
        super().__init__()
        self.conv1 = nn.Linear(3 * PATCH**2, WIDTH, bias=False)  # the patches do not overlap
        self.class_embedding = nn.Parameter(torch.zeros(WIDTH))
        self.positional_embedding = nn.Parameter(torch.zeros(1 + (SIZE // PATCH) ** 2, WIDTH))
        self.ln_pre = nn.LayerNorm(WIDTH)
        self.resblocks = nn.Sequential(*(Block() for _ in range(LAYERS)))
        self.ln_post = nn.LayerNorm(WIDTH)

    def forward(self, pixels: Tensor) -> Tensor:
        grid = pixels.unfold(2, PATCH, PATCH).unfold(3, PATCH, PATCH)
        patches = grid.permute(0, 2, 3, 1, 4, 5).flatten(3).flatten(1, 2)  # [image, patch, value]
        # One image at a time, since a product's last digit may vary with the size of its batch,
        # and rounding to integers would magnify that.
        embedded = torch.stack([self.conv1(each) for each in patches])
        class_token = self.class_embedding.expand(len(pixels), 1, WIDTH)
        tokens = torch.cat([class_token, embedded], dim=1) + self.positional_embedding
        final: Tensor = self.ln_post(self.resblocks(self.ln_pre(tokens)))
        return final


class Block(nn.Module):
    """Attention and then a feed-forward network, each added to its input."""

    def __init__(self) -> None:
        super().__init__()
        self.ln_1 = nn.LayerNorm(WIDTH)
        self.attn = Attention()
        self.ln_2 = nn.LayerNorm(WIDTH)
        self.mlp = nn.Sequential(
            OrderedDict(
                c_fc=nn.Linear(WIDTH, 4 * WIDTH),
                gelu=QuickGELU(),
                c_proj=nn.Linear(4 * WIDTH, WIDTH),
            )
        )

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


class QuickGELU(nn.Module):
    """The activation that CLIP was trained with."""

    def forward(self, values: Tensor) -> Tensor:
        return (1.702 * values).sigmoid_().mul_(values)


def _stored_name(name: str) -> str:
    name = name.replace("resblocks.", "transformer.resblocks.").replace("in_proj.", "in_proj_")
    return f"visual.{name}"
