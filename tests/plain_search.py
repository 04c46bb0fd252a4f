"""The beam search as plain loops, written from the equations.

It is the reference that the tests hold the batched search to. It
shares no arithmetic with the package: one hypothesis and one image at a time, in Python floats.
"""

import copy
import math
from typing import Any, NamedTuple

import torch
from torch import Tensor

from rsa_caption import Options, Speaker


class Partial(NamedTuple):
    symbols: list[int]
    score: float
    belief: list[float]
    states: list[Any]  # one for each image


def plain_search(
    speaker: Speaker[Any], features: Tensor, options: Options, prior: list[float] | None = None
) -> list[tuple[list[int], float]]:
    """The final beam for image 0 of `features`: symbols and summed scores, in no order."""
    end, images = speaker.vocabulary.end, range(len(features))
    prior = prior or [1 / len(features)] * len(features)
    alpha = 0.0 if options.method == "literal" else options.alpha
    spellings = {w[:n] for w in speaker.vocabulary.words for n in range(1, len(w) + 1)}
    alive = [Partial([], 0.0, prior, [speaker.start(features[i : i + 1]) for i in images])]
    finished: list[Partial] = []
    for _ in range(options.max_length + 1):
        candidates = []
        for said, score, belief, states in alive:
            latest = torch.tensor(said[-1:] or [speaker.vocabulary.start], device=features.device)
            stepped = [speaker.step(copy.deepcopy(state), latest) for state in states]
            s0 = [log_s0[torch.tensor(0)].double().exp().tolist() for log_s0, _ in stepped]
            states = [state for _, state in stepped]
            l0, s1 = {}, {}
            for u in _allowed(speaker, said, s0[0], options, spellings):
                joint = [s0[i][u] * belief[i] for i in images]
                total = sum(joint)
                l0[u] = [p / total for p in joint]
                s1[u] = s0[0][u] * l0[u][0] ** alpha
            total = sum(s1.values())
            for u in s1:
                after = l0[u] if options.belief == "carried" else prior
                if s1[u] > 0:
                    gain = math.log(s1[u] / total)
                    candidates.append(Partial([*said, u], score + gain, after, states))
        best = sorted(candidates, key=lambda c: -c.score)[: options.beam - len(finished)]
        finished += [c for c in best if c.symbols[-1] == end]
        alive = [c for c in best if c.symbols[-1] != end]
    return [(hypothesis.symbols, hypothesis.score) for hypothesis in finished + alive]


def _allowed(
    speaker: Speaker[Any], said: list[int], s0: list[float], options: Options, spellings: set[str]
) -> list[int]:
    vocabulary = speaker.vocabulary
    prefix = vocabulary.encode(options.prefix)
    if len(said) < len(prefix):
        return [prefix[len(said)]]
    allowed = list(range(vocabulary.unknown + 1, len(vocabulary)))
    word_is_whole = bool(said)
    if vocabulary.level == "char":
        word, space = vocabulary.decode(said).rpartition(" ")[2], vocabulary.encode(" ")[0]
        allowed = [u for u in allowed if u != space]
        word_is_whole = bool(word)
        if prefix and said == prefix:
            allowed = []
        elif options.known_words and vocabulary.words:
            allowed = [u for u in allowed if word + vocabulary.symbols[u] in spellings]
            word_is_whole = word in vocabulary.words
        allowed += [space] if word_is_whole else []
    allowed += [vocabulary.end] if word_is_whole else []
    top = max(s0[u] for u in allowed)
    return [u for u in allowed if s0[u] > 0 and s0[u] >= options.cutoff * top]
