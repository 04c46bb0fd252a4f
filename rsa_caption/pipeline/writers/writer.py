"""The one interface of a writer."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

from rsa_caption.pipeline.draft import Draft
from rsa_caption.pipeline.run import Run

Rivals = Mapping[int, Sequence[int]]  # images, by the position of a draft


class Writer(ABC):
    """What finds the words of captions, for one run.

    Each method returns the same drafts in the same order. One that it fails on has an `error`.
    """

    def __init__(self, run: Run) -> None:
        self._run = run

    @abstractmethod
    def propose(self, drafts: list[Draft], /) -> list[Draft]:
        """Give each empty draft its candidates, and its literal caption."""

    def contrast(self, drafts: list[Draft], /) -> list[Draft]:
        """Improve the scored drafts whose caption fits one of their distractors too."""
        return drafts

    @abstractmethod
    def separate(self, drafts: list[Draft], twins: Rivals, /) -> list[Draft]:
        """Find the drafts in `twins` captions that no draft has. All of the run's are given."""

    def report_cost(self) -> None:  # noqa: B027, a search costs only time
        """Log what the run has cost, if it may have cost money."""
