"""What the user's table, or an earlier run, says of the images of a group."""

from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import NamedTuple


class Frame(NamedTuple):
    """The text that a template puts around a caption."""

    before: str = ""
    after: str = ""


@dataclass(frozen=True, kw_only=True)
class Context:
    """What is known of an image within one group. A caption never includes its frame.

    Attributes:
        frames: One for each of its table rows. The caption leaves room for the longest. Only an
            image that shares a frame is a rival, since the frame tells it from any other.
        prompt: What a chat model is asked about it, if that is not the speaker's own prompt.
        supplied: The text of its table rows. A caption may repeat the names and numbers in it.
        earlier: Its kept text, without the frame. No other is written for it, unless an image
            that has no kept text makes it ambiguous.
        is_final: A person wrote or approved `earlier`, so it is kept whatever happens.
    """

    frames: frozenset[Frame] = frozenset([Frame()])
    prompt: str | None = None
    supplied: str = ""
    earlier: str | None = None
    is_final: bool = False

    def room(self, max_characters: int | None) -> int | None:
        """The most characters that the caption itself may have."""
        if max_characters is None:
            return None
        return max(1, max_characters - max(len(before + after) for before, after in self.frames))

    @property
    def starts_a_sentence(self) -> bool:
        """False if a frame's text leads into the caption, as "ohwx dress, " does."""
        befores = [frame.before.rstrip() for frame in self.frames]
        return not any(text[-1:].isalnum() or text.endswith((",", ";")) for text in befores)

    @property
    def ends_a_sentence(self) -> bool:
        """False if a frame's text goes on from the caption, or has a full stop of its own."""
        afters = [frame.after.lstrip() for frame in self.frames]
        return not any(text[:1].islower() or text.startswith(tuple(",;:.!?")) for text in afters)


NO_CONTEXT = Context()


class GroupIndices(NamedTuple):
    """A group, as indices into an `ImageSet`."""

    images: list[int]
    targets: list[int]  # those to caption
    contexts: Mapping[int, Context] = MappingProxyType({})  # by image, for those that have one

    def context(self, image: int) -> Context:
        return self.contexts.get(image, NO_CONTEXT)
