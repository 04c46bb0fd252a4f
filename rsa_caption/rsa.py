"""The Rational Speech Acts equations, as pure functions on log-probability tensors.

With `p` the caption so far, `u` a symbol, `i` an image and `t` the target:

    L0(i | p, u) ∝ S0(u | p, i) · B(i | p)           normalised over images
    S1(u | p, t) ∝ S0(u | p, t) · L0(t | p, u)^alpha normalised over symbols

S1 is paid for any difference, true or not. So a lexicon gives each word `w` of a caption `c` a
probability of being true, and a speaker with a lexicon weighs that against the listener:

    P(c is true of t) = Π sigmoid(evidence(w, t) + k · log S0(w | p, t))        over the words
    S1(c | t) ∝ P(c is true of t)^weight · L0(t | c)^alpha · P(c)

A "symbol" may as well be a whole utterance; its prior P(c) then takes the place of S0 in S1.
`rsa_caption.attributes` uses them so: its images are referents, its symbols are messages, and a
message that costs C has the prior exp(-C).
"""

import math
from typing import TypeVar

from torch import Tensor
from torch.nn.functional import logsigmoid

__all__ = ["literal_listener", "pragmatic_speaker"]

Score = TypeVar("Score", Tensor, float)


def literal_listener(s0: Tensor, belief: Tensor, rationality: float = 1.0) -> Tensor:
    """Log L0(image | symbol), from log S0 [..., image, symbol] and a log belief [..., image].

    S0 is raised to the power `rationality`, which must be positive. The result is undefined (NaN)
    for a symbol that no believed image can produce.
    """
    return belief.unsqueeze(-1).add(s0, alpha=rationality).log_softmax(dim=-2)


def pragmatic_speaker(s0: Tensor, l0: Tensor, alpha: float) -> Tensor:
    """Log S1(symbol | target), from the target's log S0 and log L0, both [..., symbol]."""
    if alpha == 0:  # 0 ** 0 is 1, but 0 * log 0 is NaN
        return s0.log_softmax(dim=-1)
    possible = s0 > -math.inf  # elsewhere L0 may be undefined
    return (s0 + alpha * l0).where(possible, -math.inf).log_softmax(dim=-1)


def word_truth(evidence: Tensor, s0: Tensor, s0_weight: float) -> Tensor:
    """Log P(word is true), from the lexicon's evidence for it and from its log S0."""
    return logsigmoid(evidence + s0_weight * s0)


def truthful_speaker(score: Score, log_truth: Score, weight: float) -> Score:
    """A caption's log score with a lexicon, from its score without and its log P(true)."""
    return score + weight * log_truth
