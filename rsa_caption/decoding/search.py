"""The one beam search, batched over targets, beams and images.

A hypothesis that ends keeps its place in the beam, and the rest compete for the places that are
left. Rivals therefore always have one length, and the length penalty only ranks the finished ones.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any, NamedTuple

import torch
from torch import Tensor

from rsa_caption.decoding.guards import Guards
from rsa_caption.decoding.hypotheses import Hypothesis, rank_hypotheses
from rsa_caption.decoding.methods import METHODS, Step
from rsa_caption.decoding.options import Options
from rsa_caption.decoding.trials import Trial, TrialBatch, batch_trials, check_trials
from rsa_caption.rsa import literal_listener
from rsa_caption.speakers.protocol import Speaker

CHECK_EVERY = 4  # steps between looks at which targets are done; each look waits for the device


def decode(
    speaker: Speaker[Any],
    features: Tensor,
    trials: Sequence[Trial] | None = None,
    options: Options | None = None,
) -> list[list[Hypothesis]]:
    """Find each trial's best captions, best first: at least one, at most `options.n_best`.

    Args:
        speaker: S0.
        features: [image, ...], from `speaker.encode`, on the speaker's device.
        trials: For each caption wanted, the target's row of `features` and then its distractors'.
            By default each image is told apart from all the others.
        options: How to decode; by default `Options()`.
    """
    options = options or Options()
    literal = options.method == "literal" or options.alpha == 0
    if trials is None:
        images = range(len(features))
        trials = [[t] if literal else [t, *images[:t], *images[t + 1 :]] for t in images]
    check_trials(trials, len(features))
    if literal:
        trials = [trial[:1] for trial in trials]
    search = _Search(speaker, options, Guards(speaker.vocabulary, options, features.device))
    with torch.no_grad():
        batches = batch_trials(features, trials, options.beam, options.prior)
        return [hypotheses for batch in batches for hypotheses in search.run(batch)]


class _Beams(NamedTuple):
    """Every hypothesis of the targets that are still being searched."""

    symbols: Tensor  # [target, beam, 1 + max_length + 1], from the start symbol on
    score: Tensor  # [target, beam]; -inf marks an empty place
    ended: Tensor  # [target, beam]
    spelling: Tensor  # [target, beam], the guards' state
    belief: Tensor  # [target, beam, image]


@dataclass(frozen=True)
class _Search:
    speaker: Speaker[Any]
    options: Options
    guards: Guards

    def run(self, batch: TrialBatch) -> list[list[Hypothesis]]:
        beams, state = self.start(batch)
        targets = list(range(len(batch.images)))
        found: dict[int, list[Hypothesis]] = {}
        for length in range(1, self.options.max_length + 2):  # the last step may end a full caption
            beams, rows, state = self.step(beams, state, length)
            at_limit = length > self.options.max_length
            if at_limit or length % CHECK_EVERY == 0:
                done = (beams.ended | beams.score.isneginf()).all(dim=1) | at_limit
                leaving = done.tolist()
                results = self.results(beams.symbols[done, :, 1:], beams.score[done])
                found.update(zip(compress(targets, leaving), results, strict=True))
                targets = [target for target in targets if target not in found]
                if not targets:
                    break
                beams, rows = _Beams(*(part[~done] for part in beams)), rows[~done]
            state = self.speaker.reorder(state, rows.flatten())
        return [found[target] for target in sorted(found)]

    def start(self, batch: TrialBatch) -> tuple[_Beams, Any]:
        """One empty hypothesis for each target. The beam widens at the first step."""
        vocabulary, shape = self.speaker.vocabulary, (len(batch.images), 1)
        symbols = batch.images.new_full((*shape, self.options.max_length + 2), vocabulary.end)
        symbols[..., 0] = vocabulary.start
        beams = _Beams(
            symbols=symbols,
            score=batch.prior.new_zeros(shape),
            ended=batch.images.new_zeros(shape, dtype=torch.bool),
            spelling=batch.images.new_full(shape, self.guards.first),
            belief=batch.prior.unsqueeze(1),
        )
        state = self.speaker.start(batch.features)
        return beams, self.speaker.reorder(state, batch.images.flatten())

    def step(self, beams: _Beams, state: Any, length: int) -> tuple[_Beams, Tensor, Any]:
        """Add a symbol. Also gives each new (target, beam, image)'s parent row of the state."""
        targets, width, images = beams.belief.shape
        latest = beams.symbols[..., length - 1, None].expand(-1, -1, images)
        s0, state = self.speaker.step(state, latest.flatten())
        s0 = s0.float().reshape(targets, width, images, -1)

        allowed = self.guards.allowed(beams.spelling, s0[:, :, 0])
        gain = METHODS[self.options.method](Step(s0, beams.belief, allowed), self.options)
        alive = allowed & (beams.score > -math.inf).unsqueeze(-1)
        parent, symbol, score = self.choose(beams, gain.where(alive, -math.inf))

        target = torch.arange(targets, device=s0.device).unsqueeze(1)
        symbols, _, _, spelling, belief = (part[target, parent] for part in beams)
        symbols[..., length] = symbol
        if self.options.belief == "carried":
            heard = s0[target, parent, :, symbol].unsqueeze(-1)  # [target, beam, image, 1]
            belief = literal_listener(heard, belief).squeeze(-1)
        ended = (symbol == self.speaker.vocabulary.end) & (score > -math.inf)
        rows = torch.arange(targets * width * images, device=s0.device).view(targets, width, images)
        beams = _Beams(symbols, score, ended, self.guards.advance(spelling, symbol), belief)
        return beams, rows[target, parent], state

    def choose(self, beams: _Beams, gain: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The parent, symbol and score [target, beam] of the best continuations."""
        rank = (beams.score.unsqueeze(-1) + gain).masked_fill_(beams.ended.unsqueeze(-1), -math.inf)
        rank[..., self.speaker.vocabulary.end].masked_fill_(beams.ended, math.inf)
        best, index = rank.flatten(1).topk(min(self.options.beam, rank[0].numel()))
        parent, symbol = index // rank.size(-1), index % rank.size(-1)
        return parent, symbol, best.where(best < math.inf, beams.score.gather(1, parent))

    def results(self, symbols: Tensor, scores: Tensor) -> list[list[Hypothesis]]:
        vocabulary, forced = self.speaker.vocabulary, len(self.guards.prefix)
        return [
            rank_hypotheses(rows, sums, vocabulary, self.options, forced)
            for rows, sums in zip(symbols.tolist(), scores.tolist(), strict=True)
        ]
