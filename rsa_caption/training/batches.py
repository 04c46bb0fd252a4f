"""Captions as tensors, in batches of similar length."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from rsa_caption.devices import send
from rsa_caption.speakers.vocabulary import Vocabulary
from rsa_caption.training.corpus import Split

BATCHES_IN_POOL = 50  # sorting within pools, not overall, gives each epoch new batches


class Batch(NamedTuple):
    """Padded captions, from the start symbol to the end symbol, with their images."""

    features: Tensor  # [caption, feature]
    symbols: Tensor  # [caption, position]
    captions: list[str]


class Batches:
    """A split, ready to be drawn from."""

    def __init__(self, split: Split, vocabulary: Vocabulary) -> None:
        self._split = split
        self._symbols = [
            torch.tensor([vocabulary.start, *vocabulary.encode(caption), vocabulary.end])
            for caption in split.captions
        ]
        self.lengths = torch.tensor([len(symbols) - 1 for symbols in self._symbols])

    def plan(self, size: int, seed: int) -> list[list[int]]:
        """Every caption's index once, in shuffled batches that need little padding."""
        generator = torch.Generator().manual_seed(seed)
        shuffled = torch.randperm(len(self.lengths), generator=generator)
        batches = [
            batch.tolist()
            for pool in shuffled.split(size * BATCHES_IN_POOL)
            for batch in pool[self.lengths[pool].argsort(stable=True)].split(size)
        ]
        return [batches[index] for index in torch.randperm(len(batches), generator=generator)]

    def take(self, indices: Sequence[int], device: torch.device) -> Batch:
        """The batch of these captions."""
        features = self._split.features[self._split.image[list(indices)]]
        symbols = pad_sequence([self._symbols[i] for i in indices], True, Vocabulary.pad)
        captions = [self._split.captions[index] for index in indices]
        return Batch(send(features, device), send(symbols, device), captions)
