"""The LSTM decoder, for characters and words alike."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm, linear

Dropout = Callable[[Tensor], Tensor]


def no_dropout(values: Tensor) -> Tensor:
    return values


@dataclass(frozen=True)
class LSTMSizes:
    """Widths of the encoder's features, their summary, a symbol's embedding and the LSTM."""

    features: int
    summary: int
    embedding: int
    hidden: int


class LSTMDecoder(nn.Module):
    """An LSTM that sees a summary of the image at every step, in its gates and its readout.

    It scores whole captions, for training. `LSTMSpeaker` computes the same a symbol at a time.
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
        embedded = drop(self.inputs(symbols))
        at_each_position = summary.expand(-1, symbols.size(1), -1)
        hidden, _ = self.lstm(torch.cat([embedded, at_each_position], dim=-1))
        readout = self.readout(drop(hidden)) + self.image_readout(summary)
        return linear(readout, self.embed.weight, self.bias)

    def inputs(self, symbols: Tensor) -> Tensor:
        """What the LSTM is fed for each symbol, [..., embedding]."""
        embedded: Tensor = self.embed(symbols)
        return embedded * math.sqrt(self.sizes.embedding)
