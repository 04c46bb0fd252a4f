"""All that the search knows about a model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import torch
from PIL.Image import Image
from torch import Tensor

from rsa_caption.speakers.vocabulary import Vocabulary

State = TypeVar("State")


@dataclass(frozen=True)
class DeferredScores:
    """Log S0 [row, symbol] over a large vocabulary, computed only in the parts that are wanted."""

    hidden: Tensor  # [row, feature]
    head: Callable[[Tensor], Tensor]  # from rows of `hidden` to their log S0

    def __getitem__(self, rows: Tensor) -> Tensor:
        wanted, places = rows.unique(return_inverse=True)
        return self.head(self.hidden[wanted])[places]

    def pick(self, rows: Tensor, symbols: Tensor) -> Tensor:
        """As `table[rows, symbols]`, with no more than a block of the table at any time."""
        wanted, places = symbols.unique(return_inverse=True)
        columns = torch.cat([self.head(block)[:, wanted] for block in self.hidden.split(64)])
        return columns[rows, places]


def pick(scores: Tensor | DeferredScores, rows: Tensor, symbols: Tensor) -> Tensor:
    """The entries `[rows, symbols]` of a step's scores, in float32."""
    return (
        scores[rows, symbols].float() if isinstance(scores, Tensor) else scores.pick(rows, symbols)
    )


class Speaker(Protocol[State]):
    """A captioner, S0, that can be run one symbol at a time.

    A state is whatever the model needs to continue a batch of rows, each row being one caption
    so far under one image: an LSTM's memory, or a transformer's attention cache. The search never
    looks inside one, and never uses one again after passing it on, so it may be changed in place.
    """

    @property
    def vocabulary(self) -> Vocabulary:
        """The symbols that `step` takes and scores."""

    def encode(self, pictures: Sequence[Image], /) -> Tensor:
        """Features [image, ...] of upright RGB pictures, on the model's device."""

    def start(self, features: Tensor, /) -> State:
        """A state with one row for each image. Work that depends on the image alone goes here."""

    def step(self, state: State, symbols: Tensor, /) -> tuple[Tensor | DeferredScores, State]:
        """Feed each row its latest symbol [row]; give log S0 [row, symbol] and the new state.

        The first symbol fed is `vocabulary.start`.
        """

    def reorder(self, state: State, rows: Tensor, /) -> State:
        """The state whose row `n` is `state`'s row `rows[n]`. Rows may repeat or be left out."""


class Encoder(Protocol):
    """Anything that turns pictures into features: a speaker's encoder, or a listener's."""

    device: torch.device
    read_size: int | None  # pixels a side below which a picture may not be reduced as it is read

    @property
    def signature(self) -> str:
        """Differs between two encoders whenever their features may."""

    def shrink(self, picture: Image, /) -> Image:
        """The picture as it waits for its batch."""

    def __call__(self, pictures: Sequence[Image], /) -> Tensor: ...


class Model(Speaker[Any], Protocol):
    """A speaker that `load` gives, with what caching, look-alikes and resuming need of it."""

    precision: str  # the number types that it computes in

    @property
    def encoder(self) -> Encoder: ...

    @property
    def digest(self) -> str:
        """Equal for two speakers or listeners with the same weights."""

    @property
    def settings(self) -> dict[str, str]:
        """What shapes its captions, beside its weights and the decoding options."""

    def look(self, features: Tensor, /) -> Tensor:
        """Vectors [image, feature] whose cosines say how alike the images are."""
