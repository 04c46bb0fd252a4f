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
from rsa_caption.features.packing import precision_of
from rsa_caption.features.timm_encoder import TimmEncoder
from rsa_caption.speakers.checkpoint import Checkpoint
from rsa_caption.speakers.lexicon import ROUGH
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
        self.lexicon = checkpoint.lexicon or ROUGH
        self._compiled = compiled
        self._familiarity = checkpoint.familiarity
        self._tuned = checkpoint.tuned_weights
        self.encoder = TimmEncoder(
            checkpoint.encoder, device, encoder_folder, exact, self._tuned, allow_int8=not exact
        )
        self.decoder = checkpoint.decoder.to(device).eval()
        self.settings: dict[str, str] = {}
        self.precision = precision_of(self.encoder.dtype, self.encoder.int8)
        with torch.no_grad():
            self._symbol_gates = self.decoder.symbol_gates()

        recurrent_weight = self.decoder.get_parameter("lstm.weight_hh_l0").detach()
        self._recurrent: Product
        if not exact and has_int8(device):
            self.precision += "+int8"
            self._recurrent = Int8Product(recurrent_weight)
            # The last digit of a float32 product varies with the batch size, and quantising
            # magnifies that. Starting in float64 keeps a caption independent of its batch.
            self._start_decoder = copy.deepcopy(self.decoder).double()
        else:
            self._recurrent = Product(recurrent_weight)
            self._start_decoder = self.decoder

    @cached_property
    def digest(self) -> str:
        also = [self._tuned[name] for name in sorted(self._tuned)]
        if (lexicon := self.lexicon).reading:
            also += [lexicon.bias, *lexicon.reading, torch.tensor([lexicon.s0_weight])]
        return weights_digest(self.decoder, also=also)

    def embed(self, features: Tensor) -> Tensor:
        return self.decoder.standardise(features)

    def is_unfamiliar(self, features: Tensor) -> list[bool]:
        if self._familiarity is None:
            return [False] * len(features)
        return self._familiarity.is_unfamiliar(self.embed(features)).tolist()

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
        return self._start_decoder.start(features, self._symbol_gates)

    @torch.no_grad()
    def step(self, state: LSTMState, symbols: Tensor) -> tuple[Tensor, LSTMState]:
        logits, state = self.decoder.step(state, symbols, self._recurrent)
        return logits.log_softmax(dim=-1, dtype=torch.float32), state

    def reorder(self, state: LSTMState, rows: Tensor) -> LSTMState:
        return state._replace(
            hidden=state.hidden.index_select(0, rows),
            cell=state.cell.index_select(0, rows),
            image=state.image.index_select(0, rows),
        )
