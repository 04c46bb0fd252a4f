"""Running a model's output layer apart from the model, so that few rows need all their logits."""

from typing import Any

import torch
from torch import Tensor, nn

from rsa_caption.features.packing import packed
from rsa_caption.speakers.pretrained.adapter import Adapter

SOFT_CAP = "final_logit_softcapping"  # in the configs of Gemma's relatives


class OutputLayer:
    """The layer, and the soft cap that may follow it.

    Both are taken off the model, whose `logits` are then its last hidden states.
    """

    def __init__(self, adapter: Adapter) -> None:
        self._model = adapter.model
        self._linear: Any = adapter.language_model.get_output_embeddings()
        self._name = next(
            name for name, part in self._model.named_modules() if part is self._linear
        )
        self._text_config = self._model.config.get_text_config()
        self._cap: float | None = getattr(self._text_config, SOFT_CAP, None)
        self._give_the_model(nn.Identity(), cap=None)

    def put_back(self) -> None:
        self._give_the_model(self._linear, self._cap)

    def speed_up(self, dtype: torch.dtype, int8: bool) -> None:
        self._linear = packed(self._linear, dtype, int8)

    @torch.no_grad()
    def log_s0(self, hidden: Tensor) -> Tensor:
        logits: Tensor = self._linear(hidden)
        if self._cap is not None:
            logits = self._cap * torch.tanh(logits / self._cap)
        return logits.log_softmax(dim=-1, dtype=torch.float32)

    def _give_the_model(self, layer: nn.Module, cap: float | None) -> None:
        self._model.set_submodule(self._name, layer)
        if self._cap is not None:
            setattr(self._text_config, SOFT_CAP, cap)
