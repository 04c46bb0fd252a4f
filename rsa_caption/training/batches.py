"""Captions as tensors, in batches of similar length."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from rsa_caption.devices import send
from rsa_caption.speakers.vocabulary import TrainableVocabulary
from rsa_caption.training.corpus import Split

BATCHES_IN_POOL = 50  # sorting within pools, not overall, gives each epoch new batches


class Batch(NamedTuple):
    """Padded captions, from the start symbol to the end symbol, with their images."""

    features: Tensor  # [caption, feature]
    symbols: Tensor  # [caption, position]
    captions: list[str]
    images: list[int]  # [caption], into the split


class Batches:
    """A split, ready to be drawn from."""

    def __init__(self, split: Split, vocabulary: TrainableVocabulary) -> None:
        self._split = split
        self._symbols = [
            torch.tensor([vocabulary.start, *vocabulary.encode(caption), vocabulary.end])
            for caption in split.captions
        ]
        # The symbols to predict, which are all but the start.
        self.lengths = torch.tensor([len(symbols) - 1 for symbols in self._symbols])

    def plan(self, size: int, seed: int) -> list[list[int]]:
        """Every caption's index once, in shuffled batches that need little padding."""
        generator = torch.Generator().manual_seed(seed)
        shuffled = torch.randperm(len(self.lengths), generator=generator)
        batches: list[list[int]] = []
        for pool in shuffled.split(size * BATCHES_IN_POOL):
            by_length = pool[self.lengths[pool].argsort(stable=True)]
            batches += [batch.tolist() for batch in by_length.split(size)]
        order = torch.randperm(len(batches), generator=generator)
        return [batches[index] for index in order]

    def take(self, indices: Sequence[int], device: torch.device) -> Batch:
        """The batch of these captions."""
        images = self._split.image[list(indices)]
        features = self._split.features[images]
        unpadded = [self._symbols[index] for index in indices]
        symbols = pad_sequence(unpadded, batch_first=True, padding_value=TrainableVocabulary.pad)
        captions = [self._split.captions[index] for index in indices]
        return Batch(send(features, device), send(symbols, device), captions, images.tolist())
