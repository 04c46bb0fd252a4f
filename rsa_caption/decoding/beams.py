"""The search's hypotheses, as tensors."""

import math
from typing import NamedTuple, Self

from torch import Tensor

from rsa_caption.decoding.hypotheses import BeamEntry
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

    def if_ended(self, may_end: Tensor, end_s0: Tensor) -> "Beams":
        """The living hypotheses that may end here, had they done so with this log S0.

        Only those that S0 was ready to end count as `ended`.
        """
        score = (self.score + end_s0).where(self.alive & may_end, -math.inf)
        return self._replace(score=score, ended=end_s0 >= NATURAL_END)

    def entries(self) -> list[list[BeamEntry]]:
        """Each target's hypotheses, copied to the host. Empty places are left out."""
        log_l0 = self.posterior.where(self.is_target, -math.inf).logsumexp(dim=-1)
        parts = (self.symbols, self.ended, self.score, log_l0, self.log_truth)
        by_target = zip(*(part.tolist() for part in parts), strict=True)
        return [[e for e in map(BeamEntry, *beam) if e.score > -math.inf] for beam in by_target]
