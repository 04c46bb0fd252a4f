"""Cross-validation: over random folds, unseen scenes and unseen speakers."""

import random
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from itertools import compress
from typing import NamedTuple

from rsa_caption.attributes.trials import Message, Trial
from rsa_caption.attributes.tuna.corpus import Item

FOLDS = {"random": 5, "scenes": 10, "speakers": 5}  # at most; a domain of TUNA has 6 or 7 scenes


class Unavailable(Exception):
    """These trials cannot give a figure. The message says why."""


class Fold(NamedTuple):
    """What a system is given. The trials to describe have no descriptions."""

    train: list[Item]
    test: list[Item]
    split: str


class Predictions(NamedTuple):
    """A system's messages for each of its rows, and any setting that it chose in training."""

    rows: list[list[Message]]
    chose: str = ""


@dataclass(frozen=True)
class System:
    """One way to train, which may give several rows of the table."""

    names: tuple[str, ...]
    run: Callable[[Fold], Predictions]
    pooled: bool = False  # one model for all domains, where the paper has one for each


def partitions(
    items: Sequence[Item], split: str, count: int | None = None
) -> Iterator[tuple[list[Item], list[Item]]]:
    """Training and held-out items. Random folds are the corpus's own, unless `count` is given."""
    own_folds = {item.fold for item in items}
    if split == "random" and count is None and None not in own_folds and len(own_folds) > 1:
        for number in sorted(own_folds, key=str):
            yield _divide(items, [item.fold == number for item in items])
        return
    keys = [_unit_of(item, split) for item in items]
    if None in keys:
        raise Unavailable("some trials have no speaker")
    units = sorted(set(keys), key=str)
    if len(units) < 2:
        raise Unavailable(f"there are fewer than two {'trials' if split == 'random' else split}")
    domains = {key: item.domain for key, item in zip(keys, items, strict=True)}
    most_in_a_domain = max(Counter(domains.values()).values())
    count = min(count or FOLDS[split], max(2, most_in_a_domain))
    random.Random(0).shuffle(units)
    units.sort(key=domains.__getitem__)  # so that each fold is dealt its share of each domain
    for fold in range(count):
        held = set(units[fold::count])
        yield _divide(items, [key in held for key in keys])


def _unit_of(item: Item, split: str) -> str | None:
    """What the split holds out whole: the item's trial, scene or speaker."""
    if split == "random":
        return item.id
    return item.scene if split == "scenes" else item.trial.speaker


def _divide(items: Sequence[Item], held: list[bool]) -> tuple[list[Item], list[Item]]:
    return list(compress(items, (not h for h in held))), list(compress(items, held))


def start_folds(
    system: System, items: Sequence[Item], split: str, workers: Executor | None = None
) -> Iterator[tuple[Fold, Predictions]]:
    """Each fold with its outcome. Workers start on all of them at once."""
    folds = [
        Fold(train, [_blind(item) for item in test], split)
        for train, test in partitions(items, split)
    ]
    outcomes = workers.map(system.run, folds) if workers else map(system.run, folds)
    return zip(folds, outcomes, strict=True)


def gather(
    system: System, started: Iterator[tuple[Fold, Predictions]]
) -> tuple[dict[str, dict[str, Message]], list[str]]:
    """Each row's held-out message for each trial's id, and the settings that each fold chose."""
    predictions: dict[str, dict[str, Message]] = defaultdict(dict)
    chosen = []
    for (_, test, _), outcome in started:
        for name, messages in zip(system.names, outcome.rows, strict=True):
            predictions[name].update(zip((item.id for item in test), messages, strict=True))
        if outcome.chose:
            chosen.append(outcome.chose)
    return predictions, chosen


def _blind(item: Item) -> Item:
    trial = item.trial
    return replace(item, trial=Trial(trial.target, trial.distractors, speaker=trial.speaker))
