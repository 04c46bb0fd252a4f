"""The speaker that we train: a frozen image encoder in front of the LSTM decoder."""

import copy
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import torch
from PIL.Image import Image
from torch import Tensor, nn
from torch.nn.functional import linear

from rsa_caption.devices import has_onednn, without_weights
from rsa_caption.digests import weights_digest
from rsa_caption.errors import InputError
from rsa_caption.features.packing import packed, precision_of
from rsa_caption.features.timm_encoder import TimmEncoder
from rsa_caption.speakers.checkpoint import Checkpoint
from rsa_caption.speakers.lexicon import ROUGH
from rsa_caption.speakers.protocol import Batching

BLOCK = 256  # rows whose gates a processor keeps in its cache

Layer = Callable[[Tensor], Tensor]


class LSTMState(NamedTuple):
    """A batch of rows. Reordering changes only `rows`, so rows may share one memory."""

    rows: Tensor  # [row], each row's memory
    hidden: Tensor  # [memory, hidden]
    cell: Tensor  # [memory, hidden], twice the cell state; see `_through_gates`
    image: Tensor  # [memory], into the two tables below
    image_gates: Tensor  # [image, 4 * hidden], what each image adds to the gates
    image_readout: Tensor  # [image, embedding]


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
        self._fixed_shapes = compiled or device.type != "cpu"
        self._int8 = not (exact or compiled) and has_onednn(device, torch.float32)

        lstm = {name: weight.detach() for name, weight in self.decoder.lstm.named_parameters()}
        sizes = self.decoder.sizes
        by_symbol, self._by_image = lstm["weight_ih_l0"].split([sizes.embedding, sizes.summary], 1)
        inputs = self.decoder.inputs(torch.arange(len(self.vocabulary), device=device)).detach()
        self._symbol_gates = linear(inputs, by_symbol, lstm["bias_ih_l0"] + lstm["bias_hh_l0"])
        self._start_decoder = self.decoder
        if self._int8:
            self.precision += "+int8"
            # The last digit of a float32 product varies with the batch size, and quantising
            # magnifies that. Starting in float64 keeps a caption independent of its batch.
            self._start_decoder = copy.deepcopy(self.decoder).double()

    def __getstate__(self) -> dict[str, Any]:
        """A copy packs its own weights, since packed ones can be neither copied nor pickled."""
        packed_layers = ("_recurrent", "_output")
        return {name: value for name, value in vars(self).items() if name not in packed_layers}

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
        summary = self._start_decoder.summarise(features)
        images = torch.arange(len(features), device=features.device)
        zeros = torch.zeros(len(features), self.decoder.sizes.hidden, device=features.device)
        gates = linear(summary, self._by_image.to(summary.dtype)).float()
        readout = self._start_decoder.image_readout(summary).float()
        return LSTMState(images, zeros, zeros, images, gates, readout)

    @torch.no_grad()
    def step(self, state: LSTMState, symbols: Tensor) -> tuple[Tensor, LSTMState]:
        hidden = state.hidden.new_empty(len(symbols), state.hidden.size(1))
        cell = torch.empty_like(hidden)
        for block in [slice(None)] if self._fixed_shapes else _blocks(len(symbols)):
            rows = state.rows[block]
            gates = self._gates(state, rows, symbols[block])
            _through_gates(gates, state.cell.index_select(0, rows), cell[block], hidden[block])
        image = state.image[state.rows]
        readout = self.decoder.readout(hidden) + state.image_readout.index_select(0, image)
        s0 = self._output(readout).float()
        torch.log_softmax(s0, dim=-1, out=s0)  # for words, a second table would leave the cache
        rows = torch.arange(len(symbols), device=symbols.device)
        return s0, state._replace(rows=rows, hidden=hidden, cell=cell, image=image)

    def reorder(self, state: LSTMState, rows: Tensor) -> LSTMState:
        return state._replace(rows=state.rows[rows])

    @cached_property
    def _recurrent(self) -> Layer:
        return _layer(self.decoder.get_parameter("lstm.weight_hh_l0"), None, self._int8)

    @cached_property
    def _output(self) -> Layer:
        is_wide = self.vocabulary.level == "word"  # for characters, integers would save nothing
        return _layer(self.decoder.embed.weight, self.decoder.bias, self._int8 and is_wide)

    def _gates(self, state: LSTMState, rows: Tensor, symbols: Tensor) -> Tensor:
        """The gates [row, 4 * hidden]. Neighbours that share a memory share its product too."""
        memories, places = rows, None
        if not self._fixed_shapes:
            memories, places = rows.unique_consecutive(return_inverse=True)
        gates = self._recurrent(state.hidden.index_select(0, memories)).float()
        gates += state.image_gates.index_select(0, state.image[memories])
        if places is not None:
            gates = gates.index_select(0, places)
        return gates.add_(self._symbol_gates.index_select(0, symbols))


def _layer(weight: Tensor, bias: Tensor | None, int8: bool) -> Layer:
    if not int8:
        return partial(linear, weight=weight, bias=bias)
    with without_weights():
        layer = nn.Linear(weight.size(1), weight.size(0), bias=False)
    layer.weight = nn.Parameter(weight)
    layer.register_parameter("bias", None if bias is None else nn.Parameter(bias))
    return packed(layer, torch.float32, int8)


def _blocks(rows: int) -> list[slice]:
    return [slice(first, first + BLOCK) for first in range(0, rows, BLOCK)]


def _through_gates(gates: Tensor, cell: Tensor, new_cell: Tensor, new_hidden: Tensor) -> None:
    """Fill in an LSTM's next cell and output.

    On a CPU one sigmoid over all four gates, in place, is much faster than a tanh beside it. So
    tanh(x) is computed as 2 (sigmoid(2x) - 1/2), and the cell is kept doubled.
    """
    input_gate, forget_gate, candidate, output_gate = gates.chunk(4, dim=-1)  # as in nn.LSTM
    candidate.mul_(2)
    gates.sigmoid_()
    half_tanh_candidate = candidate.sub_(0.5)
    torch.mul(forget_gate, cell, out=new_cell).addcmul_(input_gate, half_tanh_candidate, value=4)
    half_tanh_cell = torch.sigmoid(new_cell, out=new_hidden).sub_(0.5)
    half_tanh_cell.mul_(output_gate).mul_(2)
