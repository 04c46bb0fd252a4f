"""Training the encoder's last stages along with the LSTM."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor

from rsa_caption.features.cache import FeatureCache
from rsa_caption.features.last_stages import LastStages
from rsa_caption.features.timm_encoder import TimmEncoder
from rsa_caption.speakers.checkpoint import Checkpoint
from rsa_caption.training.corpus import Split
from rsa_caption.training.initial import with_lexicon_and_familiarity

CHUNK = 16  # photos whose feature maps are in memory at a time


class FineTuning:
    """Features that follow an encoder's last `count` stages as they learn.

    The frozen stages run once for each photo. Their output is large, so it is kept in `folder`.
    """

    def __init__(self, encoder: TimmEncoder, count: int, folder: Path) -> None:
        self.stages = LastStages(encoder, count)
        self._device = encoder.device
        self._cache = FeatureCache(folder, f"{encoder.signature}-{count}")

    def features(self, split: Split, images: Sequence[int]) -> Tensor:
        """These images' features [image, feature], differentiable, on the encoder's device."""
        maps = torch.stack([self._feature_maps(split, image) for image in images])
        return self.stages.features(maps, split.features[list(images)].to(self._device))

    @torch.no_grad()
    def current(self, split: Split) -> Split:
        """The split, with its features as they are now."""
        chunks = torch.arange(len(split.paths)).split(CHUNK)
        features = torch.cat([self.features(split, chunk.tolist()).cpu() for chunk in chunks])
        return replace(split, features=features)

    @torch.no_grad()
    def checkpoint(self, model: Checkpoint, train: Split) -> Checkpoint:
        """The model with the tuned weights. All that it derives from features is measured anew."""
        train = self.current(train)
        decoder = copy.deepcopy(model.decoder).cpu()
        old_mean, old_scale = decoder.feature_mean.clone(), decoder.feature_scale.clone()
        decoder.fit_features(train.features)
        # The first layer makes up for the new standardising, so the LSTM computes what it did.
        project = decoder.project
        project.bias.add_(project.weight @ ((decoder.feature_mean - old_mean) / old_scale))
        project.weight.mul_(decoder.feature_scale / old_scale)
        weights = {**model.tuned_weights, **dict(self.stages.network.named_parameters())}
        tuned = replace(model, decoder=decoder, tuned_weights=weights)
        return with_lexicon_and_familiarity(tuned, train)

    def _feature_maps(self, split: Split, image: int) -> Tensor:
        if (maps := self._cache.get(split.digests[image])) is None:
            with torch.autocast(self._device.type, enabled=False):  # even in a training step
                maps = self.stages.input_for(split.paths[image])
            self._cache.put(split.digests[image], maps)
        return maps
