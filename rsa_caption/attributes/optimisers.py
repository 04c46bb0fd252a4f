"""Two ways to maximise the mean log-likelihood less an L2 penalty, both by autograd."""

import random
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.optimize import minimize
from threadpoolctl import threadpool_limits
from torch import Tensor

from rsa_caption.attributes.batches import Batch
from rsa_caption.attributes.encoding import TrialEncoder
from rsa_caption.attributes.trials import Trial

MAX_ITERATIONS = 300
TOLERANCE = 1e-4  # L-BFGS stops when a step improves the objective by less than this fraction
MEMORY = 40  # the past steps that L-BFGS keeps; with 10, a fit on TUNA takes a tenth longer


def padded(values: Tensor, length: int) -> Tensor:
    """With zeros for the features that have turned up since."""
    return torch.nn.functional.pad(values, (0, length - len(values)))


def lbfgs(batches: Sequence[Batch], start: Tensor, l2: float) -> Tensor:
    """The best weights that are found from `start`, with all trials at each step."""
    trial_count = sum(len(batch.trials) for batch in batches)
    if not len(start):
        return start

    def objective(point: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        weights = torch.tensor(point).to(start).requires_grad_()
        value = l2 / 2 * float(point @ point)
        gradient = l2 * point
        for batch in batches:
            loss = batch.likelihood(weights).sum() / -trial_count
            value += loss.item()
            gradient += torch.autograd.grad(loss, weights)[0].numpy(force=True)
        return value, gradient

    options = {"maxiter": MAX_ITERATIONS, "ftol": TOLERANCE, "maxcor": MEMORY}
    first = start.double().numpy(force=True)
    with threadpool_limits(1, "blas"):  # idle BLAS threads spin, on the cores that torch needs
        found = minimize(objective, first, jac=True, method="L-BFGS-B", options=options)
    return torch.tensor(found.x).to(start)


def adagrad(
    encoder: TrialEncoder, steps: Iterable[Trial], start: Tensor, l2: float, learning_rate: float
) -> Tensor:
    """The weights after one step for each trial, as in the paper."""
    weights = start.clone()
    squared_sums = torch.zeros_like(weights)  # of each weight's gradients so far
    for trial in steps:
        (batch,) = encoder.encode([trial], described=True)
        feature_count = len(encoder.names)
        if feature_count > len(weights):
            weights = padded(weights, feature_count)
            squared_sums = padded(squared_sums, feature_count)
        now = weights.detach().requires_grad_()
        (gradient,) = torch.autograd.grad(batch.likelihood(now), now)
        gradient.sub_(weights, alpha=l2)
        squared_sums.addcmul_(gradient, gradient)
        weights.addcdiv_(gradient, squared_sums.sqrt().add_(1e-6), value=learning_rate)
    return weights


def examples(trials: Sequence[Trial], epochs: int, resample: int, seed: int) -> Iterator[Trial]:
    """The trials in a new order each epoch, and if asked with new distractors each time."""
    rng = random.Random(seed)
    for _ in range(epochs):
        for trial in rng.sample(trials, len(trials)):
            yield among_targets(trial, trials, resample, rng) if resample else trial


def among_targets(trial: Trial, pool: Sequence[Trial], count: int, rng: random.Random) -> Trial:
    """The trial with `count` of the pool's targets as its distractors, less its own if drawn."""
    drawn = [other.target for other in rng.sample(pool, min(count, len(pool)))]
    if trial.target in drawn:
        drawn.remove(trial.target)
    return Trial(trial.target, drawn, trial.description, trial.speaker, trial.words)
