"""A caption in the making, as it passes from stage to stage."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from rsa_caption.decoding.hypotheses import Hypothesis
from rsa_caption.decoding.trials import Trial
from rsa_caption.pipeline.caption import Caption
from rsa_caption.pipeline.context import NO_CONTEXT, Context
from rsa_caption.pipeline.runner import Job
from rsa_caption.pipeline.wording import words_of


@dataclass(frozen=True)
class Draft:
    """One photo's caption. Images are indices into the run's `ImageSet`.

    The plan sets the fields down to `set_apart`, and the stages fill in the rest.

    Attributes:
        group: The index of the photo's group.
        trial: The photo and its distractors, most similar first.
        recipients: The images that get this caption: the photo, its copies, or both. There are
            none if a kept text is there only for other photos to be told from.
        copies: Images of the group that show the same photo.
        context: What the user's table says of the photo.
        set_apart: Distractors that are no rivals, because their templates give other text.
        hypotheses: The candidate captions, best first.
        searched: The trial whose search found them.
        literal: What the search finds with no listener.
        plain: The greedy reply, for a speaker of whole captions.
        scores: How well `text` fits each image of `compared`. Empty until it is scored.
        captions: The result for each recipient, once the draft is judged.
        is_kept: Whether the caption is a person's or an earlier run's, and so is not written anew.
        error: Why the speaker gave the photo no caption. No later stage gets such a draft.
    """

    group: int
    trial: Trial
    recipients: tuple[int, ...]
    copies: tuple[int, ...] = ()
    context: Context = NO_CONTEXT
    set_apart: frozenset[int] = frozenset()
    hypotheses: tuple[Hypothesis, ...] = ()
    searched: Trial | None = None
    literal: str = ""
    plain: str | None = None
    scores: Mapping[int, float] = field(default_factory=dict)
    captions: Mapping[int, Caption] = field(default_factory=dict)
    is_kept: bool = False
    error: str | None = None

    @property
    def photo(self) -> int:
        """The target; of a set of targets, the first."""
        return self.trial.targets[0]

    @property
    def text(self) -> str:
        """The best caption so far."""
        return self.hypotheses[0].text

    @property
    def caption_key(self) -> Hashable:
        """Equal for drafts of one group whose whole texts differ only in case or punctuation."""
        return self.group, self.context.frames, words_of(self.text)

    @property
    def compared(self) -> Trial:
        """The photo and its rivals: its distractors, and any that its search was told of."""
        others = self.trial.distractors + (self.searched or self.trial).distractors
        rivals = (image for image in others if image not in self.set_apart)
        return Trial(self.trial.targets, tuple(dict.fromkeys(rivals)))

    def close_rivals(self, margin: float) -> list[int]:
        """The rivals that the scored caption fits within `margin` of its photo, best first."""
        least = self.scores[self.photo] - margin
        close = [image for image in self.compared.distractors if self.scores[image] > least]
        return sorted(close, key=lambda image: -self.scores[image])

    def job(self, trial: Trial, text: str = "") -> Job:
        """A piece of work for the models, under this photo's own prompt."""
        return Job(trial, text, self.context.prompt)

    def with_hypotheses(
        self, hypotheses: Iterable[Hypothesis], searched: Trial | None = None
    ) -> Self:
        """The draft with other candidates. Its scores are cleared, so it is scored again."""
        searched = searched or self.searched
        return replace(self, hypotheses=tuple(hypotheses), searched=searched, scores={})

    def against(self, twins: Iterable[int]) -> Self:
        """The draft with these photos among its rivals, ready to be scored again."""
        return self.with_hypotheses(self.hypotheses, Trial(self.trial.targets, tuple(twins)))

    def with_results(self, doubts: tuple[str, ...] = (), **fields: Any) -> Self:
        """The judged draft, with more reasons for review and other fields in its `captions`."""
        captions = {
            image: replace(caption, review=caption.review + doubts, **fields)
            for image, caption in self.captions.items()
        }
        return replace(self, captions=captions)
