"""The speaker that we train: a frozen image encoder in front of the LSTM decoder."""

import copy
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import torch
from PIL.Image import Image
from torch import Tensor

from rsa_caption.devices import has_int8
from rsa_caption.digests import weights_digest
from rsa_caption.errors import InputError
from rsa_caption.features.timm_encoder import TimmEncoder
from rsa_caption.speakers.checkpoint import Checkpoint
from rsa_caption.speakers.lstm import Int8Product, LSTMState, Product
from rsa_caption.speakers.protocol import Batching


class LSTMSpeaker:
    """A checkpoint behind the `Speaker` protocol. Its weights must not change while in use."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        device: torch.device,
        encoder_folder: Path | None = None,
        exact: bool = True,
        compiled: bool = False,
    ) -> None:
        self.vocabulary = checkpoint.vocabulary
        self._compiled = compiled
        self.encoder = TimmEncoder(checkpoint.encoder, device, encoder_folder, exact)
        self.decoder = self._starter = checkpoint.decoder.to(device).eval()
        rounds, self.settings = not exact and has_int8(device), dict[str, str]()
        with torch.no_grad():
            self._symbol_gates = self.decoder.symbol_gates()
            weight = self.decoder.get_parameter("lstm.weight_hh_l0")
            self._recurrent = (Int8Product if rounds else Product)(weight)
        if rounds:  # rounding magnifies float32's last digit, which varies with the batch's size
            self._starter = copy.deepcopy(self.decoder).double()
        self.precision = str(self.encoder.dtype).removeprefix("torch.") + "+int8" * rounds

    @cached_property
    def digest(self) -> str:
        return weights_digest(self.decoder)

    def embed(self, features: Tensor) -> Tensor:
        return self.decoder.standardise(features)

    look = embed  # its earlier name, which programs may use

    def batching(self, features: Tensor) -> Batching:
        return Batching(compiled=self._compiled)

    def encode(self, pictures: Sequence[Image]) -> Tensor:
        return self.encoder(pictures)

    @torch.no_grad()
    def start(self, features: Tensor) -> LSTMState:
        if features.shape[1:] != (self.decoder.sizes.features,):
            raise InputError(
                f"features must have the shape [image, {self.decoder.sizes.features}], "
                f"not {list(features.shape)}"
            )
        return self._starter.start(features, self._symbol_gates)

    @torch.no_grad()
    def step(self, state: LSTMState, symbols: Tensor) -> tuple[Tensor, LSTMState]:
        logits, state = self.decoder.step(state, symbols, self._recurrent)
        return logits.log_softmax(dim=-1, dtype=torch.float32), state

    def reorder(self, state: LSTMState, rows: Tensor) -> LSTMState:
        hidden, cell, image = (part.index_select(0, rows) for part in state[:3])
        return state._replace(hidden=hidden, cell=cell, image=image)
