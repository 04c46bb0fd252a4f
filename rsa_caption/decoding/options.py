"""The settings of a search, checked once. This module does not import torch."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from rsa_caption.errors import InputError

Method = Callable[[Any, Any], Any]  # from a `Step` and `Options` to scores [target, beam, symbol]

RERANKING = ("sample-rerank", "beam-rerank")
ONE_PROMPT = "one-prompt"
METHOD_NAMES = (
    *("literal", "rsa", "s2", "word-starts", "emitter-suppressor", "issue"),
    *(*RERANKING, ONE_PROMPT),
)
SHARED = (  # by a method and its literal baseline
    *("beam", "max_length", "max_characters", "prefix", "length_penalty", "repeat_penalty"),
    *("known_words", "cutoff"),
)
BELIEF_RULES = ("carried", "reset")
DEFAULT_DISTRACTORS = 9
MAX_DISTRACTORS = 1_000
MAX_ALPHA = 1_000_000
MAX_BEAM = 1_000
MAX_LENGTH = 1_000
MIN_CHARACTERS, MAX_CHARACTERS = 20, 10_000


@dataclass(frozen=True, kw_only=True)
class Options:
    """How to decode. A loaded model's `options` hold the values that suit it.

    Attributes:
        method: "rsa" for the pragmatic speaker S1, "literal" for S0 in the same search, another
            of `METHOD_NAMES`, or a function of your own from a `Step` and the options to scores.
        alpha: How much S1 cares about the listener. At 0 it is S0.
        final_alpha: Ranks finished captions also by this times log L0(target | whole caption).
        beam: Hypotheses kept for each target, or samples drawn for it.
        prior: The listener's first belief: uniform (None), the target's probability (the
            distractors share the rest), or one positive weight for each image.
        belief: "carried" updates the belief with each symbol, "reset" returns to the prior.
        max_length: Most symbols in a caption, the prefix included and the end symbol not.
        prefix: Whole words that every caption starts with.
        length_penalty: Finished captions are ranked by score / length ** length_penalty.
        repeat_penalty: Taken off a finished caption's sum for each repeat of a long word.
        n_best: Captions returned for each target, at most `beam`.
        known_words: A character speaker may only spell words of its vocabulary.
        cutoff: Only symbols with at least this fraction of S0's top probability may be said.
        listener_rationality: The power to which the listener raises S0.
        emitter_weight: The λ of "emitter-suppressor"; at 1 nothing is suppressed.
        evenness: How much "issue" cares that a caption fits all of its targets alike.
        seed: For "sample-rerank".
        max_characters: Most characters in a caption. The search finds one that ends within them.
        drop_below: Stop following a distractor once a carried belief in it is under this fraction
            of that in the target. It saves time; at 0 the search is exact.
    """

    method: str | Method = "rsa"
    alpha: float = 1.0
    final_alpha: float = 0.0
    beam: int = 5
    prior: float | tuple[float, ...] | None = None
    belief: str = "carried"
    max_length: int = 100
    prefix: str = ""
    length_penalty: float = 1.0
    repeat_penalty: float = 0.0
    n_best: int = 1
    known_words: bool = True
    cutoff: float = 0.0
    listener_rationality: float = 1.0
    emitter_weight: float = 0.5
    evenness: float = 0.4
    seed: int = 0
    max_characters: int | None = None
    drop_below: float = 0.0

    def __post_init__(self) -> None:
        if not callable(self.method):
            check_choice("method", self.method, METHOD_NAMES)
        check_choice("belief", self.belief, BELIEF_RULES)
        check_range("alpha", self.alpha, 0, MAX_ALPHA)
        check_range("final_alpha", self.final_alpha, 0, MAX_ALPHA)
        check_range("beam", self.beam, 1, MAX_BEAM, whole=True)
        check_range("max_length", self.max_length, 1, MAX_LENGTH, whole=True)
        check_range("length_penalty", self.length_penalty, 0, 10)
        check_range("repeat_penalty", self.repeat_penalty, 0, 1_000)
        check_range("n_best", self.n_best, 1, MAX_BEAM, whole=True)
        check_range("cutoff", self.cutoff, 0, 1)
        check_range("listener_rationality", self.listener_rationality, 0.001, 1_000)
        check_range("emitter_weight", self.emitter_weight, 0, 1)
        check_range("evenness", self.evenness, 0, 1)
        check_range("seed", self.seed, 0, 2**31, whole=True)
        check_range("drop_below", self.drop_below, 0, 1)
        if self.n_best > self.beam:
            raise InputError(f"n_best ({self.n_best}) cannot be more than beam ({self.beam})")
        if not isinstance(self.prefix, str):
            raise InputError(f"prefix must be text, not {self.prefix!r}")
        if (most := self.max_characters) is not None:
            check_range("max_characters", most, MIN_CHARACTERS, MAX_CHARACTERS, whole=True)
            if len(self.prefix) > most:
                raise InputError(f"prefix is longer than max_characters ({most})")
        if self.prior is not None:
            object.__setattr__(self, "prior", _checked_prior(self.prior))

    @property
    def listens_while_searching(self) -> bool:
        """Whether a step needs the distractors."""
        if self.method == "rsa":
            return self.alpha > 0
        return self.method not in ("literal", *RERANKING, ONE_PROMPT)

    @property
    def has_listener(self) -> bool:
        """Whether the distractors have any say in the caption."""
        return self.alpha > 0 if self.method in ("rsa", *RERANKING) else self.method != "literal"

    @property
    def drops_distractors(self) -> bool:
        """Only a method that goes by a carried belief can do without the unbelieved images."""
        believes = self.method in ("rsa", "s2", "word-starts", "issue") and self.belief == "carried"
        return believes and self.drop_below > 0

    def baseline(self) -> "Options":
        """The literal method with the same beam, guards and length rule."""
        return Options(method="literal", **{name: getattr(self, name) for name in SHARED})


def check_choice(name: str, value: object, choices: tuple[str, ...]) -> None:
    """Refuse a value that is not one of the choices."""
    if value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}")


def check_range(name: str, value: float, low: float, high: float, *, whole: bool = False) -> None:
    """Refuse a value outside [low, high], NaN included."""
    if not (isinstance(value, Integral if whole else Real) and low <= value <= high):
        kind = "a whole number" if whole else "a number"
        raise InputError(f"{name} must be {kind} from {low} to {high:,}, not {value!r}")


def _checked_prior(prior: object) -> float | tuple[float, ...]:
    if isinstance(prior, Real) and 0 < float(prior) < 1:
        return float(prior)
    if isinstance(prior, list | tuple) and all(
        isinstance(weight, Real) and 0 < float(weight) < math.inf for weight in prior
    ):
        return tuple(map(float, prior))
    raise InputError(
        "prior must be the target's probability, above 0 and below 1, "
        f"or a list of positive weights, one for each image, not {prior!r}"
    )
