"""The Rational Speech Acts equations, as pure functions on log-probability tensors.

With `p` the caption so far, `u` a symbol, `i` an image and `t` the target:

    L0(i | p, u) ∝ S0(u | p, i) · B(i | p)           normalised over images
    S1(u | p, t) ∝ S0(u | p, t) · L0(t | p, u)^alpha normalised over symbols

A "symbol" may as well be a whole utterance; its prior P(c) then takes the place of S0 in S1.
`rsa_caption.attributes` uses them so: its images are referents, its symbols are messages, and a
message that costs C has the prior exp(-C).
"""

import math

from torch import Tensor

__all__ = ["literal_listener", "pragmatic_speaker"]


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
