"""The one beam search, batched over targets, beams and images.

A hypothesis that ends keeps its place in the beam, and the rest compete for the places that are
left. Rivals therefore always have one length, and the length penalty only ranks the finished ones.
"""

import math
from itertools import compress
from typing import Any, NamedTuple

import torch
from torch import Tensor

from rsa_caption.decoding.guards import Guards
from rsa_caption.decoding.hypotheses import Hypothesis, rank_hypotheses
from rsa_caption.decoding.methods import Step, find_method
from rsa_caption.decoding.options import Options
from rsa_caption.decoding.trials import TrialBatch
from rsa_caption.errors import InputError
from rsa_caption.rsa import literal_listener
from rsa_caption.speakers.protocol import Speaker

CHECK_EVERY = 4  # steps between looks at which targets are done; each look waits for the device


class Beams(NamedTuple):
    """Every hypothesis of the targets that are still being searched."""

    symbols: Tensor  # [target, beam, 1 + max_length + 1], from the start symbol on
    score: Tensor  # [target, beam]; -inf marks an empty place
    ended: Tensor  # [target, beam]
    spelling: Tensor  # [target, beam], the guards' state
    posterior: Tensor  # [target, beam, image], log L0 given all of the symbols
    prior: Tensor  # [target, 1, image]
    is_target: Tensor  # [target, 1, image]
    is_distractor: Tensor  # [target, 1, image]


class Search:
    """The search for one batch of trials. The speaker has a row for each (target, beam, image)."""

    def __init__(
        self, speaker: Speaker[Any], batch: TrialBatch, options: Options, guards: Guards
    ) -> None:
        self.speaker, self.options, self.guards = speaker, options, guards
        self.method, self.has_sets = find_method(options), batch.has_sets
        self.end, shape = speaker.vocabulary.end, (len(batch.images), 1)
        symbols = batch.images.new_full((*shape, options.max_length + 2), self.end)
        symbols[..., 0] = speaker.vocabulary.start
        self.length = 0
        self.beams = Beams(  # one empty hypothesis a target; the beam widens at the first step
            symbols=symbols,
            score=batch.prior.new_zeros(shape),
            ended=batch.is_target.new_zeros(shape),
            spelling=batch.images.new_full(shape, guards.first),
            posterior=batch.prior.unsqueeze(1),
            prior=batch.prior.unsqueeze(1),
            is_target=batch.is_target.unsqueeze(1),
            is_distractor=(~batch.is_target & batch.prior.isfinite()).unsqueeze(1),
        )
        self.state = speaker.start(batch.features)
        self.rows = batch.images.unsqueeze(1)  # [target, beam, image], into the state

    def run(self) -> list[list[Hypothesis]]:
        """Each target's final beam, best first."""
        targets = list(range(len(self.rows)))
        found: dict[int, list[Hypothesis]] = {}
        while targets:
            step = self.look_ahead()
            self.advance(step, *self.choose(self.gains(step)))
            at_limit = self.length > self.options.max_length  # one more, to end a full caption
            if at_limit or self.length % CHECK_EVERY == 0:
                done = (self.beams.ended | self.beams.score.isneginf()).all(dim=1) | at_limit
                found.update(zip(compress(targets, done.tolist()), self.take(done), strict=True))
                targets = [target for target in targets if target not in found]
        return [found[target] for target in sorted(found)]

    def look_ahead(self) -> Step:
        """Run S0 for every hypothesis under every image of its trial."""
        beams = self.beams
        latest = beams.symbols[..., self.length, None].expand_as(self.rows)
        state = self.speaker.reorder(self.state, self.rows.flatten())
        s0, self.state = self.speaker.step(state, latest.flatten())
        s0 = s0.float().reshape(*self.rows.shape, -1)
        own = s0[:, :, 0]
        if self.has_sets:  # the geometric mean: what all of the targets would say
            members = beams.is_target.unsqueeze(-1)
            own = s0.where(members, 0).sum(dim=2) / members.sum(dim=2)
        own, word_start = self.guards.apply(beams.spelling, own)
        belief = beams.posterior if self.options.belief == "carried" else beams.prior
        belief = belief.expand_as(beams.posterior)
        return Step(s0, own, belief, beams.is_target, beams.is_distractor, word_start)

    def gains(self, step: Step) -> Tensor:
        """What each symbol would add to each hypothesis's score, [target, beam, symbol]."""
        gain: Tensor = self.method(step, self.options)
        if getattr(gain, "shape", None) != step.target_s0.shape:
            raise InputError("method must return a tensor of shape [target, beam, symbol]")
        alive = (self.beams.score > -math.inf) & ~self.beams.ended
        usable = (step.target_s0 > -math.inf) & (gain < math.inf)  # NaN is not
        return gain.where(alive.unsqueeze(-1) & usable, -math.inf)

    def choose(self, gain: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The parent, symbol and score [target, beam] of the best continuations."""
        beams = self.beams
        rank = beams.score.unsqueeze(-1) + gain
        rank[..., self.end].masked_fill_(beams.ended, math.inf)
        best, index = rank.flatten(1).topk(min(self.options.beam, rank[0].numel()))
        parent, symbol = index // rank.size(-1), index % rank.size(-1)
        return parent, symbol, best.where(best < math.inf, beams.score.gather(1, parent))

    def advance(self, step: Step, parent: Tensor, symbol: Tensor, score: Tensor) -> None:
        """Make the chosen continuations the beam. Everything that they carry follows its parent."""
        beams, device = self.beams, parent.device
        target = torch.arange(len(parent), device=device).unsqueeze(1)
        self.length += 1
        symbols, before = beams.symbols[target, parent], beams.posterior[target, parent]
        symbols[..., self.length] = symbol
        heard = step.s0[target, parent, :, symbol].unsqueeze(-1)  # [target, beam, image, 1]
        after = literal_listener(heard, before, self.options.listener_rationality).squeeze(-1)
        stepped = torch.arange(self.rows.numel(), device=device).view_as(self.rows)
        self.rows = stepped[target, parent]
        self.beams = beams._replace(
            symbols=symbols,
            score=score,
            ended=(symbol == self.end) & (score > -math.inf),
            spelling=self.guards.advance(beams.spelling[target, parent], symbol),
            posterior=before.where(beams.ended[target, parent].unsqueeze(-1), after),
        )

    def take(self, done: Tensor) -> list[list[Hypothesis]]:
        """Remove these targets from the batch, and give their captions."""
        taken = Beams(*(part[done] for part in self.beams))
        self.beams, self.rows = Beams(*(part[~done] for part in self.beams)), self.rows[~done]
        l0 = taken.posterior.where(taken.is_target, -math.inf).logsumexp(dim=-1)
        parts = taken.symbols[..., 1:].tolist(), taken.score.tolist(), l0.tolist()
        vocabulary, forced = self.speaker.vocabulary, len(self.guards.prefix)
        return [
            rank_hypotheses(zip(*beam, strict=True), vocabulary, self.options, forced)
            for beam in zip(*parts, strict=True)
        ]


class Sampling(Search):
    """The search with each place in the beam drawing a caption of its own, by the Gumbel trick."""

    def choose(self, gain: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        beams, samples = self.beams, self.options.beam
        # The noise depends on the seed and position alone, so not on what else is in the batch.
        generator = torch.Generator().manual_seed(self.options.seed * 1_009 + self.length)
        noise = torch.empty(samples, gain.size(-1)).exponential_(generator=generator).log()
        parent = (torch.arange(samples, device=gain.device) % gain.size(1)).expand(len(gain), -1)
        gain[..., self.end].masked_fill_(beams.ended, 0)
        gain = gain.expand(-1, samples, -1)
        symbol = (gain - noise.to(gain.device)).argmax(dim=-1)
        return parent, symbol, beams.score + gain.gather(-1, symbol.unsqueeze(-1)).squeeze(-1)
