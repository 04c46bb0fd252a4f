"""The speaker that we train: a frozen image encoder in front of the LSTM decoder."""

from collections.abc import Sequence
from pathlib import Path

import torch
from PIL.Image import Image
from torch import Tensor

from rsa_caption.errors import InputError
from rsa_caption.speakers.checkpoint import Checkpoint
from rsa_caption.speakers.encoder import Encoder
from rsa_caption.speakers.lstm import LSTMState


class LSTMSpeaker:
    """A checkpoint behind the `Speaker` protocol. Its weights must not change while in use."""

    def __init__(
        self, checkpoint: Checkpoint, device: torch.device, encoder_folder: Path | None = None
    ) -> None:
        self.vocabulary = checkpoint.vocabulary
        self.encoder = Encoder(checkpoint.encoder, device, encoder_folder)
        self.decoder = checkpoint.decoder.to(device).eval()
        with torch.no_grad():
            self._symbol_gates = self.decoder.symbol_gates()

    def encode(self, pictures: Sequence[Image]) -> Tensor:
        return self.encoder(pictures)

    @torch.no_grad()
    def start(self, features: Tensor) -> LSTMState:
        if features.shape[1:] != (self.decoder.sizes.features,):
            raise InputError(
                f"features must have the shape [image, {self.decoder.sizes.features}], "
                f"not {list(features.shape)}"
            )
        return self.decoder.start(features, self._symbol_gates)

    @torch.no_grad()
    def step(self, state: LSTMState, symbols: Tensor) -> tuple[Tensor, LSTMState]:
        logits, state = self.decoder.step(state, symbols)
        return logits.log_softmax(dim=-1, dtype=torch.float32), state

    def reorder(self, state: LSTMState, rows: Tensor) -> LSTMState:
        hidden, cell, image = (part.index_select(0, rows) for part in state[:3])
        return state._replace(hidden=hidden, cell=cell, image=image)
