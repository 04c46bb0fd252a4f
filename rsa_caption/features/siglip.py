"""The image half of Google's SigLIP 2 B/16, which is the shipped models' encoder."""

import torch
from torch import Tensor, nn

from rsa_caption.devices import without_weights
from rsa_caption.errors import InputError
from rsa_caption.features.backbone import Backbone
from rsa_caption.features.packing import pack_linear_layers
from rsa_caption.features.vit import HEADS, LAYERS, WIDTH, Block, feed_forward, patches_of

NAME = "google/siglip2-base-patch16-224"
SIZE = 224  # pixels
PATCH = 16
EPSILON = 1e-6

# Our name for each part of the network, and the name under which its weights are stored.
STORED_NAMES = {
    "patch_embedding": "embeddings.patch_embedding",
    "positions": "embeddings.position_embedding.weight",
    "blocks": "encoder.layers",
    "ln_1": "layer_norm1",
    "ln_2": "layer_norm2",
    "attn": "self_attn",
    "c_fc": "fc1",
    "c_proj": "fc2",
}


class SigLIP2(Backbone):
    """`ImageTransformer`, with the weights of the repository `NAME`."""

    repository = NAME
    default_size = SIZE
    mean = (0.5, 0.5, 0.5)
    std = (0.5, 0.5, 0.5)

    def build(self, weights: dict[str, Tensor], size: int) -> nn.Module:
        if size != SIZE:
            raise InputError(f"the encoder {NAME} only takes size = {SIZE}")
        with without_weights():
            network = ImageTransformer()
        state = {}
        for name, shaped in network.state_dict().items():
            parts = [weights[stored] for stored in _stored_names(name)]
            state[name] = (parts[0] if len(parts) == 1 else torch.cat(parts)).view(shaped.shape)
        network.load_state_dict(state, assign=True)
        return network

    def speed_up(self, network: nn.Module, dtype: torch.dtype) -> None:
        pack_linear_layers(network, dtype)

    def pool(self, network: nn.Module, pixels: Tensor, stages: int) -> list[Tensor]:
        """The mean patch token, which describes the scene, then SigLIP's own embedding."""
        tokens, embedding = network(pixels)
        return [tokens.mean(dim=1, dtype=torch.float32), embedding.float()]

    def random_weights(self) -> dict[str, Tensor]:
        return {
            stored: part
            for name, weight in ImageTransformer().state_dict().items()
            for names in [_stored_names(name)]
            for stored, part in zip(names, weight.chunk(len(names)), strict=True)
        }


class ImageTransformer(nn.Module):
    """From pixels [image, channel, line, column] to the patches' tokens and one embedding."""

    def __init__(self) -> None:
        super().__init__()
        self.patch_embedding = nn.Linear(3 * PATCH**2, WIDTH)  # the patches do not overlap
        self.positions = nn.Parameter(torch.zeros((SIZE // PATCH) ** 2, WIDTH))
        self.blocks = nn.Sequential(*(Block(nn.GELU("tanh"), EPSILON) for _ in range(LAYERS)))
        self.post_layernorm = nn.LayerNorm(WIDTH, EPSILON)
        self.head = AttentionPool()

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        tokens = self.patch_embedding(patches_of(pixels, PATCH)) + self.positions
        tokens = self.post_layernorm(self.blocks(tokens))
        return tokens, self.head(tokens)


class AttentionPool(nn.Module):
    """One learnt query attends to the tokens [image, token, feature], and so sums them up."""

    def __init__(self) -> None:
        super().__init__()
        self.probe = nn.Parameter(torch.zeros(1, 1, WIDTH))
        self.attention = nn.MultiheadAttention(WIDTH, HEADS, batch_first=True)
        self.layernorm = nn.LayerNorm(WIDTH, EPSILON)
        self.mlp = feed_forward(nn.GELU("tanh"))

    def forward(self, tokens: Tensor) -> Tensor:
        probe = self.probe.expand(len(tokens), 1, WIDTH)
        pooled = self.attention(probe, tokens, tokens, need_weights=False)[0][:, 0]
        embedding: Tensor = pooled + self.mlp(self.layernorm(pooled))
        return embedding


def _stored_names(name: str) -> list[str]:
    """The stored tensors that make up one of ours. Query, key and value are stored apart."""
    stored = "vision_model." + ".".join(STORED_NAMES.get(part, part) for part in name.split("."))
    if ".in_proj." not in stored:
        return [stored]
    return [stored.replace(".in_proj.", f".{part}_proj.") for part in "qkv"]
