"""What the search needs of a model. `abilities.py` has what else a model may offer.

A *row* is one caption so far under one image. A speaker's state holds a batch of rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar, runtime_checkable

from PIL.Image import Image
from torch import Tensor

from rsa_caption.features.protocol import Encoder
from rsa_caption.speakers.scores import DeferredScores
from rsa_caption.speakers.vocabulary import Vocabulary

State = TypeVar("State")


class Speaker(Protocol[State]):
    """A captioner, S0, that can be run one symbol at a time.

    A state is whatever the model needs to continue a batch of rows, each row being one caption
    so far under one image: an LSTM's memory, or a transformer's KV cache. The search never looks
    inside one, and never uses one again after passing it on, so it may be changed in place.
    """

    @property
    def vocabulary(self) -> Vocabulary:
        """The symbols that `step` takes and scores."""

    def encode(self, pictures: Sequence[Image], /) -> Tensor:
        """Features [image, ...] of upright RGB pictures, on the model's device.

        `Captioner` and `evaluate` call this. `decode` is given features, and does not.
        """

    def start(self, features: Tensor, /) -> State:
        """A state with one row for each image. Work that depends on the image alone goes here."""

    def step(self, state: State, symbols: Tensor, /) -> tuple[Tensor | DeferredScores, State]:
        """Feed each row its latest symbol [row]; give log S0 [row, symbol] and the new state.

        The first symbol fed is `vocabulary.start`.
        """

    def reorder(self, state: State, rows: Tensor, /) -> State:
        """The state whose row `n` is `state`'s row `rows[n]`. Rows may repeat or be left out."""


@dataclass(frozen=True, kw_only=True)
class Batching:
    """How the search should run a speaker. A field left at None follows the device.

    Attributes:
        max_rows: Most rows in a batch.
        fixed_shapes: Run a row for every (target, beam, image), so that no shape depends on a
            value. Otherwise equal rows are run once, which means waiting for the device.
        compiled: Run each step through `torch.compile`. It implies fixed shapes.
    """

    max_rows: int | None = None
    fixed_shapes: bool | None = None
    compiled: bool = False


@runtime_checkable
class TakesSeveralImages(Protocol):
    """A chat model, which can be shown several images in one prompt."""

    def with_prompts(self, features: Tensor, prompts: Sequence[Sequence[int]], /) -> Speaker[Any]:
        """A speaker whose image `n` is the images `prompts[n]` of `features`, the target last."""


@runtime_checkable
class Loaded(Protocol):
    """A speaker that `load` gives. It says what caching and resuming need to know."""

    @property
    def encoder(self) -> Encoder:
        """What `encode` runs."""

    @property
    def precision(self) -> str:
        """The number types that it computes in."""

    @property
    def settings(self) -> dict[str, str]:
        """What shapes its captions, beside its weights and the decoding options."""


class Model(Speaker[Any], Loaded, Protocol):
    """All that the models which `load` gives have in common."""

    @property
    def digest(self) -> str:
        """Equal for two speakers or listeners with the same weights."""
