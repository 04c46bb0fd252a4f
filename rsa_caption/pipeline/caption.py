"""The pipeline's one result type."""

from dataclasses import dataclass

from rsa_caption.decoding.hypotheses import Hypothesis


@dataclass(frozen=True, kw_only=True)
class Caption:
    """One image's caption; `str()` gives its text.

    Attributes:
        text: The best caption.
        literal: What the same search finds with no listener.
        distractors: Positions in the input of the images it was told from, most similar first.
        distinct: Whether the caption singles the image out, by the checker or else by the speaker.
        hypotheses: The `n_best` captions with their scores, `text` first.
        reason: Why it is not distinct: "copy", "same caption", "fits a rival" or "unfamiliar".
        probability: How likely the listener is to pick this image, given the caption.
        rival: The position of a copy, or of an image with the same caption, or else of the other
            image that the caption fits best.
        review: Plain reasons to look at the caption before it is published, if there are any.
        chance_true: The probability that the caption is true in every detail. It is None for a
            model that gives whole captions, and rough for one that has no fitted lexicon.
        doubtful_words: The words that may well be false.
    """

    text: str
    literal: str
    distractors: tuple[int, ...]
    distinct: bool
    hypotheses: tuple[Hypothesis, ...]
    reason: str | None = None
    probability: float = 1.0
    rival: int | None = None
    review: tuple[str, ...] = ()
    chance_true: float | None = None
    doubtful_words: tuple[str, ...] = ()

    @property
    def truncated(self) -> bool:
        """Whether the caption was cut at a word boundary, to keep it within a limit."""
        return self.hypotheses[0].truncated

    def __str__(self) -> str:
        return self.text
