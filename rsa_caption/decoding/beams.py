"""The search's hypotheses, as tensors."""

import math
from typing import NamedTuple, Self

from torch import Tensor

from rsa_caption.decoding.hypotheses import BeamEntry, Ending
from rsa_caption.decoding.trials import TrialBatch
from rsa_caption.speakers.vocabulary import Vocabulary

NATURAL_END = math.log(0.01)  # where S0 gives the end symbol less, a caption is broken off


class Beams(NamedTuple):
    """Every hypothesis of the targets that are still being searched. Image 0 is the target."""

    symbols: Tensor  # [target, beam, position], padded with the end symbol
    latest: Tensor  # [target, beam], the last symbol said
    score: Tensor  # [target, beam], summed over the symbols; -inf marks an empty place
    log_truth: Tensor  # [target, beam], log P(true) by the lexicon, or 0 without one
    ended: Tensor  # [target, beam]
    spelling: Tensor  # [target, beam], the state of the guards' automaton
    posterior: Tensor  # [target, beam, image], log L0 given all of the symbols
    rows: Tensor  # [target, beam, image], into the speaker's state
    prior: Tensor  # [target, 1, image]
    is_target: Tensor  # [target, 1, image]
    is_distractor: Tensor  # [target, 1, image]; an image that is neither is padding

    @classmethod
    def empty(
        cls, batch: TrialBatch, vocabulary: Vocabulary, spelling: list[int], length: int
    ) -> Self:
        """One hypothesis for each target, with room for `length` symbols and none said yet."""
        shape = (len(batch.images), 1)
        return cls(
            symbols=batch.images.new_full((*shape, length), vocabulary.end),
            latest=batch.images.new_full(shape, vocabulary.start),
            score=batch.prior.new_zeros(shape),
            log_truth=batch.prior.new_zeros(shape),
            ended=batch.is_target.new_zeros(shape),
            spelling=batch.images.new_tensor(spelling).unsqueeze(1),
            posterior=batch.prior.unsqueeze(1),
            rows=batch.images.unsqueeze(1),
            prior=batch.prior.unsqueeze(1),
            is_target=batch.is_target.unsqueeze(1),
            is_distractor=(~batch.is_target & batch.prior.isfinite()).unsqueeze(1),
        )

    @property
    def alive(self) -> Tensor:
        """Which hypotheses [target, beam] can still grow."""
        return (self.score > -math.inf) & ~self.ended

    def of_targets(self, chosen: Tensor) -> "Beams":
        """The beams of the targets where the mask `chosen` [target] is true."""
        places = chosen.nonzero()[:, 0]
        return Beams(*(part.index_select(0, places) for part in self))

    def entries(self) -> list[list[BeamEntry]]:
        """Each target's hypotheses, copied to the host."""
        log_l0 = self.posterior.where(self.is_target, -math.inf).logsumexp(dim=-1)
        parts = (self.symbols, self.score, log_l0, self.log_truth)
        by_target = zip(*(part.tolist() for part in parts), strict=True)
        return [list(map(BeamEntry, *beam)) for beam in by_target]


class EarlyEndings(NamedTuple):
    """The hypotheses of one step, had they ended there. `max_characters` falls back on them."""

    beams: Beams  # with the end symbol's log S0 added to the scores
    is_natural: Tensor  # [target, beam]

    @classmethod
    def of(cls, beams: Beams, may_end: Tensor, end_s0: Tensor) -> Self:
        """From whether each hypothesis may end, and the end symbol's log S0 [target, beam]."""
        score = (beams.score + end_s0).where(beams.alive & may_end, -math.inf)
        return cls(beams._replace(score=score), end_s0 >= NATURAL_END)

    def best(self) -> list[Ending | None]:
        """Each target's best ending, or None where no hypothesis may end."""
        best = []
        for entries, is_natural in zip(self.beams.entries(), self.is_natural.tolist(), strict=True):
            endings = [e for e in map(Ending, entries, is_natural) if e.entry.score > -math.inf]
            # Prefer a caption that ends naturally; among those, the best score.
            best.append(max(endings, key=lambda e: (e.is_natural, e.entry.score), default=None))
        return best
