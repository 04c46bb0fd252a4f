"""The settings of a search, checked once. This module does not import torch."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

from rsa_caption.errors import InputError, check_choice, check_range
from rsa_caption.method import (
    BUILT_IN,
    Needs,
    ScoreFunction,
    all_parameters,
    is_import_path,
    users_method,
)

# Shorthands that score each step literally, and bring in the distractors in another way.
SAMPLE_RERANK = "sample-rerank"
RERANKING = (SAMPLE_RERANK, "beam-rerank")
ONE_PROMPT = "one-prompt"
SHORTHANDS = (*RERANKING, ONE_PROMPT)
METHOD_NAMES = (*BUILT_IN, *SHORTHANDS)

SHARED_WITH_BASELINE = (
    "beam",
    "max_length",
    "max_characters",
    "prefix",
    "length_penalty",
    "repeat_penalty",
    "known_words",
    "cutoff",
    "one_sentence",
    "block_repeats",
)
SEARCHES = ("beam", "sample")
BELIEF_RULES = ("carried", "reset")
DEFAULT_DISTRACTORS = 9
MAX_DISTRACTORS = 1_000
MAX_ALPHA = 1_000_000
MAX_BEAM = 1_000
MAX_LENGTH = 1_000
MIN_CHARACTERS = 20
MAX_CHARACTERS = 10_000


@dataclass(frozen=True, kw_only=True)
class Options:
    """How to decode. A loaded model's `options` hold the values that suit it.

    Attributes:
        method: How the next symbol is scored. "rsa" is the pragmatic speaker S1, and "literal"
            is S0 in the same search. Or another of `METHOD_NAMES`; or your own, as a function, a
            `Method` or "module:function".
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
        seed: For sampling.
        max_characters: Most characters in a caption. The search finds one that ends within them.
        drop_below: Stop following a distractor once a carried belief in it is under this fraction
            of that in the target. It saves time; at 0 the search is exact.
        search: "beam" keeps the best hypotheses, and "sample" draws each at random.
        rerank: Rank the finished captions again, adding `alpha` times log L0(target | caption).
        parameters: Values for the keyword-only arguments of your own method.
        one_sentence: A caption ends at its first full stop.
        block_repeats: No run of three words may occur twice in a caption.
        lexicon_weight: How much S1 cares that the caption is true. At 0 it has no lexicon.
    """

    method: str | ScoreFunction = "rsa"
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
    search: str = "beam"
    rerank: bool = False
    parameters: Mapping[str, Any] = field(default_factory=dict, hash=False)
    one_sentence: bool = False
    block_repeats: bool = False
    lexicon_weight: float = 0.0

    def __post_init__(self) -> None:
        self._check_method()
        check_choice("search", self.search, SEARCHES)
        check_choice("belief", self.belief, BELIEF_RULES)
        check_range("alpha", self.alpha, 0, MAX_ALPHA)
        check_range("final_alpha", self.final_alpha, 0, MAX_ALPHA)
        check_range("lexicon_weight", self.lexicon_weight, 0, MAX_ALPHA)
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

    def _check_method(self) -> None:
        """A user's module is not imported here, so reading stored options runs no code."""
        if not isinstance(self.parameters, Mapping):
            raise InputError(f"parameters must map names to values, not {self.parameters!r}")
        if callable(self.method) or is_import_path(str(self.method)):
            return
        check_choice("method", self.method, (*METHOD_NAMES, "module:function"))
        if self.parameters:
            raise InputError(f"parameters are for a method of your own, not for {self.method}")

    @property
    def built_in(self) -> str | None:
        """The built-in method that scores each step, or None for a user's own."""
        if self.method in SHORTHANDS:
            return "literal"
        return str(self.method) if self.method in METHOD_NAMES else None

    @property
    def needs(self) -> Needs:
        """What the method needs of the search."""
        return BUILT_IN[self.built_in] if self.built_in else users_method(self.method)

    @property
    def all_parameters(self) -> dict[str, Any]:
        """The parameters of a user's method, with its defaults filled in."""
        return {} if self.built_in else all_parameters(users_method(self.method), self.parameters)

    @property
    def describes_sets(self) -> bool:
        """Whether a trial may have several targets."""
        return self.needs.takes_sets and self.method not in SHORTHANDS

    @property
    def is_literal(self) -> bool:
        """Whether this is the plain beam search on S0, as in `baseline`."""
        return self.method == "literal" and not self.samples and not self.reranks

    @property
    def samples(self) -> bool:
        """Whether hypotheses are drawn at random."""
        return self.search == "sample" or self.method == SAMPLE_RERANK

    @property
    def reranks(self) -> bool:
        """Whether a listener ranks the finished captions again."""
        return self.rerank or self.method in RERANKING

    @property
    def listens_while_searching(self) -> bool:
        """Whether a step needs the distractors."""
        if self.method == "rsa" and self.alpha == 0:
            return False
        return self.needs.needs_distractors

    @property
    def has_listener(self) -> bool:
        """Whether the distractors have any say in the caption."""
        if self.listens_while_searching or self.method == ONE_PROMPT:
            return True
        return self.reranks and self.alpha > 0

    @property
    def has_lexicon(self) -> bool:
        """Whether the lexicon has any say in the caption."""
        return self.lexicon_weight > 0 and self.method != "literal"

    @property
    def drops_distractors(self) -> bool:
        """Only a method that goes by a carried belief can do without the ruled-out images."""
        return self.needs.uses_belief and self.belief == "carried" and self.drop_below > 0

    def baseline(self) -> "Options":
        """The literal method with the same beam, guards and length rule."""
        shared = {name: getattr(self, name) for name in SHARED_WITH_BASELINE}
        return Options(method="literal", **shared)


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
