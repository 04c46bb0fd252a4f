"""A small summary of a model's training photos, which tells when a new photo is unlike them all."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import normalize

MOST_COMPONENTS = 128
PHOTOS_EACH = 10  # at least, for each component
FEATURES_EACH = 4  # at least, for each component, or any photo would lie in their span
FEWEST_PHOTOS = 20  # with fewer there is no summary
FALSE_ALARMS = 0.02  # the share of new photos like the training ones that are called unfamiliar
FOLDS = 4


@dataclass(frozen=True)
class Familiarity:
    """The principal components of the training photos' embeddings.

    A photo is familiar if its embedding has at least `least_cosine` with the space that they span.
    """

    components: Tensor  # [component, feature], orthonormal
    least_cosine: float

    @classmethod
    def of(cls, embeddings: Tensor) -> Self | None:
        """The summary of the training photos' embeddings [image, feature]."""
        photos, features = embeddings.shape
        if photos < FEWEST_PHOTOS:
            return None
        embeddings = embeddings.float().cpu()
        count = max(1, min(MOST_COMPONENTS, photos // PHOTOS_EACH, features // FEATURES_EACH))

        # A new photo had no part in the components, so each fold is measured against the others'.
        held_out = []
        for fold in range(FOLDS):
            is_held = torch.arange(photos) % FOLDS == fold
            held_out.append(
                _cosines(embeddings[is_held], principal_components(embeddings[~is_held], count))
            )
        least_cosine = torch.cat(held_out).quantile(FALSE_ALARMS).item()
        return cls(principal_components(embeddings, count), least_cosine)

    def is_unfamiliar(self, embeddings: Tensor) -> Tensor:
        """A flag for each of the embeddings [image, feature]."""
        components = self.components.to(embeddings.device)
        return _cosines(embeddings.float(), components) < self.least_cosine


def principal_components(embeddings: Tensor, count: int) -> Tensor:
    """The first so many [component, feature] of centred embeddings [image, feature]."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        _, _, directions = torch.svd_lowrank(embeddings, q=2 * count)  # spare ones, for accuracy
    return directions.T[:count].contiguous()


def _cosines(embeddings: Tensor, components: Tensor) -> Tensor:
    cosines: Tensor = (normalize(embeddings, dim=1) @ components.T).norm(dim=1)
    return cosines
