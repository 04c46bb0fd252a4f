"""The one beam search, batched over targets, beams and images.

A hypothesis that ends keeps its place in the beam, and the rest compete for the places that are
left. Rivals therefore always have one length, and the length penalty only ranks the finished ones.
"""

import math
from collections import defaultdict
from collections.abc import Callable
from functools import cache
from itertools import compress
from typing import Any, NamedTuple

import torch
from torch import Tensor

from rsa_caption.decoding.guards import Guards
from rsa_caption.decoding.hypotheses import Hypothesis, Path, rank_hypotheses
from rsa_caption.decoding.methods import Step, find_method
from rsa_caption.decoding.options import Options
from rsa_caption.decoding.rows import all_rows, shared_rows
from rsa_caption.decoding.trials import TrialBatch
from rsa_caption.errors import InputError
from rsa_caption.rsa import literal_listener
from rsa_caption.speakers.protocol import Speaker, pick

CHECK_EVERY = 4  # steps between looks at which targets are done, where a look waits for a device
NATURAL_END = math.log(0.01)  # a caption that S0 is less ready to end than this was broken off


class Beams(NamedTuple):
    """Every hypothesis of the targets that are still being searched."""

    symbols: Tensor  # [target, beam, max_length + 1]
    latest: Tensor  # [target, beam]
    score: Tensor  # [target, beam]; -inf marks an empty place
    ended: Tensor  # [target, beam]
    spelling: Tensor  # [target, beam], the guards' state
    posterior: Tensor  # [target, beam, image], log L0 given all of the symbols
    rows: Tensor  # [target, beam, image], into the speaker's state
    prior: Tensor  # [target, 1, image]
    is_target: Tensor  # [target, 1, image]
    is_distractor: Tensor  # [target, 1, image]

    @property
    def alive(self) -> Tensor:
        return (self.score > -math.inf) & ~self.ended

    def paths(self) -> list[list[Path]]:
        """Each target's hypotheses, on the host."""
        l0 = self.posterior.where(self.is_target, -math.inf).logsumexp(dim=-1)
        parts = zip(self.symbols.tolist(), self.score.tolist(), l0.tolist(), strict=True)
        return [list(zip(*beam, strict=True)) for beam in parts]


class Search:
    """The search for one batch of trials.

    With `fixed_shapes`, the speaker runs a row for every (target, beam, image) and a step reads
    nothing back from the device. Without, it runs each different row once, and a built-in method
    sees only the symbols that pass the cutoff. The captions are the same.
    """

    def __init__(
        self,
        speaker: Speaker[Any],
        batch: TrialBatch,
        options: Options,
        guards: Guards,
        fixed_shapes: bool = False,
    ) -> None:
        self.speaker, self.options, self.guards = speaker, options, guards
        self.method, self.has_sets = find_method(options), batch.has_sets
        self.fixed_shapes = fixed_shapes
        self.narrows = not fixed_shapes and options.cutoff > 0 and isinstance(options.method, str)
        self.end, shape = speaker.vocabulary.end, (len(batch.images), 1)
        self.beams = Beams(  # one empty hypothesis a target; the beam widens from the first step
            symbols=batch.images.new_full((*shape, options.max_length + 1), self.end),
            latest=batch.images.new_full(shape, speaker.vocabulary.start),
            score=batch.prior.new_zeros(shape),
            ended=batch.is_target.new_zeros(shape),
            spelling=batch.images.new_full(shape, guards.first),
            posterior=batch.prior.unsqueeze(1),
            rows=batch.images.unsqueeze(1),
            prior=batch.prior.unsqueeze(1),
            is_target=batch.is_target.unsqueeze(1),
            is_distractor=(~batch.is_target & batch.prior.isfinite()).unsqueeze(1),
        )
        self.position = batch.images.new_zeros(1)  # a tensor, so that all steps are one graph
        self.state = speaker.start(batch.features)
        self.offered = torch.arange(len(speaker.vocabulary), device=batch.images.device)
        self.if_ended: Beams | None = None  # the beams, had they all ended at the last step

    def run(self, compiled: bool = False) -> list[list[Hypothesis]]:
        """Each target's final beam, best first. Only fixed shapes can be `compiled`."""
        targets, forced = list(range(len(self.beams.score))), len(self.guards.prefix)
        found: dict[int, list[Path]] = {}
        endings: dict[int, list[tuple[Path, bool]]] = defaultdict(list)
        for length in range(1, self.options.max_length + 2):  # one more, to end a full caption
            # The first step has a beam of one, and is not worth a graph of its own.
            (compiled_step() if compiled and length > 1 else Search.step)(self)
            if self.if_ended:
                whole = self.if_ended.ended.tolist()
                for target, beam, flags in zip(targets, self.if_ended.paths(), whole, strict=True):
                    each = (e for e in zip(beam, flags, strict=True) if e[0][1] > -math.inf)
                    endings[target] += sorted(each, key=lambda e: (e[1], e[0][1]))[-1:]
            at_limit = length > self.options.max_length
            if at_limit or not self.fixed_shapes or length % CHECK_EVERY == 0:
                done = ~self.beams.alive.any(dim=1) | at_limit
                if self.fixed_shapes:
                    done = _down_to_a_power_of_two(done)
                if leaving := list(compress(targets, done.tolist())):
                    found.update(zip(leaving, self.take(done).paths(), strict=True))
                    targets = [target for target in targets if target not in found]
            if not targets:
                break
        vocabulary = self.speaker.vocabulary
        return [
            rank_hypotheses(found[target], endings[target], vocabulary, self.options, forced)
            for target in sorted(found)
        ]

    def step(self) -> None:
        """Make every living hypothesis one symbol longer."""
        step = self.look_ahead()
        self.advance(step, *self.choose(self.gains(step)))

    def look_ahead(self) -> Step:
        """Run S0 for every hypothesis under every image of its trial."""
        beams, options = self.beams, self.options
        rows = beams.rows
        if options.drops_distractors:  # they take the target's row, so their odds stay as they are
            odds = beams.posterior - beams.posterior[..., :1]
            dropped = beams.is_distractor & (odds < math.log(options.drop_below))
            rows = rows.where(~dropped, rows[..., :1])
        lay_out = all_rows if self.fixed_shapes else shared_rows
        parents, latest, rows = lay_out(rows, beams.latest, beams.alive)
        scores, self.state = self.speaker.step(self.speaker.reorder(self.state, parents), latest)
        self.beams = beams._replace(rows=rows)

        first = own = scores[rows[..., 0]].float()
        if self.has_sets:  # the geometric mean: what all of the targets would say
            members = beams.is_target.unsqueeze(-1)
            own = scores[rows].float().where(members, 0).sum(dim=2) / members.sum(dim=2)
        if options.max_characters:
            may_end = beams.alive & self.guards.may_end(beams.spelling)
            score = (beams.score + own[..., self.end]).where(may_end, -math.inf)
            self.if_ended = beams._replace(score=score, ended=own[..., self.end] >= NATURAL_END)
        own, word_start = self.guards.apply(beams.spelling, own)
        if self.narrows:
            most = ((own > -math.inf).sum(dim=-1) * beams.alive).max()
            own, self.offered = own.topk(max(1, int(most)))
            first = first.gather(-1, self.offered)
        if rows.size(-1) == 1:
            s0 = first.unsqueeze(2)
        elif self.narrows:
            s0 = pick(scores, rows.unsqueeze(-1), self.offered.unsqueeze(2))
        else:
            s0 = scores[rows].float()
        belief = beams.posterior if options.belief == "carried" else beams.prior
        belief = belief.expand_as(beams.posterior)
        return Step(s0, own, belief, beams.is_target, beams.is_distractor, word_start)

    def gains(self, step: Step) -> Tensor:
        """What each offered symbol would add to each hypothesis's score, [target, beam, symbol]."""
        gain: Tensor = self.method(step, self.options)
        if getattr(gain, "shape", None) != step.target_s0.shape:
            raise InputError("method must return a tensor of shape [target, beam, symbol]")
        usable = (step.target_s0 > -math.inf) & (gain < math.inf)  # NaN is not
        return gain.where(self.beams.alive.unsqueeze(-1) & usable, -math.inf)

    def choose(self, gain: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The parent, offered symbol and score [target, beam] of the best continuations."""
        beams = self.beams
        rank = beams.score.unsqueeze(-1) + gain
        rank[..., 0].masked_fill_(beams.ended, math.inf)
        best, index = rank.flatten(1).topk(min(self.options.beam, rank[0].numel()))
        parent, choice = index // rank.size(-1), index % rank.size(-1)
        return parent, choice, best.where(best < math.inf, beams.score.gather(1, parent))

    def advance(self, step: Step, parent: Tensor, choice: Tensor, score: Tensor) -> None:
        """Make the chosen continuations the beam. Everything that they carry follows its parent."""
        beams = self.beams
        target = torch.arange(len(parent), device=parent.device).unsqueeze(1)
        symbol = self.offered.expand_as(step.target_s0)[target, parent, choice]
        had_ended, before = beams.ended[target, parent], beams.posterior[target, parent]
        heard = step.s0[target, parent, :, choice].unsqueeze(-1)  # [target, beam, image, 1]
        after = literal_listener(heard, before, self.options.listener_rationality).squeeze(-1)
        ended = had_ended | self.guards.is_stop(symbol)
        symbol = symbol.masked_fill(ended, self.end)
        symbols = beams.symbols[target, parent].index_copy_(2, self.position, symbol.unsqueeze(-1))
        self.position = self.position + 1
        self.beams = beams._replace(
            symbols=symbols,
            latest=symbol,
            score=score,
            ended=ended & (score > -math.inf),
            spelling=self.guards.advance(beams.spelling[target, parent], symbol),
            posterior=before.where(had_ended.unsqueeze(-1), after),
            rows=beams.rows[target, parent],
        )

    def take(self, done: Tensor) -> Beams:
        """Remove these targets from the batch."""
        leaving, staying = done.nonzero()[:, 0], (~done).nonzero()[:, 0]
        taken = Beams(*(part.index_select(0, leaving) for part in self.beams))
        self.beams = Beams(*(part.index_select(0, staying) for part in self.beams))
        return taken


@cache
def compiled_step() -> Callable[[Search], None]:
    """`Search.step` as one graph, for any number of targets and images."""
    return torch.compile(Search.step, dynamic=True)


def _down_to_a_power_of_two(done: Tensor) -> Tensor:
    """Those of the done targets that may leave, so that a device meets few sizes of batch."""
    searching = int((~done).sum())
    staying = searching and 1 << (searching - 1).bit_length()
    return done & (done.cumsum(dim=0) <= len(done) - staying)


class Sampling(Search):
    """The search with each place in the beam drawing a caption of its own, by the Gumbel trick."""

    def choose(self, gain: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        beams, samples = self.beams, self.options.beam
        # The noise depends on the seed and position alone, so not on what else is in the batch.
        generator = torch.Generator().manual_seed(self.options.seed * 1_009 + int(self.position))
        noise = torch.empty(samples, len(self.speaker.vocabulary)).exponential_(generator=generator)
        place = torch.arange(samples, device=gain.device)
        noise = noise.to(gain.device)[place.unsqueeze(1), self.offered].log()
        gain[..., 0].masked_fill_(beams.ended, 0)
        parent = (place % gain.size(1)).expand(len(gain), -1)
        gain = gain.expand(-1, samples, -1)
        choice = (gain - noise).argmax(dim=-1)
        return parent, choice, beams.score + gain.gather(-1, choice.unsqueeze(-1)).squeeze(-1)
