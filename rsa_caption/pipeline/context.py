"""What the user's table, or an earlier run, says of one image."""

from dataclasses import dataclass
from typing import NamedTuple


class Frame(NamedTuple):
    """The text that a template puts around a caption."""

    before: str = ""
    after: str = ""


@dataclass(frozen=True, kw_only=True)
class Context:
    """An image's, within one group. The pipeline's captions never include the frame.

    Attributes:
        frames: One for each of its rows. The caption leaves room for the longest, and the image
            has as rivals only those that share one, since any other's whole text differs.
        prompt: What a chat model is asked about it, if that is not the speaker's own prompt.
        supplied: What its rows say. A caption may repeat those names and numbers.
        earlier: Its caption from the last run, without the frame. It is kept, unless an image
            that has no earlier caption makes it ambiguous.
        is_final: A person wrote or approved `earlier`, so it is kept whatever happens.
    """

    frames: frozenset[Frame] = frozenset([Frame()])
    prompt: str | None = None
    supplied: str = ""
    earlier: str | None = None
    is_final: bool = False
