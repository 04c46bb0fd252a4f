"""A lexicon: the probability that a word of a caption is true of a photo.

Two signs go into it. One is how sure the speaker is of the word, where it stands in the caption.
The other is *evidence* that does not depend on the caption: how well the photo's features suggest
the word, and how often that word is false. `rsa.word_truth` joins them.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor


@dataclass(frozen=True, eq=False)
class Lexicon:
    """The weights of a logistic regression on the two signs.

    Attributes:
        words: The words that it knows, in lower case. One more entry stands for all others.
        bias: The part of each word's evidence that is the same for every photo, [word + 1].
        s0_weight: The weight of the word's log S0.
        reading: Two matrices, [feature, rank] and [rank, word + 1], whose product turns a photo's
            embedding into the rest of the evidence. A pretrained model's lexicon has none.
        calibration: A slope and an intercept, for the log odds of a whole caption. The product of
            the words' probabilities is too hopeful of a caption that was chosen by it.
    """

    words: Sequence[str]
    bias: Tensor
    s0_weight: float
    reading: tuple[Tensor, Tensor] | None = None
    calibration: tuple[float, float] = (1.0, 0.0)

    def entry(self, word: str) -> int:
        """The word's place in `bias` and in `evidence`."""
        return self._entries.get(word.strip().lower(), len(self.words))

    def evidence(self, embeddings: Tensor) -> Tensor:
        """Log odds [image, word + 1], from the speaker's embeddings [image, feature]."""
        bias = self.bias.to(embeddings.device)
        if self.reading is None:
            return bias.expand(len(embeddings), -1)
        down, up = (matrix.to(embeddings.device) for matrix in self.reading)
        return embeddings.float() @ down @ up + bias

    def chance(self, log_truth: float) -> float:
        """The probability that a caption is true, from the sum of its words' log-probabilities."""
        slope, intercept = self.calibration
        log_odds = torch.tensor(math.exp(log_truth), dtype=torch.float64).logit(eps=1e-9)
        return (slope * log_odds + intercept).sigmoid().item()

    @cached_property
    def _entries(self) -> dict[str, int]:
        return {word: entry for entry, word in enumerate(self.words)}


# For a speaker that has no lexicon of its own. It goes by S0 alone, as fitted for `word`.
ROUGH = Lexicon(words=(), bias=torch.tensor([3.5]), s0_weight=0.9)
