"""Learned RSA's speakers and listeners for a batch of games, as functions of the weights.

`learned.py` has the equations, and `encoding.py` makes the batches.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rsa_caption.attributes.messages import Messages
from rsa_caption.rsa import literal_listener, pragmatic_speaker

Block = NDArray[np.float64]  # some of a sparse map's entries, [entry, (feature, column, value)]


class Linear:
    """A sparse linear function of the weights."""

    def __init__(self, blocks: Sequence[Sequence[Sequence[Block]]], width: int) -> None:
        """From each game's rows of blocks. The function's result is [game, row, `width`]."""
        rows = [row for game in blocks for row in game]
        entries = np.concatenate([np.empty((0, 3)), *(block for row in rows for block in row)])
        features, columns, values = entries.T
        starts = np.repeat(np.arange(len(rows)) * width, [sum(map(len, row)) for row in rows])
        self.features = features.astype(np.int64)
        self.places = starts + columns.astype(np.int64)  # in the flattened result
        self.values = values.astype(np.float32)
        self.shape = len(blocks), len(blocks[0]), width

    def __call__(self, weights: Tensor) -> Tensor:
        tensor = partial(torch.as_tensor, device=weights.device)
        parts = weights.index_select(0, tensor(self.features)) * tensor(self.values)
        total = weights.new_zeros(math.prod(self.shape))
        return total.scatter_add(0, tensor(self.places), parts).view(self.shape)

    def compact(self, weights: Tensor) -> Tensor:
        """The result or, with no entries, zeros that broadcast to it and need no gradient."""
        return self(weights) if len(self.features) else weights.new_zeros(1, 1, self.shape[-1])


class Batch(NamedTuple):
    """Trials whose games have equally many referents, and the same pattern of messages.

    Games that differ only in their costs, as two speakers' do, share a scene, which is scored once.
    """

    trials: list[int]  # their numbers in the list that was encoded
    games: list[int]  # each trial's
    said: list[int]  # each trial's description among the messages, if it was asked for
    messages: Messages
    depth: int
    scenes: Tensor  # each game's
    by_term: Linear  # [scene, referent, term]
    by_message: Linear  # [scene, referent, message]
    costs: Linear  # [game, 1, term]
    barred: Tensor  # [game, 1, message]: a great cost for the messages that are not on offer
    prior: Linear  # [game, referent, 1]

    def literal_layer(self, weights: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Log S0 [game, referent, message], C [game, 1, message] and log P [game, referent]."""
        terms = self.messages.terms.to(weights)
        scores = self.by_term(weights) @ terms + self.by_message.compact(weights)
        scores = scores.index_select(0, self.scenes.to(weights.device))
        costs = self.costs.compact(weights) @ terms + self.barred.to(weights)
        return (scores - costs).log_softmax(dim=-1), costs, self.prior.compact(weights)[..., 0]

    def top_speaker(self, weights: Tensor) -> Tensor:
        """The log-probabilities [game, message] that the last speaker gives for the target."""
        speaker, costs, prior = self.literal_layer(weights)
        for layer in range(1, self.depth + 1):
            listener = literal_listener(speaker, prior)
            if layer == self.depth:
                listener = listener[:, :1]  # no listener follows, so only the target is needed
            speaker = pragmatic_speaker(-costs, listener, alpha=1)
        return speaker[:, 0]

    def likelihood(self, weights: Tensor) -> Tensor:
        """The log-probability of each trial's description."""
        return self.top_speaker(weights)[self.games, self.said]
