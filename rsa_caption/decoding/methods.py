"""Methods: each turns one step's S0 and belief into scores for the target's next symbol."""

import math
from functools import partial
from typing import NamedTuple

from torch import Tensor
from torch.special import entr

from rsa_caption.method import ScoreFunction, users_method
from rsa_caption.options import Options
from rsa_caption.rsa import literal_listener, pragmatic_speaker

LOG_TINY = -100.0  # keeps the bonus finite for a symbol that no distractor can produce


class Step(NamedTuple):
    """What a method sees, in float32 log space. Image 0 is the target; distractors follow.

    Attributes:
        s0: Every image's log S0, [target, beam, image, symbol].
        target_s0: The target's, [target, beam, symbol], with -inf for what the guards forbid.
        belief: The listener's log belief, [target, beam, image].
        is_target: [target, 1, image]. More than one image only for the "issue" method.
        is_distractor: [target, 1, image]. Images that are neither pad a small group.
        word_start: Whether the next symbol begins a word, [target, beam].
        symbols: The caption so far, as ids of the speaker's vocabulary, [target, beam, place].
            The places from `position` on hold the end symbol. Do not change it in place.
        position: How many symbols have been said, the prefix included. It is a tensor with no
            axes, on the search's device, so `0.9**step.position` copies nothing to the host.
    """

    s0: Tensor
    target_s0: Tensor
    belief: Tensor
    is_target: Tensor
    is_distractor: Tensor
    word_start: Tensor
    symbols: Tensor
    position: Tensor


def literal(step: Step, options: Options) -> Tensor:
    """Log S0, over the allowed symbols."""
    return step.target_s0.log_softmax(dim=-1)


def rsa(step: Step, options: Options) -> Tensor:
    """Log S1, over the allowed symbols."""
    l0 = literal_listener(step.s0, step.belief, options.listener_rationality)
    return pragmatic_speaker(step.target_s0, l0[:, :, 0], options.alpha)


def s2(step: Step, options: Options) -> Tensor:
    """Log S2: the speaker imagines a listener L1, who imagines S1 for each of the images."""
    allowed = (step.target_s0 > -math.inf).unsqueeze(2)
    l0 = literal_listener(step.s0, step.belief, options.listener_rationality)
    s1 = pragmatic_speaker(step.s0.where(allowed, -math.inf), l0, options.alpha)
    s1 = s1.where(~s1.isnan(), -math.inf)  # an image that is padding, or ruled out, says nothing
    l1 = literal_listener(s1, step.belief, options.listener_rationality)
    return pragmatic_speaker(step.target_s0, l1[:, :, 0], options.alpha)


def word_starts(step: Step, options: Options) -> Tensor:
    """Log S1 for the first character of each word, and log S0 for the rest."""
    return rsa(step, options).where(step.word_start.unsqueeze(-1), literal(step, options))


def emitter_suppressor(step: Step, options: Options) -> Tensor:
    """Log S0(u | t) - (1 - λ) log S0(u | d), with S0(u | d) the mean over the distractors."""
    theirs = step.s0.where(step.is_distractor.unsqueeze(-1), -math.inf).logsumexp(dim=2)
    # Both sides are normalised over the allowed symbols, or a forced symbol would earn a bonus.
    theirs = theirs.clamp(min=LOG_TINY).where(step.target_s0 > -math.inf, -math.inf)
    theirs = theirs.log_softmax(dim=-1).where(step.is_distractor.any(dim=-1, keepdim=True), 0)
    return literal(step, options) - (1 - options.emitter_weight) * theirs


def issue(step: Step, options: Options) -> Tensor:
    """Log S1 for a set of targets: the listener should land in the set, and favour none of it."""
    l0 = literal_listener(step.s0, step.belief, options.listener_rationality)
    within = l0.where(step.is_target.unsqueeze(-1), -math.inf)
    entropy = entr(within.softmax(dim=2)).sum(dim=2)
    utility = (1 - options.evenness) * within.logsumexp(dim=2) + options.evenness * entropy
    return pragmatic_speaker(step.target_s0, utility, options.alpha)


# `rsa_caption.method.BUILT_IN` says what each needs of the search.
SCORE_FUNCTIONS: dict[str, ScoreFunction] = {
    "literal": literal,
    "rsa": rsa,
    "s2": s2,
    "word-starts": word_starts,
    "emitter-suppressor": emitter_suppressor,
    "issue": issue,
}


def score_function(options: Options) -> ScoreFunction:
    """The function of a `Step` and the options that scores each step."""
    if options.built_in:
        return SCORE_FUNCTIONS[options.built_in]
    return partial(users_method(options.method).score, **options.all_parameters)
