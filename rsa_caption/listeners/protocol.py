"""The one interface of a listener."""

from collections.abc import Sequence
from typing import Protocol, runtime_checkable

from torch import Tensor

from rsa_caption.digests import digest_of
from rsa_caption.images.pictures import ImageLike


class Listener(Protocol):
    """A model that scores finished captions against images.

    A guide, a checker, and the judges of `evaluate` and `listen` are listeners. Give yours a
    `digest`, a text that changes whenever its scores may, and its results can be stored and reused.
    """

    def encode(self, images: Sequence[ImageLike], /) -> Tensor:
        """The listener's own features [image, ...]. Each image is a path, PIL image or array."""

    def score(
        self, features: Tensor, images: Sequence[Sequence[int]], captions: Sequence[str], /
    ) -> list[Tensor]:
        """For each caption, a logit for each of its `images`, which are indices into `features`.

        The higher the logit, the better the caption fits the image.
        """


@runtime_checkable
class HasPrecision(Protocol):
    """A model whose number types depend on the device."""

    @property
    def precision(self) -> str:
        """The number types that it computes in."""


@runtime_checkable
class Calibrated(Listener, Protocol):
    """A CLIP-like listener, which may also say whether a caption fits an image at all."""

    @property
    def bias(self) -> float | None:
        """Added to a score, it gives the model's own logit of a match. CLIP has none."""

    @property
    def blanks(self) -> Tensor:
        """Its features [image, ...] of a few pictures that show nothing."""


def listener_signature(listener: Listener) -> str | None:
    """Names all that decides a listener's scores, if it has a digest."""
    digest = digest_of(listener)
    if digest and isinstance(listener, HasPrecision):
        return f"{digest}/{listener.precision}"
    return digest
