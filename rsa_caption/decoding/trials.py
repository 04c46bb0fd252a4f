"""Trials, each a target and its distractors, as padded tensors in batches that fit memory."""

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import torch
from torch import Tensor

from rsa_caption.errors import InputError

# Rows are (target, beam, image) triples. A CPU gains nothing from more than its cache holds.
CPU_ROWS, GPU_ROWS = 3_000, 32_000
MAX_ROWS = 20_000  # for one target

Result = TypeVar("Result")


class Trial(NamedTuple):
    """Rows of the features. There is one target, unless a set of images is described together."""

    targets: tuple[int, ...]
    distractors: tuple[int, ...] = ()

    @property
    def images(self) -> tuple[int, ...]:
        return self.targets + self.distractors


class TrialBatch(NamedTuple):
    """Trials padded to one size. Padding repeats the target and has no prior belief."""

    features: Tensor  # [used image, ...]
    images: Tensor  # [target, image], into `features`
    prior: Tensor  # [target, image], log-probabilities
    is_target: Tensor  # [target, image]
    has_sets: bool


def parse_trial(listed: Sequence[int | Sequence[int]], images: int) -> Trial:
    """From `[target, *distractors]` or `[[*targets], *distractors]`, checked."""
    try:
        first, *rest = listed
        parts = (first if isinstance(first, Sequence) else [first], rest)
        trial = Trial(*(tuple(operator.index(row) for row in part) for part in parts))  # type: ignore[arg-type]
    except (TypeError, ValueError):
        trial = Trial(())
    rows = trial.images
    if not trial.targets or len(set(rows)) < len(rows) or not 0 <= min(rows) <= max(rows) < images:
        raise InputError(
            f"trials must each list different images from 0 to {images - 1}, "
            f"the target first, not {listed!r}"
        )
    return trial


def check_size(beam: int, images: int, most: int = MAX_ROWS) -> None:
    """Refuse a search whose one target would not fit in memory."""
    if beam * images > most:
        raise InputError(
            f"beam ({beam}) times images ({images}) is more than {most:,}: "
            "use a smaller beam or fewer distractors"
        )


def rows_at_once(speaker: object, features: Tensor) -> int:
    """How many rows a batch may have. A speaker whose rows are large says so itself."""
    if len(features) and hasattr(speaker, "max_rows"):
        return int(speaker.max_rows(features))
    return CPU_ROWS if features.device.type == "cpu" else GPU_ROWS


def trials_at_once(speaker: object, features: Tensor) -> int:
    """How many trials to decode between two reports of progress: about one batch."""
    return max(1, rows_at_once(speaker, features) // 500) * 10


def in_batches(
    work: Callable[[TrialBatch, int], list[Result]],
    features: Tensor,
    trials: Sequence[Trial],
    beam: int,
    prior: float | Sequence[float] | None,
    rows: int,
) -> list[Result]:
    """`work`'s results for each batch and the index of its first trial, joined.

    When the device runs out of memory, the batches that remain are half the size.
    """
    results: list[Result] = []
    while len(results) < len(trials):
        size = 1
        try:
            for batch in batch_trials(features, trials[len(results) :], beam, prior, rows):
                size, width = batch.images.shape
                results += work(batch, len(results))
        except torch.OutOfMemoryError:
            if size == 1:
                raise InputError(
                    "the device has too little memory: use a smaller beam or fewer distractors"
                ) from None
            rows = size // 2 * beam * width
    return results


def batch_trials(
    features: Tensor,
    trials: Sequence[Trial],
    beam: int,
    prior: float | Sequence[float] | None,
    rows: int = CPU_ROWS,
) -> Iterator[TrialBatch]:
    """The trials in order, as many at a time as fit in `rows`, and at least one."""
    if isinstance(prior, Sequence) and len(prior) != len(features):
        raise InputError(f"prior has {len(prior)} weights for {len(features)} images")
    widest = max((len(trial.images) for trial in trials), default=1)
    check_size(beam, widest)
    size = max(1, rows // (beam * widest))
    for first in range(0, len(trials), size):
        batch = trials[first : first + size]
        width = max(len(trial.images) for trial in batch)
        padded = [(trial.images + trial.targets[:1] * width)[:width] for trial in batch]
        weights = [(log_prior(trial, prior) + [-math.inf] * width)[:width] for trial in batch]
        used, images = torch.tensor(padded).unique(return_inverse=True)
        targets = torch.tensor([[len(trial.targets)] for trial in batch])
        yield TrialBatch(
            features[used],
            images.to(features.device),
            torch.tensor(weights, dtype=torch.float32, device=features.device),
            (torch.arange(width) < targets).to(features.device),
            has_sets=bool(targets.max() > 1),
        )


def log_prior(trial: Trial, prior: float | Sequence[float] | None) -> list[float]:
    """The listener's first belief in each of the trial's images."""
    if isinstance(prior, Sequence):
        weights = [prior[image] for image in trial.images]
    elif prior is None:
        weights = [1.0] * len(trial.images)
    else:
        shares = zip(trial, (prior, 1 - prior), strict=True)
        weights = [share / len(rows) for rows, share in shares for _ in rows]
    total = math.log(sum(weights))
    return [math.log(weight) - total for weight in weights]
