"""Training the encoder's last stages along with the LSTM."""

import copy
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from rsa_caption.features.encode import encode_all
from rsa_caption.features.last_stages import LastStages
from rsa_caption.io.files import naming
from rsa_caption.parallel import is_main_process
from rsa_caption.progress import showing_progress
from rsa_caption.speakers.checkpoint import Checkpoint
from rsa_caption.training.corpus import Split
from rsa_caption.training.initial import with_lexicon_and_familiarity

CHUNK = 64  # photos whose feature maps are in memory at a time


class TunedSplit:
    """A split whose features follow the last stages as they learn.

    The frozen stages run once. Their output is large, so it waits in a temporary file in `folder`,
    which vanishes with the process.
    """

    def __init__(self, split: Split, stages: LastStages, folder: Path) -> None:
        self.stages = stages
        self._split = split
        count = len(split.paths)
        with (
            naming(folder),
            tempfile.TemporaryFile(dir=folder) as file,
            showing_progress("running the frozen stages", count, is_main_process()) as bar,
        ):
            for first in range(0, count, CHUNK):
                maps = encode_all(stages.first_stages, split.paths[first : first + CHUNK], None)
                file.write(maps.view(torch.uint8).numpy(force=True).data)
                bar.update(len(maps))
            file.flush()
            self._map_dtype = maps.dtype
            self._map_bytes = np.memmap(file, mode="r").reshape(count, *maps.shape[1:-1], -1)

    def features(self, images: Sequence[int]) -> Tensor:
        """These images' features [image, feature], differentiable, on the encoder's device."""
        device = self.stages.first_stages.device
        maps = torch.from_numpy(self._map_bytes[list(images)]).view(self._map_dtype)
        return self.stages.features(maps.to(device), self._split.features[list(images)].to(device))

    @torch.no_grad()
    def current(self) -> Split:
        """The split, with its features as they are now."""
        chunks = torch.arange(len(self._split.paths)).split(CHUNK)
        features = torch.cat([self.features(chunk.tolist()).cpu() for chunk in chunks])
        return replace(self._split, features=features)


@torch.no_grad()
def tuned_checkpoint(model: Checkpoint, train: TunedSplit) -> Checkpoint:
    """The model with the tuned weights. All that it derives from features is measured anew."""
    data = train.current()
    decoder = copy.deepcopy(model.decoder).cpu()
    old_mean, old_scale = decoder.feature_mean.clone(), decoder.feature_scale.clone()
    decoder.fit_features(data.features)
    # The first layer makes up for the new standardising, so the LSTM computes what it did.
    project = decoder.project
    project.bias.add_(project.weight @ ((decoder.feature_mean - old_mean) / old_scale))
    project.weight.mul_(decoder.feature_scale / old_scale)
    tuned = {**model.tuned_weights, **dict(train.stages.network.named_parameters())}
    return with_lexicon_and_familiarity(replace(model, decoder=decoder, tuned_weights=tuned), data)
