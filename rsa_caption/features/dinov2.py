"""DINOv2 from its makers' own repository, whose weights are named for transformers, not timm."""

import re
from typing import Any

import timm
import torch
from timm.layers import resample_abs_pos_embed
from torch import Tensor

from rsa_caption.errors import InputError

NAME, TIMM_NAME = "facebook/dinov2-small", "vit_small_patch14_dinov2"
PATCH, SIZE = 14, 196  # pixels; at this size it costs about as much as a ResNet-50 at 224

RENAMED = {
    "embeddings.cls_token": "cls_token",
    "embeddings.position_embeddings": "pos_embed",
    "embeddings.patch_embeddings.projection": "patch_embed.proj",
    "encoder.layer": "blocks",
    "attention.attention": "attn",
    "attention.output.dense": "attn.proj",
    "layer_scale": "ls",
    "lambda1": "gamma",
    "layernorm": "norm",
}


def build(weights: dict[str, Tensor], size: int) -> Any:
    """timm's network for pictures of `size` pixels, with these weights."""
    if size % PATCH:
        raise InputError(f"the encoder {NAME} takes a size that is a multiple of {PATCH}")
    old_names = re.compile("|".join(map(re.escape, RENAMED)))
    state = {old_names.sub(lambda old: RENAMED[old[0]], key): w for key, w in weights.items()}
    for query in [key for key in state if ".query." in key]:
        parts = [state.pop(query.replace("query", part)) for part in ("query", "key", "value")]
        state[query.replace("query", "qkv")] = torch.cat(parts)
    state.pop("embeddings.mask_token", None)
    state["pos_embed"] = resample_abs_pos_embed(
        state["pos_embed"], [size // PATCH] * 2, antialias=False
    )
    with torch.device("meta"):  # skips the random initialisation
        network = timm.create_model(TIMM_NAME, img_size=size)
    network.load_state_dict(state, assign=True)
    return network
