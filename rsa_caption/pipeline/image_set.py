"""The images of one run, encoded. The pipeline names an image by its index here."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from rsa_caption.features.encode import Encoded, stacked_on
from rsa_caption.images.pictures import ImageLike
from rsa_caption.listeners.protocol import Listener


@dataclass(frozen=True)
class ImageSet:
    """Each field has one entry for each image."""

    sources: Sequence[ImageLike]  # as they were given: paths, PIL images or arrays
    features: Tensor  # the speaker's, on its device
    fingerprints: Tensor  # for finding copies
    keys: list[str]  # hashes, equal for equal content
    _listener_features: list[tuple[Listener, Tensor]] = field(default_factory=list, repr=False)

    @classmethod
    def of_readable(
        cls, sources: Sequence[ImageLike], encoded: Encoded, device: torch.device
    ) -> "ImageSet":
        """Those of `sources` that could be encoded, in their order."""
        readable = sorted(encoded.features)
        return cls(
            sources=[sources[n] for n in readable],
            features=stacked_on(device, [encoded.features[n] for n in readable]),
            fingerprints=torch.stack([encoded.fingerprints[n] for n in readable]),
            keys=[encoded.digests[n] or _key_in_memory(encoded, n) for n in readable],
        )

    def features_of(self, listener: Listener) -> Tensor:
        """The listener's own features of all the images, which are computed once."""
        for known, features in self._listener_features:
            if known is listener:
                return features
        features = listener.encode(self.sources)
        self._listener_features.append((listener, features))
        return features


def _key_in_memory(encoded: Encoded, index: int) -> str:
    """For an image that has no file to hash."""
    return hashlib.sha256(encoded.features[index].float().numpy().tobytes()).hexdigest()
