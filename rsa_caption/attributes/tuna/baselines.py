"""The speakers that learned RSA is compared with."""

import itertools
import random
from collections import Counter, defaultdict
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from rsa_caption.attributes import tabular
from rsa_caption.attributes.batches import Batch
from rsa_caption.attributes.learned import LearnedRSA
from rsa_caption.attributes.messages import messages_over
from rsa_caption.attributes.trials import MAX_WORDS, Message, Referent, Trial, type_of
from rsa_caption.attributes.tuna.folds import Fold, Predictions, Unavailable

COSTS = {"0": 0.0, "|m|": 1.0, "-|m|": -1.0}
SETTINGS = list(itertools.product(COSTS, (0.1, 0.5, 1.0)))  # with λ
PERCEPTRON_RATE = 0.01
PERCEPTRON_L2 = 0.01


def most_common(fold: Fold) -> Predictions:
    """The scene's commonest description, or for a new scene the commonest choice of types."""
    by_scene: dict[str, Counter[frozenset[str]]] = defaultdict(Counter)
    for item in fold.train:
        by_scene[item.scene][frozenset(map(type_of, item.trial.description or ()))] += 1
    anywhere = sum(by_scene.values(), Counter[frozenset[str]]())
    messages = []
    for item in fold.test:  # by types, since a target's position differs between speakers
        ((types, _),) = by_scene.get(item.scene, anywhere).most_common(1)
        messages.append(tuple(word for word in item.trial.words if type_of(word) in types))
    return Predictions([messages])


def tabular_speaker(fold: Fold, depth: int) -> Predictions:
    """s0 or s1, with the cost and λ that are most accurate in training. Ties break at random."""
    if depth and not all(item.trial.distractors for item in fold.train + fold.test):
        raise Unavailable("the trials have no distractors")

    def best(trial: Trial) -> NDArray[np.bool_]:
        return _best_messages(trial.words, trial.distractors if depth else (), depth)

    accuracy = np.zeros(len(SETTINGS))
    for trial in (item.trial for item in fold.train):
        said = tuple(sorted(map(trial.words.index, trial.description or ())))
        number = messages_over(trial.words, 0, MAX_WORDS).index.get(said)
        if number is not None:
            tied = best(trial)
            accuracy += tied[:, number] / tied.sum(axis=1)  # the chance of drawing what was said
    setting = int(accuracy.argmax())

    messages = []
    for item in fold.test:
        candidates = np.flatnonzero(best(item.trial)[setting]).tolist()
        chosen = random.Random(item.id).choice(candidates)
        words = item.trial.words
        messages.append(messages_over(words, 0, MAX_WORDS).spell(chosen, words))
    cost, rationality = SETTINGS[setting]
    return Predictions([messages], f"C={cost} λ={rationality}")


@lru_cache(maxsize=2048)
def _best_messages(
    words: Message, distractors: tuple[Referent, ...], depth: int
) -> NDArray[np.bool_]:
    """[setting, message]. The empty message is an alternative for all, but is never chosen."""
    messages = messages_over(words, 0, MAX_WORDS)
    holds = np.array([[word in other for word in words] for other in (words, *distractors)])
    costs = np.outer([COSTS[cost] for cost, _ in SETTINGS], messages.said.sum(axis=1))
    rationality = torch.tensor([value for _, value in SETTINGS])
    agents = tabular.solve(messages.true_of(holds), None, costs, rationality, depth=depth)
    scores = agents[f"s{depth}"].log_probs[:, 0].numpy().copy()
    scores[:, 0] = -np.inf
    return np.asarray(scores >= scores.max(axis=1, keepdims=True) - 1e-9)


def perceptron(trials: list[Trial], features: tuple[str, ...], epochs: int) -> LearnedRSA:
    """The authors' S0: a perceptron with a margin of 1 and weight decay, over all subsets."""
    model = LearnedRSA(features, depth=0, max_size=MAX_WORDS, null_referent=False)
    encoder = model.encoder(grow=True)
    alone = [Trial(trial.target, (), trial.description) for trial in trials]
    batches = [batch for trial in alone for batch in encoder.encode([trial], described=True)]
    weights = np.zeros(len(encoder.names))
    rng = random.Random(0)
    for _ in range(epochs):
        for batch in rng.sample(batches, len(batches)):
            direction = _update(batch, weights)
            weights *= 1 - PERCEPTRON_RATE * PERCEPTRON_L2
            weights += PERCEPTRON_RATE * direction
    return model.set_weights(torch.from_numpy(weights).float(), encoder.names)


def _update(batch: Batch, weights: NDArray[np.float64]) -> NDArray[Any]:
    """The description's features less those of the message that wins, with the margin."""
    features, places, values = batch.by_term.features, batch.by_term.places, batch.by_term.values
    terms, (said,) = batch.messages.terms.numpy(), batch.said
    by_term = np.bincount(places, weights[features] * values, minlength=len(terms))
    scores = by_term.astype(np.float32) @ terms
    scores[said] -= 1
    gap = terms[:, said] - terms[:, scores.argmax()]
    return np.bincount(features, gap[places] * values, minlength=len(weights))
