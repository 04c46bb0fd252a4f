"""Attention among a picture's patches, for a processor with bfloat16 products but no AMX.

There torch's fused kernel runs no faster than in float32, and takes two fifths of a vision
encoder's time. Two plain products take half as long.
"""

from typing import Any

import torch
from torch import Tensor
from transformers import AttentionInterface

from rsa_caption.devices import has_amx

NAME = "rsa_caption_by_head"


def attend_by_head(encoder: Any, dtype: torch.dtype) -> None:
    """Give a transformers vision encoder this attention, if it is faster there.

    The encoder must be given whole squares, since no padding is masked.
    """
    if encoder.device.type == "cpu" and dtype == torch.bfloat16 and not has_amx():
        AttentionInterface.register(NAME, by_head)
        encoder.set_attn_implementation(NAME)


def by_head(
    module: Any, query: Tensor, key: Tensor, value: Tensor, mask: None, scaling: float, **_: Any
) -> tuple[Tensor, None]:
    """From [image, head, patch, feature] to [image, patch, head, feature].

    One head's scores fit in the processor's cache, where all of theirs would not.
    """
    query = query * scaling
    # The softmax ignores a shift of the keys, and smaller scores lose less to rounding.
    key = key - key.mean(dim=2, keepdim=True)
    heads = zip(query.flatten(0, 1), key.flatten(0, 1), value.flatten(0, 1), strict=True)
    mixed = torch.stack([(q @ k.T).softmax(dim=-1) @ v for q, k, v in heads])
    return mixed.view(query.shape).transpose(1, 2), None
