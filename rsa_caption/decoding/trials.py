"""Trials, each a target and its distractors, as padded tensors in batches that fit memory."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from rsa_caption.errors import InputError

# Rows are (target, beam, image) triples. A CPU gains nothing from more than its cache holds.
CPU_ROWS, GPU_ROWS = 1_000, 32_000
MAX_ROWS = 20_000  # for one target

Trial = Sequence[int]  # rows of the features: the target, then its distractors


class TrialBatch(NamedTuple):
    """Trials padded to one size. Padding repeats the target and has no prior belief."""

    features: Tensor  # [used image, ...]
    images: Tensor  # [target, image], into `features`
    prior: Tensor  # [target, image], log-probabilities


def check_trials(trials: Sequence[Trial], images: int) -> None:
    """Refuse trials that do not name distinct rows of the features."""
    for trial in trials:
        if (
            not len(trial)
            or len(set(trial)) < len(trial)
            or not all(0 <= i < images for i in trial)
        ):
            raise InputError(
                f"trials must each list different images from 0 to {images - 1}, "
                f"the target first, not {list(trial)}"
            )


def check_size(beam: int, images: int) -> None:
    """Refuse a search whose one target would not fit in memory."""
    if beam * images > MAX_ROWS:
        raise InputError(
            f"beam ({beam}) times images ({images}) is more than {MAX_ROWS:,}: "
            "use a smaller beam or fewer distractors"
        )


def batch_trials(
    features: Tensor, trials: Sequence[Trial], beam: int, prior: float | Sequence[float] | None
) -> Iterator[TrialBatch]:
    """The trials in order, as many at a time as suits the device."""
    if isinstance(prior, Sequence) and len(prior) != len(features):
        raise InputError(f"prior has {len(prior)} weights for {len(features)} images")
    widest = max(map(len, trials), default=1)
    check_size(beam, widest)
    rows = CPU_ROWS if features.device.type == "cpu" else GPU_ROWS
    size = max(1, rows // (beam * widest))
    for first in range(0, len(trials), size):
        batch = trials[first : first + size]
        width = max(map(len, batch))
        padded = [[*trial, *[trial[0]] * (width - len(trial))] for trial in batch]
        weights = [_log_weights(t, prior) + [-math.inf] * (width - len(t)) for t in batch]
        used, images = torch.tensor(padded).unique(return_inverse=True)
        yield TrialBatch(
            features[used],
            images.to(features.device),
            torch.tensor(weights, dtype=torch.float32).log_softmax(dim=-1).to(features.device),
        )


def _log_weights(trial: Trial, prior: float | Sequence[float] | None) -> list[float]:
    if isinstance(prior, Sequence):
        return [math.log(prior[image]) for image in trial]
    distractors = len(trial) - 1
    if prior is None or not distractors:
        return [0.0] * len(trial)
    return [math.log(prior), *[math.log((1 - prior) / distractors)] * distractors]
