"""The LSTM decoder, for characters and words alike."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding, embedding_bag, layer_norm, linear

Dropout = Callable[[Tensor], Tensor]

INT8_MAX = 127


def no_dropout(values: Tensor) -> Tensor:
    return values


@dataclass(frozen=True)
class LSTMSizes:
    """Widths of the encoder's features, their summary, a symbol's embedding and the LSTM."""

    features: int
    summary: int
    embedding: int
    hidden: int


class LSTMState(NamedTuple):
    """What changes from row to row, then tables that all rows share."""

    hidden: Tensor  # [row, hidden]
    cell: Tensor  # [row, hidden], stored as twice the cell state; see `LSTMDecoder.step`
    image: Tensor  # [row], the index of each row's image in the two tables below
    gate_shares: Tensor  # [image + symbol, 4 * hidden], what each input adds to the gates
    image_readout: Tensor  # [image, embedding]


class Product:
    """The recurrent product, held apart from `nn.LSTM`, which `torch.compile` refuses."""

    def __init__(self, weight: Tensor) -> None:
        self._weight = weight.detach().T

    def add_to(self, gates: Tensor, hidden: Tensor) -> None:
        gates.addmm_(hidden, self._weight)


class Int8Product(Product):
    """The recurrent product quantised to int8: with VNNI, up to five times as fast.

    An LSTM's output lies between -1 and 1, so one scale fits all rows, and a row's result does not
    depend on the others.
    """

    def __init__(self, weight: Tensor) -> None:
        weight_scale = weight.abs().amax(dim=1).clamp(min=1e-9) / INT8_MAX  # [gate]
        self._weight = (weight.T / weight_scale).round().to(torch.int8)
        self._scale = weight_scale / INT8_MAX  # undoes the scaling of weights and of inputs

    def add_to(self, gates: Tensor, hidden: Tensor) -> None:
        quantised = hidden.mul(INT8_MAX).round_().to(torch.int8)
        product = torch._int_mm(quantised, self._weight)
        gates.addcmul_(product.float(), self._scale)


class LSTMDecoder(nn.Module):
    """An LSTM that sees a summary of the image at every step, in its gates and its readout.

    `forward` scores whole captions for training. `start`, `step` and `reorder` compute the same
    function a symbol at a time, with the image's and the symbol's share of the gates looked up.
    """

    feature_mean: Tensor
    feature_scale: Tensor

    def __init__(self, symbols: int, sizes: LSTMSizes) -> None:
        super().__init__()
        self.sizes = sizes
        self.register_buffer("feature_mean", torch.zeros(sizes.features))
        self.register_buffer("feature_scale", torch.ones(sizes.features))
        self.project = nn.Linear(sizes.features, sizes.summary)
        self.embed = nn.Embedding(symbols, sizes.embedding)  # also the output layer
        self.lstm = nn.LSTM(sizes.embedding + sizes.summary, sizes.hidden, batch_first=True)
        self.readout = nn.Linear(sizes.hidden, sizes.embedding)
        self.image_readout = nn.Linear(sizes.summary, sizes.embedding, bias=False)
        self.bias = nn.Parameter(torch.zeros(symbols))
        nn.init.normal_(self.embed.weight, std=sizes.embedding**-0.5)
        nn.init.zeros_(self.image_readout.weight)

    def fit_features(self, features: Tensor) -> None:
        """Measure the training features [image, feature], to standardise all later ones."""
        spread, mean = torch.std_mean(features, dim=0, correction=0)
        self.feature_mean.copy_(mean)
        self.feature_scale.copy_(spread + 0.1 * spread.mean() + 1e-3)  # some never vary

    def standardise(self, features: Tensor) -> Tensor:
        """Features [image, feature] with zero mean and about unit spread."""
        return (features - self.feature_mean) / self.feature_scale

    def summarise(self, features: Tensor, drop: Dropout = no_dropout) -> Tensor:
        """All that the LSTM knows of each image, [image, summary]."""
        summary = self.project(drop(self.standardise(features)))
        # Halved, so that the image does not outweigh the symbol's embedding in the gates.
        return 0.5 * layer_norm(summary, summary.shape[-1:])

    def forward(self, summary: Tensor, symbols: Tensor, drop: Dropout = no_dropout) -> Tensor:
        """Next-symbol logits [caption, position, symbol] after symbols [caption, position]."""
        summary = summary.unsqueeze(1)
        embedded = drop(self._inputs(symbols))
        at_each_position = summary.expand(-1, symbols.size(1), -1)
        hidden, _ = self.lstm(torch.cat([embedded, at_each_position], dim=-1))
        return self._logits(drop(hidden), self.image_readout(summary))

    def start(self, features: Tensor, symbol_gates: Tensor) -> LSTMState:
        """A float32 state of zeros for each image [image, feature], given `symbol_gates()`."""
        summary = self.summarise(features)
        to_gates = self._lstm_weight("weight_ih")[:, self.sizes.embedding :]
        bias = self._lstm_weight("bias_ih") + self._lstm_weight("bias_hh")
        image_gates = linear(summary, to_gates, bias).float()
        zeros = image_gates.new_zeros(len(summary), self.sizes.hidden)
        return LSTMState(
            hidden=zeros,
            cell=zeros,
            image=torch.arange(len(summary), device=summary.device),
            gate_shares=torch.cat([image_gates, symbol_gates]),
            image_readout=self.image_readout(summary).float(),
        )

    def symbol_gates(self) -> Tensor:
        """Each symbol's share of the gates, [symbol, 4 * hidden]."""
        symbols = torch.arange(len(self.bias), device=self.bias.device)
        to_gates = self._lstm_weight("weight_ih")[:, : self.sizes.embedding]
        return linear(self._inputs(symbols), to_gates)

    def step(
        self, state: LSTMState, symbols: Tensor, recurrent: Product
    ) -> tuple[Tensor, LSTMState]:
        """Next-symbol logits [row, symbol] after each row's latest symbol. Not differentiable."""
        # In `gate_shares` the symbols come after the images.
        image_count = len(state.image_readout)
        image_and_symbol = torch.stack([state.image, image_count + symbols], dim=1)
        gates = embedding_bag(image_and_symbol, state.gate_shares, mode="sum")
        recurrent.add_to(gates, state.hidden)

        # On a CPU one sigmoid over all four gates, in place, is much faster than a tanh beside it.
        # So tanh(x) is computed as 2 (sigmoid(2x) - 1/2), and the cell is kept doubled.
        input_gate, forget_gate, candidate, output_gate = gates.chunk(4, dim=-1)  # as in nn.LSTM
        candidate.mul_(2)
        gates.sigmoid_()
        half_tanh_candidate = candidate.sub_(0.5)
        cell = (forget_gate * state.cell).addcmul_(input_gate, half_tanh_candidate, value=4)
        half_tanh_cell = cell.sigmoid().sub_(0.5)
        hidden = half_tanh_cell.mul_(output_gate).mul_(2)
        logits = self._logits(hidden, embedding(state.image, state.image_readout))
        return logits, state._replace(hidden=hidden, cell=cell)

    def _lstm_weight(self, name: str) -> Tensor:
        weight: Tensor = getattr(self.lstm, f"{name}_l0")
        return weight

    def _inputs(self, symbols: Tensor) -> Tensor:
        embedded: Tensor = self.embed(symbols)
        return embedded * math.sqrt(self.sizes.embedding)

    def _logits(self, hidden: Tensor, image_readout: Tensor) -> Tensor:
        return linear(self.readout(hidden) + image_readout, self.embed.weight, self.bias)
