"""Learned RSA's speakers and listeners for a batch of games, as functions of the weights.

`learned.py` has the equations, and `encoding.py` makes the batches.
"""

import math
from typing import NamedTuple

from torch import Tensor

from rsa_caption.attributes.messages import Messages
from rsa_caption.rsa import literal_listener, pragmatic_speaker


class Linear(NamedTuple):
    """A sparse linear function of the weights."""

    features: Tensor
    places: Tensor  # in the flattened result
    values: Tensor
    shape: tuple[int, ...]

    def __call__(self, weights: Tensor) -> Tensor:
        used = weights.index_select(0, self.features.to(weights.device))
        parts = used * self.values.to(weights)
        total = weights.new_zeros(math.prod(self.shape))
        return total.scatter_add(0, self.places.to(weights.device), parts).view(self.shape)


class Batch(NamedTuple):
    """Games with equally many referents, and the same pattern of messages.

    Games that differ only in their costs, as two speakers' do, share a scene, which is scored once.
    """

    messages: Messages
    depth: int
    by_term: Linear  # [scene, referent, term]
    by_message: Linear | None  # [scene, referent, message]
    scenes: Tensor | None  # each game's scene, if some games share one
    costs: Linear | None  # [game, 1, term]
    prior: Linear | None  # [game, referent, 1]
    barred: Tensor | None  # [game, 1, message]

    def literal_layer(self, weights: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Log S0 [game, referent, message], C [game, 1, message] and log P [game, referent].

        P is not normalised. An axis that a value does not vary on may have size 1.
        """
        terms = self.messages.terms.to(weights)
        scores = self.by_term(weights) @ terms
        if self.by_message is not None:
            scores = scores + self.by_message(weights)
        if self.scenes is not None:
            scores = scores.index_select(0, self.scenes.to(weights.device))
        costs = scores.new_zeros(1, 1, 1) if self.costs is None else self.costs(weights) @ terms
        if self.barred is not None:
            costs = costs + self.barred.to(weights)
        if self.costs is not None or self.barred is not None:
            scores = scores - costs
        prior = scores.new_zeros(1, 1) if self.prior is None else self.prior(weights)[..., 0]
        return scores.log_softmax(dim=-1), costs, prior

    def top_speaker(self, weights: Tensor) -> Tensor:
        """The log-probabilities [game, message] that the last speaker gives for the target."""
        speaker, costs, prior = self.literal_layer(weights)
        message_prior = -costs
        for layer in range(1, self.depth + 1):
            listener = literal_listener(speaker, prior)
            if layer == self.depth:
                listener = listener[:, :1]  # no listener follows, so only the target is needed
            speaker = pragmatic_speaker(message_prior, listener, alpha=1)
        return speaker.select(1, 0)


class EncodedTrials(NamedTuple):
    """Some trials, and the batch that holds their games."""

    batch: Batch
    trials: list[int]  # their numbers in the list that was encoded
    games: list[int]  # each one's game
    said: Tensor  # each one's description, if asked for, in the flattened [game, message]

    def likelihood(self, weights: Tensor) -> Tensor:
        """The log-probability of each trial's description."""
        return self.batch.top_speaker(weights).take(self.said.to(weights.device))
