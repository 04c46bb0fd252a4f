"""Trials, each a target and its distractors, as padded tensors in batches that fit memory."""

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor

from rsa_caption.devices import is_out_of_memory
from rsa_caption.errors import InputError
from rsa_caption.speakers.abilities import batching_of
from rsa_caption.speakers.protocol import Speaker

CPU_ROWS = 3_000  # in a batch; a CPU gains nothing from more than its cache holds
GPU_ROWS = 32_000
MAX_ROWS = 20_000  # for one target

Result = TypeVar("Result")
Prior = float | Sequence[float] | None


class Trial(NamedTuple):
    """Images, by index. There is one target, unless a set of images is described together."""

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


def parse_trial(listed: Sequence[Any], image_count: int) -> Trial:
    """From `[target, *distractors]` or `[[*targets], *distractors]`, checked."""
    try:
        first, *distractors = listed
        targets = first if isinstance(first, Sequence) else [first]
        trial = Trial(tuple(map(operator.index, targets)), tuple(map(operator.index, distractors)))
    except (TypeError, ValueError):
        trial = Trial(())
    in_range = all(0 <= image < image_count for image in trial.images)
    all_different = len(set(trial.images)) == len(trial.images)
    if not (trial.targets and in_range and all_different):
        raise InputError(
            f"trials must each list different images from 0 to {image_count - 1}, "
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


def rows_at_once(speaker: Speaker[Any], features: Tensor) -> int:
    """How many rows a batch may have."""
    usual = CPU_ROWS if features.device.type == "cpu" else GPU_ROWS
    return batching_of(speaker, features).max_rows or usual


def in_batches(
    work: Callable[[TrialBatch, int], list[Result]],
    features: Tensor,
    trials: Sequence[Trial],
    beam: int,
    prior: Prior,
    max_rows: int,
) -> list[Result]:
    """A result for each trial. `work` is given each batch and the index of its first trial.

    When the device runs out of memory, the batches that remain are half the size.
    """
    results: list[Result] = []
    while len(results) < len(trials):
        size = 1
        try:
            for batch in batch_trials(features, trials[len(results) :], beam, prior, max_rows):
                size, width = batch.images.shape
                results += work(batch, len(results))
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            if size == 1:
                raise InputError(
                    "the device has too little memory: use a smaller beam or fewer distractors"
                ) from None
            max_rows = size // 2 * beam * width
    return results


def batch_trials(
    features: Tensor, trials: Sequence[Trial], beam: int, prior: Prior, max_rows: int = CPU_ROWS
) -> Iterator[TrialBatch]:
    """The trials in order, as many at a time as fit in `max_rows`, and at least one."""
    if isinstance(prior, Sequence) and len(prior) != len(features):
        raise InputError(f"prior has {len(prior)} weights for {len(features)} images")
    widest = max((len(trial.images) for trial in trials), default=1)
    check_size(beam, widest)
    size = max(1, max_rows // (beam * widest))
    for first in range(0, len(trials), size):
        yield _padded(features, trials[first : first + size], prior)


def log_prior(trial: Trial, prior: Prior) -> list[float]:
    """The listener's first belief in each of the trial's images."""
    if prior is None:
        weights = [1.0] * len(trial.images)
    elif isinstance(prior, Sequence):
        weights = [prior[image] for image in trial.images]
    else:
        weights = [prior / len(trial.targets) for _ in trial.targets]
        weights += [(1 - prior) / len(trial.distractors) for _ in trial.distractors]
    log_total = math.log(sum(weights))
    return [math.log(weight) - log_total for weight in weights]


def _padded(features: Tensor, trials: Sequence[Trial], prior: Prior) -> TrialBatch:
    width = max(len(trial.images) for trial in trials)
    images = []
    priors = []
    for trial in trials:
        padding = width - len(trial.images)
        images.append([*trial.images, *[trial.targets[0]] * padding])
        priors.append([*log_prior(trial, prior), *[-math.inf] * padding])
    used, places = torch.tensor(images).unique(return_inverse=True)
    target_counts = torch.tensor([[len(trial.targets)] for trial in trials])
    return TrialBatch(
        features=features[used],
        images=places.to(features.device),
        prior=torch.tensor(priors, dtype=torch.float32, device=features.device),
        is_target=(torch.arange(width) < target_counts).to(features.device),
        has_sets=bool(target_counts.max() > 1),
    )
