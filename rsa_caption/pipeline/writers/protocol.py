"""The one interface of a writer."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from rsa_caption.pipeline.draft import Draft

Rivals = Mapping[int, Sequence[int]]  # images, by the position of a draft


class Writer(Protocol):
    """What finds the words of captions, for one run.

    Each method returns the same drafts in the same order. One that it fails on has an `error`.
    """

    def propose(self, drafts: list[Draft], /) -> list[Draft]:
        """Give each empty draft its candidates, and its literal caption."""

    def contrast(self, drafts: list[Draft], /) -> list[Draft]:
        """Improve the scored drafts whose caption fits one of their distractors too."""

    def separate(self, drafts: list[Draft], twins: Rivals, /) -> list[Draft]:
        """Find the drafts in `twins` captions that no draft has. All of the run's are given."""

    def report_cost(self) -> None:
        """Log what the run has cost, if it may have cost money."""
