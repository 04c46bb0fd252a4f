"""Cross-validation: over random folds, unseen scenes and unseen speakers."""

import random
import signal
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import compress
from operator import attrgetter
from typing import NamedTuple

import torch
from tqdm import tqdm

from rsa_caption.attributes.trials import Message, Trial
from rsa_caption.attributes.tuna.corpus import Item

FOLDS = {"random": 5, "scenes": 10, "speakers": 5}  # at most; a domain of TUNA has 6 or 7 scenes
TITLES = {"random": "Random folds", "scenes": "Unseen scenes", "speakers": "Unseen speakers"}
UNITS = {"random": "id", "scenes": "scene", "speakers": "trial.speaker"}  # held out whole
FEWEST_TRIALS = 200  # for workers: with fewer, starting them costs more than it saves
MOST_WORKERS = 8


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


@dataclass
class Results:
    """Each row's held-out messages, by the trial's id. A domain that gives none is missing."""

    split: str
    items: Sequence[Item]
    rows: dict[str, dict[str, Message]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def domains(self) -> dict[str, list[Item]]:
        """The items of each domain."""
        domains = defaultdict(list)
        for item in self.items:
            domains[item.domain].append(item)
        return dict(sorted(domains.items()))

    def covers(self, row: str, items: Sequence[Item]) -> bool:
        """Whether the row has a message for each item."""
        return all(item.id in self.rows[row] for item in items)


def cross_validate(
    systems: Sequence[System], items: Sequence[Item], split: str, workers: Executor | None = None
) -> Results:
    """Run each system on each fold. Workers start on all of them at once."""
    results = Results(split, items, {name: {} for system in systems for name in system.names})
    jobs = []
    for system in systems:
        domains = {"all": list(items)} if system.pooled else results.domains
        for domain, members in domains.items():
            about = f"{system.names[0].removesuffix(', likeliest')} ({domain})"
            with _noting_unavailable(results, about):
                pairs = partitions(members, split)
                folds = [Fold(train, list(map(_blind, test)), split) for train, test in pairs]
                outcomes = workers.map(system.run, folds) if workers else map(system.run, folds)
                jobs.append((system, about, zip(folds, outcomes, strict=True)))

    for system, about, started in tqdm(jobs, TITLES[split], leave=False, disable=None):
        with _noting_unavailable(results, about):
            finished = list(started)
            for fold, outcome in finished:
                ids = [item.id for item in fold.test]
                for name, messages in zip(system.names, outcome.rows, strict=True):
                    results.rows[name].update(zip(ids, messages, strict=True))
            if chosen := Counter(outcome.chose for _, outcome in finished if outcome.chose):
                counts = ", ".join(f"{setting} in {n}" for setting, n in chosen.most_common())
                results.notes.append(f"{about}: chose {counts} of {chosen.total()} folds")
    return results


@contextmanager
def _noting_unavailable(results: Results, about: str) -> Iterator[None]:
    try:
        yield
    except Unavailable as reason:
        results.notes.append(f"{about}: n/a, since {reason}")


def partitions(
    items: Sequence[Item], split: str, count: int | None = None
) -> list[tuple[list[Item], list[Item]]]:
    """Training and held-out items. Random folds are the corpus's own, unless `count` is given."""
    own_folds = {item.fold for item in items}
    if split == "random" and count is None and None not in own_folds and len(own_folds) > 1:
        return [_divide(items, [i.fold == n for i in items]) for n in sorted(own_folds, key=str)]
    keys = list(map(attrgetter(UNITS[split]), items))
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
    dealt = [set(units[fold::count]) for fold in range(count)]
    return [_divide(items, [key in held for key in keys]) for held in dealt]


def _divide(items: Sequence[Item], held: list[bool]) -> tuple[list[Item], list[Item]]:
    return list(compress(items, (not h for h in held))), list(compress(items, held))


def _blind(item: Item) -> Item:
    """Without its description."""
    trial = item.trial
    return replace(item, trial=Trial(trial.target, trial.distractors, speaker=trial.speaker))


@contextmanager
def fold_workers(trial_count: int) -> Iterator[Executor | None]:
    """A process for each thread that torch may use, since one fold cannot keep several busy."""
    count = min(torch.get_num_threads(), MOST_WORKERS)
    if count == 1 or trial_count < FEWEST_TRIALS:
        yield None
        return
    workers = ProcessPoolExecutor(count, initializer=_set_up_worker)
    try:
        yield workers
    finally:
        workers.shutdown(cancel_futures=True)


def _set_up_worker() -> None:
    torch.set_num_threads(1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the main process's to answer
