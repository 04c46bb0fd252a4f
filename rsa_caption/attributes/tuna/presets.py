"""Which systems each preset runs on each split.

The preset "paper" follows the authors' runs (futurulus/learned-rsa on GitHub), with a model for
each domain.
"""

import math
import random
from functools import partial
from typing import NamedTuple

from rsa_caption.attributes.learned import LearnedRSA
from rsa_caption.attributes.optimisers import among_targets
from rsa_caption.attributes.trials import Trial
from rsa_caption.attributes.tuna import baselines
from rsa_caption.attributes.tuna.corpus import Item
from rsa_caption.attributes.tuna.folds import Fold, Predictions, System, Unavailable, partitions

BOTH = ("basic", "generation")
FEATURE_SETS = {"basic": ("basic",), "generation": ("generation",), "both": BOTH}
PERCEPTRON_EPOCHS = {"basic": 50, "generation": 10, "both": 50}  # as in the authors' runs
SAMPLED = 10  # targets that stand in for the distractors
PENALTIES = (10.0, 3.0, 1.0, 0.3)  # l2 times the number of trials, so they carry over to more
INNER_FOLDS = 2
AIMS = {"accuracy": "likeliest", "dice": "for Dice", "sum": "for Dice + accuracy"}


def trials_of(items: list[Item]) -> list[Trial]:
    """Without their places in the corpus."""
    return [item.trial for item in items]


def authors_s0(fold: Fold, features: str) -> Predictions:
    """The perceptron."""
    train = trials_of(fold.train)
    model = baselines.perceptron(train, FEATURE_SETS[features], PERCEPTRON_EPOCHS[features])
    return Predictions([model.predict([Trial(item.trial.target) for item in fold.test])])


def authors_s1(fold: Fold, features: str) -> Predictions:
    """Per-example AdaGrad. Training targets stand in for the distractors, in testing too."""
    train = trials_of(fold.train)
    model = LearnedRSA(FEATURE_SETS[features]).fit(train, optimiser="adagrad", resample=SAMPLED)
    rng = random.Random(0)
    test = [among_targets(trial, train, SAMPLED, rng) for trial in trials_of(fold.test)]
    return Predictions([model.predict(test)])


def batched_s1(fold: Fold) -> Predictions:
    """The paper's features and penalty, with L-BFGS and the real distractors."""
    return Predictions([LearnedRSA(BOTH).fit(trials_of(fold.train)).predict(trials_of(fold.test))])


def tuned_s1(fold: Fold, features: tuple[str, ...]) -> Predictions:
    """With learned costs and a tuned penalty. Each way to choose a message gives a row."""
    penalty = choose_penalty(fold.train, fold.split, features)
    test = trials_of(fold.test)
    model = LearnedRSA(features, learn_costs=True)
    model.fit(trials_of(fold.train), l2=penalty / len(fold.train))
    return Predictions([model.predict(test, maximise=aim) for aim in AIMS], f"penalty {penalty:g}")


def choose_penalty(items: list[Item], split: str, features: tuple[str, ...]) -> float:
    """Weaken the penalty while held-out likelihood rises, dividing the items as `split` does."""
    try:
        inner = [tuple(map(trials_of, pair)) for pair in partitions(items, split, INNER_FOLDS)]
    except Unavailable:
        return PENALTIES[len(PENALTIES) // 2]
    models = [LearnedRSA(features, learn_costs=True) for _ in inner]  # each fit starts at the last
    best, highest = PENALTIES[0], -math.inf
    for penalty in PENALTIES:
        likelihood = 0.0
        for model, (train, held) in zip(models, inner, strict=True):
            likelihood += model.fit(train, l2=penalty / len(train))(held).sum().item()
        if likelihood <= highest:
            break
        best, highest = penalty, likelihood
    return best


class Preset(NamedTuple):
    """The systems of each split, whose last row is the one that the others are tested against."""

    splits: dict[str, list[System]]
    analysed: tuple[str, ...]  # the rows whose errors are counted by attribute


def _tuned(*more: str) -> System:
    """Pooled, so that what a person said of furniture tells how they will describe people."""
    names = tuple(f"{' + '.join(('S1', *more))}, {aim}" for aim in AIMS.values())
    return System(names, partial(tuned_s1, features=(*BOTH, *more)), pooled=True)


COMMON = System(("most common description",), baselines.most_common)
BATCHED = System(("S1 both, batched",), batched_s1)
CONTEXT = _tuned("context")
SPEAKER = _tuned("context", "speaker")
PUBLISHED = [
    *(System((f"s{depth}",), partial(baselines.tabular_speaker, depth=depth)) for depth in (0, 1)),
    *(System((f"S0 {name}",), partial(authors_s0, features=name)) for name in FEATURE_SETS),
    *(System((f"S1 {name}",), partial(authors_s1, features=name)) for name in FEATURE_SETS),
]
PRESETS = {
    "paper": Preset(
        {
            "random": [COMMON, BATCHED, *PUBLISHED],
            "scenes": [COMMON, BATCHED],
            "speakers": [COMMON, BATCHED],
        },
        ("s1", "S0 both", "S1 both"),
    ),
    "best": Preset(
        {
            "random": [COMMON, BATCHED, CONTEXT, SPEAKER],
            "scenes": [COMMON, BATCHED, CONTEXT, SPEAKER],
            "speakers": [COMMON, BATCHED, CONTEXT],  # a new speaker's features have no weights
        },
        (CONTEXT.names[-1], SPEAKER.names[-1]),
    ),
}
