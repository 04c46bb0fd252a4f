"""Running a preset's systems on one split, and the tables that come of it."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple

from tqdm import tqdm

from rsa_caption.attributes.trials import Message, type_of
from rsa_caption.attributes.tuna.corpus import Item
from rsa_caption.attributes.tuna.folds import (
    Fold,
    Predictions,
    System,
    Unavailable,
    gather,
    start_folds,
)
from rsa_caption.attributes.tuna.metrics import dice, errors_by_type, exact, signed_rank_p
from rsa_caption.errors import InputError
from rsa_caption.io.records import Record
from rsa_caption.io.text import aligned, printable

TITLES = {"random": "Random folds", "scenes": "Unseen scenes", "speakers": "Unseen speakers"}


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

    def scores(
        self, row: str, metric: Callable[[Message, Message], float], items: Sequence[Item]
    ) -> list[float]:
        """One for each item."""
        return [metric(self.rows[row][item.id], item.trial.description or ()) for item in items]

    def covers(self, row: str, items: Sequence[Item]) -> bool:
        """Whether the row has a message for each item."""
        return all(item.id in self.rows[row] for item in items)


class _Job(NamedTuple):
    system: System
    about: str
    started: Iterator[tuple[Fold, Predictions]]


def run(
    systems: Sequence[System], items: Sequence[Item], split: str, workers: Executor | None = None
) -> Results:
    """Cross-validate each system."""
    results = Results(split, items, {name: {} for system in systems for name in system.names})
    jobs = []
    for system in systems:
        domains = {"all": list(items)} if system.pooled else results.domains
        for domain, members in domains.items():
            about = f"{system.names[0].removesuffix(', likeliest')} ({domain})"
            try:
                jobs.append(_Job(system, about, start_folds(system, members, split, workers)))
            except Unavailable as reason:
                results.notes.append(f"{about}: n/a, since {reason}")
    for system, about, started in tqdm(jobs, TITLES[split], leave=False, disable=None):
        try:
            predictions, chosen = gather(system, started)
        except Unavailable as reason:
            results.notes.append(f"{about}: n/a, since {reason}")
            continue
        for name, messages in predictions.items():
            results.rows[name].update(messages)
        if chosen:
            counts = ", ".join(f"{text} in {n}" for text, n in Counter(chosen).most_common())
            results.notes.append(f"{about}: chose {counts} of {len(chosen)} folds")
    return results


def score_table(results: Results) -> str:
    """Accuracy and Dice, with Wilcoxon tests against the last row."""
    columns = list(results.domains.items())
    if len(columns) > 1:
        columns.append(("all", list(results.items)))
    lines = [["", *(f"{name} ({len(items)})" for name, items in columns), "p accuracy", "p Dice"]]
    for row in results.rows:
        scores = [_score_cell(results, row, items) for _, items in columns]
        lines.append([row, *scores, _p_cell(results, row, exact), _p_cell(results, row, dice)])
    title = f"{TITLES[results.split]}: accuracy % / Dice, and Wilcoxon's p against the last row"
    return "\n".join([title, aligned(lines), *(f"  {printable(n)}" for n in results.notes)])


def _score_cell(results: Results, row: str, items: Sequence[Item]) -> str:
    if not results.covers(row, items):
        return "n/a"
    accuracy = fmean(results.scores(row, exact, items))
    overlap = fmean(results.scores(row, dice, items))
    return f"{100 * accuracy:.1f} / {overlap:.3f}"


def _p_cell(results: Results, row: str, metric: Callable[[Message, Message], float]) -> str:
    """The test of a row against the last, on the items that both cover."""
    last = list(results.rows)[-1]
    in_both = results.rows[row].keys() & results.rows[last].keys()
    paired = [item for item in results.items if item.id in in_both]
    if row == last or not paired:
        return ""
    p = signed_rank_p(results.scores(row, metric, paired), results.scores(last, metric, paired))
    return f"{p:.2g}"


def error_table(results: Results, rows: Sequence[str]) -> str:
    """How often people used each type, and how often each row left it out or added it."""
    lines = [["domain", "type", "used", *rows]]
    for domain, items in results.domains.items():
        said = [item.trial.description or () for item in items]
        used = Counter(type_of(word) for message in said for word in set(message))
        errors = {
            row: errors_by_type(zip((results.rows[row][i.id] for i in items), said, strict=True))
            for row in rows
            if results.covers(row, items)
        }
        for name in sorted({type_of(word) for item in items for word in item.trial.words}):
            counts = {row: f"{out[name]} / {extra[name]}" for row, (out, extra) in errors.items()}
            lines.append([domain, name, str(used[name]), *(counts.get(row, "n/a") for row in rows)])
    return f"Errors by attribute, on random folds: left out / added\n{aligned(lines, 2)}"


def prediction_records(results: Results) -> list[Record]:
    """The last row's messages, spelt as in each trial's own file."""
    messages = list(results.rows.values())[-1]
    if lacking := [item.domain for item in results.items if item.id not in messages]:
        raise InputError(f"cross-validation needs at least two trials of {lacking[0]!r}")
    return [
        {"id": item.id, "prediction": [item.as_written[word] for word in messages[item.id]]}
        for item in results.items
    ]
