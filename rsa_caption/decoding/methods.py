"""Methods: each turns one step's S0 and belief into scores for the target's next symbol."""

import math
from collections.abc import Callable
from typing import NamedTuple

from torch import Tensor

from rsa_caption.decoding.options import Options
from rsa_caption.rsa import literal_listener, pragmatic_speaker


class Step(NamedTuple):
    """What a method sees, in float32 log space. Image 0 is the target."""

    s0: Tensor  # [target, beam, image, symbol]
    belief: Tensor  # [target, beam, image]; -inf where a small group is padded
    allowed: Tensor  # [target, beam, symbol]; what the guards let the speaker say

    @property
    def target_s0(self) -> Tensor:
        """The target's S0 [target, beam, symbol], -inf for symbols that are not allowed."""
        return self.s0[:, :, 0].where(self.allowed, -math.inf)


Method = Callable[[Step, Options], Tensor]  # gives scores [target, beam, symbol]


def literal(step: Step, options: Options) -> Tensor:
    """Log S0, over the allowed symbols."""
    return step.target_s0.log_softmax(dim=-1)


def rsa(step: Step, options: Options) -> Tensor:
    """Log S1, over the allowed symbols."""
    l0 = literal_listener(step.s0, step.belief)
    return pragmatic_speaker(step.target_s0, l0[:, :, 0], options.alpha)


METHODS: dict[str, Method] = {"literal": literal, "rsa": rsa}
