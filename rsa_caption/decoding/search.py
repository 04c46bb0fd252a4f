"""The one beam search, batched over targets, beams and images.

A hypothesis that ends keeps its place in the beam, and the rest compete for the places that are
left. So competing hypotheses always have the same length, and the length penalty only ranks the
finished ones.
"""

import math
from collections import defaultdict
from collections.abc import Callable
from functools import cache
from itertools import compress
from operator import attrgetter
from typing import Any, NamedTuple

import torch
from torch import Tensor

from rsa_caption.decoding.beams import Beams
from rsa_caption.decoding.guards import Guards
from rsa_caption.decoding.hypotheses import BeamEntry, Hypothesis, rank_hypotheses
from rsa_caption.decoding.methods import Step, score_function
from rsa_caption.decoding.repeats import RepeatCheck, Runs
from rsa_caption.decoding.rows import all_rows, shared_rows
from rsa_caption.decoding.trials import TrialBatch
from rsa_caption.decoding.truth import Claims, TruthTracker
from rsa_caption.errors import InputError
from rsa_caption.options import Options
from rsa_caption.rsa import literal_listener, truthful_speaker
from rsa_caption.speakers.protocol import Speaker
from rsa_caption.speakers.scores import DeferredScores, pick

CHECK_EVERY = 4  # with fixed shapes, steps between asking the device which targets are done


class Choice(NamedTuple):
    """The continuations that form the next beam. Each field is [target, beam]."""

    parent: Tensor  # the place in the beam of the hypothesis that is continued
    offer: Tensor  # the place of its new symbol in `Search.offered`
    score: Tensor  # its summed score, the new symbol included


class Search:
    """The search for one batch of trials.

    With `fixed_shapes`, the speaker runs a row for every (target, beam, image) and a step reads
    nothing back from the device. Without, it runs each different row once, and a method that
    allows it sees only the symbols that pass the cutoff. The captions are the same.

    Attributes:
        beams: The hypotheses. The beam starts with one, and widens from the first step.
        runs: Their runs of words, which are followed only with `block_repeats`.
        claims: How likely they are to be true, which is followed only with a lexicon.
        state: The speaker's. `beams.rows` points into it.
        offered: The symbol ids along the last axis of the step's scores. That is the whole
            vocabulary [symbol], or each hypothesis's own few [target, beam, symbol].
        early_endings: The last step's hypotheses, had they ended there. `max_characters` falls
            back on them.
    """

    def __init__(
        self,
        speaker: Speaker[Any],
        batch: TrialBatch,
        options: Options,
        guards: Guards,
        fixed_shapes: bool = False,
    ) -> None:
        self.speaker = speaker
        self.options = options
        self.guards = guards
        self.fixed_shapes = fixed_shapes
        self.method = score_function(options)
        self.has_sets = batch.has_sets
        self.drops_distractors = options.drops_distractors
        self.narrows = options.cutoff > 0 and not (fixed_shapes or options.needs.needs_all_symbols)
        self.end = speaker.vocabulary.end

        room = options.max_length + 1  # for the end symbol too
        self.starts = guards.starts(len(batch.images))
        spelling = [start.state for start in self.starts]
        self.beams = Beams.empty(batch, speaker.vocabulary, spelling, room)
        self.runs = Runs.empty(self.beams.symbols)
        self.repeats = None
        if options.block_repeats:
            self.repeats = RepeatCheck(speaker.vocabulary, batch.images.device)
        self.truth = TruthTracker(speaker, batch) if options.has_lexicon else None
        self.claims = self.truth.start() if self.truth else None
        self.position = batch.images.new_zeros(1)  # a tensor, so that all steps are one graph
        self.state = speaker.start(batch.features)
        self.offered = torch.arange(len(speaker.vocabulary), device=batch.images.device)
        self.early_endings: Beams | None = None

    def run(self, compiled: bool = False) -> list[list[Hypothesis]]:
        """Each target's final beam, best first. Only fixed shapes can be `compiled`."""
        targets = list(range(len(self.beams.score)))  # those that are still in `self.beams`
        finished: dict[int, list[BeamEntry]] = {}
        endings: dict[int, list[BeamEntry]] = defaultdict(list)
        length = 0
        while targets:
            length += 1
            if compiled and length > 1:  # the first step has a beam of one, so other shapes
                compiled_step()(self)
            else:
                self.step()
            if self.early_endings:
                for target, beam in zip(targets, self.early_endings.entries(), strict=True):
                    if beam:  # prefer a caption that ends naturally; among those, the best score
                        endings[target].append(max(beam, key=attrgetter("ended", "score")))
            done = self._done(length)
            if done is not None and done.any():
                leaving = compress(targets, done.tolist())
                finished.update(zip(leaving, self.beams.of_targets(done).entries(), strict=True))
                self.beams = self.beams.of_targets(~done)
                self.runs = Runs(*(part[~done] for part in self.runs))
                self.claims = self.claims and Claims(*(part[~done] for part in self.claims))
                targets = [target for target in targets if target not in finished]

        vocabulary = self.speaker.vocabulary
        return [
            rank_hypotheses(
                beam, endings[target], vocabulary, self.options, self.starts[target].forced
            )
            for target, beam in sorted(finished.items())
        ]

    def step(self) -> None:
        """Make every living hypothesis one symbol longer."""
        step = self.predict()
        gains = self.gains(step)
        choice = self.choose(gains)
        self.advance(step, choice)

    def predict(self) -> Step:
        """Advance the speaker by each hypothesis's latest symbol; gather what a method reads."""
        scores = self._run_speaker()
        beams = self.beams
        first_s0 = scores[beams.rows[..., 0]].float()  # under image 0, [target, beam, symbol]
        target_s0 = self._mean_over_targets(scores) if self.has_sets else first_s0
        if self.options.max_characters:
            may_end = self.guards.may_end(beams.spelling)
            self.early_endings = beams.if_ended(may_end, target_s0[..., self.end])

        if self.narrows:
            target_s0, self.offered = self.guards.shortlist(beams.spelling, target_s0, beams.alive)
        else:
            target_s0 = self.guards.apply(beams.spelling, target_s0)
        belief = beams.posterior if self.options.belief == "carried" else beams.prior
        return Step(
            s0=self._s0_of_every_image(scores, first_s0),
            target_s0=target_s0,
            belief=belief.expand_as(beams.posterior),
            is_target=beams.is_target,
            is_distractor=beams.is_distractor,
            word_start=self.guards.at_word_start(beams.spelling),
            symbols=beams.symbols,
            position=self.position.squeeze(0),
        )

    def gains(self, step: Step) -> Tensor:
        """What each offered symbol would add to each hypothesis's score, [target, beam, symbol].

        It is the method's score and the change in the hypothesis's truth, or -inf where the guards
        forbid the symbol or the hypothesis cannot grow.
        """
        gains = self.method(step, self.options)
        if not isinstance(gains, Tensor) or gains.shape != step.target_s0.shape:
            raise InputError("method must return a tensor of shape [target, beam, symbol]")
        if self.truth and self.claims:
            before = Claims(*(part.unsqueeze(-1) for part in self.claims))
            after = self.truth.after(before, self.offered, step.s0[:, :, 0])
            change = after.log_truth - before.log_truth
            gains = truthful_speaker(gains, change, self.options.lexicon_weight)
        if self.repeats:
            gains = gains - self.repeats.penalties(self.runs, self.offered)
        is_allowed = step.target_s0 > -math.inf
        is_usable = gains < math.inf  # false for NaN too
        return gains.where(self.beams.alive.unsqueeze(-1) & is_allowed & is_usable, -math.inf)

    def choose(self, gains: Tensor) -> Choice:
        """Each target's `beam` best pairs of a hypothesis and a next symbol."""
        beams = self.beams
        totals = beams.score.unsqueeze(-1) + gains
        # An ended hypothesis stays in the beam: one of its entries is made to beat all others.
        totals[..., 0].masked_fill_(beams.ended, math.inf)
        pairs = totals.flatten(1)
        best, index = pairs.topk(min(self.options.beam, pairs.size(1)))
        parent = index // totals.size(-1)
        offer = index % totals.size(-1)
        score = best.where(best < math.inf, beams.score.gather(1, parent))  # and keeps its score
        return Choice(parent, offer, score)

    def advance(self, step: Step, choice: Choice) -> None:
        """Make the chosen continuations the beam. Everything that they carry follows its parent."""
        beams = self.beams
        parent, offer, score = choice
        target = torch.arange(len(parent), device=parent.device).unsqueeze(1)
        symbol = self.offered.expand_as(step.target_s0)[target, parent, offer]
        had_ended = beams.ended[target, parent]
        ended = had_ended | self.guards.is_stop(symbol)
        symbol = symbol.masked_fill(ended, self.end)

        # The listener hears the new symbol: Bayes' rule, with the symbol's S0 under each image.
        before = beams.posterior[target, parent]
        heard = step.s0[target, parent, :, offer].unsqueeze(-1)  # [target, beam, image, 1]
        after = literal_listener(heard, before, self.options.listener_rationality).squeeze(-1)

        symbols = beams.symbols[target, parent].index_copy_(2, self.position, symbol.unsqueeze(-1))
        if self.repeats:
            runs = Runs(*(part[target, parent] for part in self.runs))
            self.runs = self.repeats.advance(runs, symbol, self.position)
        log_truth = beams.log_truth[target, parent]
        if self.truth and self.claims:
            claims = Claims(*(part[target, parent] for part in self.claims))
            self.claims = self.truth.after(claims, symbol, heard[:, :, 0, 0])
            log_truth = self.claims.log_truth
        self.position = self.position + 1
        self.beams = beams._replace(
            symbols=symbols,
            latest=symbol,
            score=score,
            log_truth=log_truth,
            ended=ended & (score > -math.inf),
            spelling=self.guards.advance(beams.spelling[target, parent], symbol),
            posterior=before.where(had_ended.unsqueeze(-1), after),
            rows=beams.rows[target, parent],  # the speaker's state follows at the next step
        )

    def _run_speaker(self) -> Tensor | DeferredScores:
        """Log S0 [row, symbol] of the next symbol. Afterwards `beams.rows` points into it."""
        beams = self.beams
        rows = self._without_ruled_out() if self.drops_distractors else beams.rows
        lay_out = all_rows if self.fixed_shapes else shared_rows
        next_rows = lay_out(rows, beams.latest, beams.alive)
        state = self.speaker.reorder(self.state, next_rows.parents)
        scores, self.state = self.speaker.step(state, next_rows.symbols)
        self.beams = beams._replace(rows=next_rows.places)
        return scores

    def _without_ruled_out(self) -> Tensor:
        """The beams' rows, with the target's row in place of each ruled-out distractor's.

        That distractor then costs nothing, and its odds against the target stay as they are.
        """
        beams = self.beams
        log_odds = beams.posterior - beams.posterior[..., :1]
        ruled_out = beams.is_distractor & (log_odds < math.log(self.options.drop_below))
        return beams.rows.where(~ruled_out, beams.rows[..., :1])

    def _mean_over_targets(self, scores: Tensor | DeferredScores) -> Tensor:
        """Log S0 of a set of targets: the geometric mean, high for what all of them would say."""
        is_target = self.beams.is_target.unsqueeze(-1)
        return scores[self.beams.rows].float().where(is_target, 0).sum(dim=2) / is_target.sum(dim=2)

    def _s0_of_every_image(self, scores: Tensor | DeferredScores, first_s0: Tensor) -> Tensor:
        """Log S0 [target, beam, image, symbol] of the offered symbols."""
        rows = self.beams.rows
        if rows.size(-1) == 1:  # no distractors, so the output layer need not run again
            s0 = first_s0.gather(-1, self.offered) if self.narrows else first_s0
            return s0.unsqueeze(2)
        if self.narrows:
            return pick(scores, rows.unsqueeze(-1), self.offered.unsqueeze(2))
        return scores[rows].float()

    def _done(self, length: int) -> Tensor | None:
        """Which targets leave the batch after this many steps, or None if it is not time to ask."""
        at_limit = length > self.options.max_length
        if self.fixed_shapes and not at_limit and length % CHECK_EVERY != 0:
            return None
        done = ~self.beams.alive.any(dim=1) | at_limit
        return _down_to_a_power_of_two(done) if self.fixed_shapes else done


class Sampling(Search):
    """The search in which each place of the beam draws a caption of its own."""

    def choose(self, gains: Tensor) -> Choice:
        """Sample each next symbol by the Gumbel-max trick."""
        beams = self.beams
        samples = self.options.beam
        gains[..., 0].masked_fill_(beams.ended, 0)  # an ended caption's one choice costs nothing
        # At the first step all samples continue the one empty hypothesis; later, each its own.
        parent = torch.arange(samples, device=gains.device) % gains.size(1)
        gains = gains.expand(-1, samples, -1)
        offer = (gains + self._gumbel_noise(gains.device)).argmax(dim=-1)
        gain = gains.gather(-1, offer.unsqueeze(-1)).squeeze(-1)
        return Choice(parent.expand(len(gains), -1), offer, beams.score + gain)

    def _gumbel_noise(self, device: torch.device) -> Tensor:
        """It depends on the seed and the position alone, so not on what else is in the batch."""
        generator = torch.Generator().manual_seed(self.options.seed * 1_009 + int(self.position))
        shape = (self.options.beam, len(self.speaker.vocabulary))
        exponential = torch.empty(shape).exponential_(generator=generator).to(device)
        sample = torch.arange(self.options.beam, device=device).unsqueeze(1)
        return -exponential[sample, self.offered].log()


@cache
def compiled_step() -> Callable[[Search], None]:
    """`Search.step` as one graph, for any number of targets and images."""
    return torch.compile(Search.step, dynamic=True)


def _down_to_a_power_of_two(done: Tensor) -> Tensor:
    """Those of the done targets that may leave, so that a device meets few sizes of batch."""
    searching = int((~done).sum())
    if searching == 0:
        return done
    staying = 1 << math.ceil(math.log2(searching))
    return done & (done.cumsum(dim=0) <= len(done) - staying)
