"""The LSTM decoder, for characters and words alike."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding, embedding_bag, layer_norm, linear

Dropout = Callable[[Tensor], Tensor]  # `torch.positive` drops nothing


@dataclass(frozen=True)
class LSTMSizes:
    """Widths of the encoder's features, their summary, a symbol's embedding and the memory."""

    features: int
    summary: int
    embedding: int
    hidden: int


class LSTMState(NamedTuple):
    """What changes from row to row, then tables that all rows share."""

    hidden: Tensor  # [row, hidden]
    cell: Tensor  # [row, hidden], doubled, ready for the sigmoid that stands for its tanh
    image: Tensor  # [row], into the two tables
    gate_shares: Tensor  # [image + symbol, 4 * hidden]
    image_readout: Tensor  # [image, embedding]


class Product:
    """The recurrent product, held apart from `nn.LSTM`, which `torch.compile` refuses."""

    def __init__(self, weight: Tensor) -> None:
        self._weight = weight.detach().T

    def add_to(self, gates: Tensor, hidden: Tensor) -> None:
        gates.addmm_(hidden, self._weight)


class Int8Product(Product):
    """The recurrent product in whole numbers: with VNNI, up to five times as fast.

    An LSTM's output lies between -1 and 1, so one scale fits all rows, and a row's result does not
    depend on the others.
    """

    def __init__(self, weight: Tensor) -> None:
        unit = weight.abs().amax(dim=1).clamp(min=1e-9) / 127
        self._weight, self._scale = (weight.T / unit).round().to(torch.int8), unit / 127

    def add_to(self, gates: Tensor, hidden: Tensor) -> None:
        product = torch._int_mm(hidden.mul(127).round_().to(torch.int8), self._weight)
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

    def summarise(self, features: Tensor, drop: Dropout = torch.positive) -> Tensor:
        """All that the LSTM knows of each image, [image, summary]."""
        summary = self.project(drop(self.standardise(features)))
        return 0.5 * layer_norm(summary, summary.shape[-1:])  # halved, not to drown the symbol

    def forward(self, summary: Tensor, symbols: Tensor, drop: Dropout = torch.positive) -> Tensor:
        """Next-symbol logits [caption, position, symbol] after symbols [caption, position]."""
        summary = summary.unsqueeze(1)
        embedded = drop(self._inputs(symbols))
        hidden, _ = self.lstm(torch.cat([embedded, summary.expand(-1, symbols.size(1), -1)], -1))
        return self._logits(drop(hidden), self.image_readout(summary))

    def start(self, features: Tensor, symbol_gates: Tensor) -> LSTMState:
        """An empty float32 memory for each image [image, feature], given `symbol_gates()`."""
        summary = self.summarise(features)
        to_gates = self._lstm_weight("weight_ih")[:, self.sizes.embedding :]
        bias = self._lstm_weight("bias_ih") + self._lstm_weight("bias_hh")
        shares = torch.cat([linear(summary, to_gates, bias).float(), symbol_gates])
        empty = shares.new_zeros(len(summary), self.sizes.hidden)
        image = torch.arange(len(summary), device=summary.device)
        return LSTMState(empty, empty, image, shares, self.image_readout(summary).float())

    def symbol_gates(self) -> Tensor:
        """Each symbol's share of the gates, [symbol, 4 * hidden]."""
        symbols = torch.arange(len(self.bias), device=self.bias.device)
        to_gates = self._lstm_weight("weight_ih")[:, : self.sizes.embedding]
        return linear(self._inputs(symbols), to_gates)

    def step(
        self, state: LSTMState, symbols: Tensor, recurrent: Product
    ) -> tuple[Tensor, LSTMState]:
        """Next-symbol logits [row, symbol] after each row's latest symbol. Not differentiable."""
        both = torch.stack([state.image, symbols + len(state.image_readout)], dim=1)
        gates = embedding_bag(both, state.gate_shares, mode="sum")
        recurrent.add_to(gates, state.hidden)
        write, keep, update, show = gates.chunk(4, dim=-1)  # in torch.nn.LSTM's order
        # tanh(x) = 2 sigmoid(2x) - 1, and one sigmoid in place is much the faster on a CPU.
        update.mul_(2)
        gates.sigmoid_()
        cell = (keep * state.cell).addcmul_(write, update.sub_(0.5), value=4)
        hidden = cell.sigmoid().sub_(0.5).mul_(show).mul_(2)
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
