"""The incremental listener, for the `generate` method of any transformers model."""

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import torch
from torch import Tensor

from rsa_caption.decoding.trials import Trial, log_prior
from rsa_caption.errors import InputError, check_range
from rsa_caption.options import MAX_BEAM, MAX_DISTRACTORS, Options
from rsa_caption.rsa import literal_listener, pragmatic_speaker


class LastStep(NamedTuple):
    """What is remembered of a group until `generate` has chosen its next tokens."""

    tokens: Tensor  # the target's, [beam, position]
    l0: Tensor  # [beam, image, symbol]


class PragmaticLogitsProcessor:
    """Turns the scores of `generate` into log S1. Pass it as `logits_processor=[processor]`.

    The batch has a row for each image of a group, the target first, and is padded on the left.
    Every row is given the target's scores, so all of them say the target's caption. One processor
    serves any number of calls, one at a time. It does not hear the prompt.

    Args:
        group_size: How many images the batch holds. If it holds several groups, one after
            another, give a list of their sizes.
        alpha: As in `Options`, like `belief`, `prior`, `listener_rationality` and `cutoff`.
        num_beams: As you give it to `generate`, like `num_return_sequences`.
        do_sample: Draw each token from S1, at `temperature`. The processor draws it, so that the
            rows stay together, and the temperature, `top_k` and `top_p` of `generate` do nothing.
    """

    supports_continuous_batching = False  # transformers asks; a group's rows must stay together

    def __init__(
        self,
        group_size: int | Sequence[int],
        *,
        alpha: float = 1.0,
        belief: str = "carried",
        prior: float | tuple[float, ...] | None = None,
        listener_rationality: float = 1.0,
        cutoff: float = 0.0,
        num_beams: int = 1,
        num_return_sequences: int = 1,
        do_sample: bool = False,
        temperature: float = 1.0,
    ) -> None:
        sizes = group_size if isinstance(group_size, Sequence) else [group_size]
        for size in sizes:
            check_range("group_size", size, 1, MAX_DISTRACTORS + 1, whole=True)
        check_range("num_beams", num_beams, 1, MAX_BEAM, whole=True)
        check_range("num_return_sequences", num_return_sequences, 1, MAX_BEAM, whole=True)
        check_range("temperature", temperature, 0.001, 1_000)
        if do_sample and num_beams > 1:
            raise InputError("choose either do_sample or num_beams")
        self._options = Options(
            alpha=alpha,
            belief=belief,
            prior=prior,
            listener_rationality=listener_rationality,
            cutoff=cutoff,
        )
        if isinstance(prior, Sequence) and len(prior) != sum(sizes):
            raise InputError(f"prior has {len(prior)} weights for {sum(sizes)} images")
        self._images = sum(sizes)
        self._groups = [range(*ends) for ends in pairwise([0, *accumulate(sizes)])]
        self._rows_for_each = max(num_beams, num_return_sequences)
        self._temperature = temperature if do_sample else None
        self._last: dict[range, LastStep] = {}

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        """New scores [row, symbol], from each row's tokens [row, position] and its own scores."""
        if len(scores) != self._images * self._rows_for_each:
            raise InputError(
                f"generate has {len(scores)} rows, not {self._rows_for_each} for each of "
                f"{self._images} images: give the processor the size of every group, and the same "
                "num_beams and num_return_sequences"
            )
        by_image = (self._images, self._rows_for_each)
        tokens = input_ids.unflatten(0, by_image).transpose(0, 1)  # [beam, image, position]
        s0 = scores.float().log_softmax(dim=-1).unflatten(0, by_image).transpose(0, 1)
        rows = []
        for group in self._groups:
            s1 = self._s1(group, tokens[:, group], s0[:, group])
            if self._temperature:
                s1 = _drawn(s1 / self._temperature)
            rows += [s1] * len(group)
        return torch.cat(rows)

    def _s1(self, group: range, tokens: Tensor, s0: Tensor) -> Tensor:
        """Log S1 [beam, symbol], from one group's log S0 [beam, image, symbol]."""
        options = self._options
        l0 = literal_listener(s0, self._belief(group, tokens), options.listener_rationality)
        self._last[group] = LastStep(tokens[:, 0], l0)
        target_s0 = s0[:, 0]
        if options.cutoff:
            least = target_s0.amax(dim=-1, keepdim=True) + math.log(options.cutoff)
            target_s0 = target_s0.where(target_s0 >= least, -math.inf)
        return pragmatic_speaker(target_s0, l0[:, 0], options.alpha)

    def _belief(self, group: range, tokens: Tensor) -> Tensor:
        """The log belief [beam, image], after the group's tokens [beam, image, position]."""
        trial = Trial((group[0],), tuple(group[1:]))
        prior = torch.tensor(log_prior(trial, self._options.prior), device=tokens.device)
        last = self._last.get(group)
        parents = last and _parents(tokens[:, 0], last.tokens)
        if last is None or parents is None:
            return prior
        latest = tokens[..., -1]
        if (latest != latest[:, :1]).any():
            raise InputError(
                "the rows of a group chose different tokens: give generate do_sample=False, or "
                "give the processor do_sample=True"
            )
        if self._options.belief == "reset":
            return prior
        belief = last.l0[parents, :, latest[:, 0]]
        # The padding after a finished caption may be a token that the target cannot say.
        return belief.where(belief[:, :1].isfinite(), prior)


def _parents(tokens: Tensor, earlier: Tensor) -> Tensor | None:
    """Which earlier beam each beam goes on from, or None if this is a new call of `generate`."""
    if tokens.size(1) != earlier.size(1) + 1:
        return None
    goes_on = (tokens[:, None, :-1] == earlier).all(dim=-1)  # [beam, earlier beam]
    return goes_on.int().argmax(dim=1) if goes_on.any(dim=1).all() else None


def _drawn(logits: Tensor) -> Tensor:
    """Scores [beam, symbol] that allow only one symbol, which is drawn from the logits."""
    symbols = torch.multinomial(logits.softmax(dim=-1), 1)
    return torch.full_like(logits, -math.inf).scatter(1, symbols, 0)
