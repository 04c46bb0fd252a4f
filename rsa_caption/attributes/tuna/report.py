"""Comparing chosen attributes with a person's, and the tables that come of it."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from statistics import fmean

import numpy as np
from scipy.stats import wilcoxon

from rsa_caption.attributes.trials import Message, type_of
from rsa_caption.attributes.tuna.corpus import Item
from rsa_caption.attributes.tuna.folds import TITLES, Results
from rsa_caption.errors import InputError
from rsa_caption.io.text import aligned, printable

Metric = Callable[[Message, Message], float]  # of what was chosen and what was said, as multisets


def exact(chosen: Message, said: Message) -> float:
    """1 if they are the same, in any order."""
    return 1.0 if Counter(chosen) == Counter(said) else 0.0


def dice(chosen: Message, said: Message) -> float:
    """Twice the overlap over the sum of the sizes; 1 if both are empty."""
    sizes = len(chosen) + len(said)
    return 2 * (Counter(chosen) & Counter(said)).total() / sizes if sizes else 1.0


def signed_rank_p(first: Sequence[float], second: Sequence[float]) -> float:
    """Two-sided, for paired scores."""
    gaps = np.subtract(first, second).round(12)  # equal gaps must tie, despite rounding
    return float(wilcoxon(gaps, method="approx").pvalue) if gaps.any() else 1.0


def types_missing(wholes: Iterable[Message], parts: Iterable[Message]) -> Counter[str]:
    """How often each type has a word in one of the `wholes` that its part lacks."""
    pairs = zip(wholes, parts, strict=True)
    return Counter(type_of(word) for whole, part in pairs for word in set(whole) - set(part))


def scores(results: Results, row: str, metric: Metric, items: Sequence[Item]) -> list[float]:
    """A row's score on each item."""
    return [metric(results.rows[row][item.id], item.trial.description or ()) for item in items]


def score_table(results: Results) -> str:
    """Accuracy and Dice, with Wilcoxon tests against the last row."""
    columns = list(results.domains.items())
    if len(columns) > 1:
        columns.append(("all", list(results.items)))
    lines = [["", *(f"{name} ({len(items)})" for name, items in columns), "p accuracy", "p Dice"]]
    for row in results.rows:
        cells = [_score_cell(results, row, items) for _, items in columns]
        lines.append([row, *cells, _p_cell(results, row, exact), _p_cell(results, row, dice)])
    title = f"{TITLES[results.split]}: accuracy % / Dice, and Wilcoxon's p against the last row"
    return "\n".join([title, aligned(lines), *(f"  {printable(n)}" for n in results.notes)])


def _score_cell(results: Results, row: str, items: Sequence[Item]) -> str:
    if not results.covers(row, items):
        return "n/a"
    accuracy = fmean(scores(results, row, exact, items))
    overlap = fmean(scores(results, row, dice, items))
    return f"{100 * accuracy:.1f} / {overlap:.3f}"


def _p_cell(results: Results, row: str, metric: Metric) -> str:
    """The test of a row against the last, on the items that both cover."""
    last = list(results.rows)[-1]
    in_both = results.rows[row].keys() & results.rows[last].keys()
    paired = [item for item in results.items if item.id in in_both]
    if row == last or not paired:
        return ""
    p = signed_rank_p(scores(results, row, metric, paired), scores(results, last, metric, paired))
    return f"{p:.2g}"


def error_table(results: Results, rows: Sequence[str]) -> str:
    """How often people used each type, and how often each row left it out or added it."""
    lines = [["domain", "type", "used", *rows]]
    for domain, items in results.domains.items():
        said = [item.trial.description or () for item in items]
        used = types_missing(said, [()] * len(said))
        names = sorted({type_of(word) for item in items for word in item.trial.words})
        table = {name: [domain, name, str(used[name])] for name in names}
        for row in rows:
            chosen = [results.rows[row].get(item.id, ()) for item in items]
            out, added = types_missing(said, chosen), types_missing(chosen, said)
            for name, line in table.items():
                line.append(f"{out[name]} / {added[name]}" if results.covers(row, items) else "n/a")
        lines += table.values()
    return f"Errors by attribute, on random folds: left out / added\n{aligned(lines, 2)}"


def predictions(results: Results) -> dict[str, Message]:
    """The last row's messages by id, spelt as in each trial's own file."""
    messages = list(results.rows.values())[-1]
    if lacking := [item.domain for item in results.items if item.id not in messages]:
        raise InputError(f"cross-validation needs at least two trials of {lacking[0]!r}")
    return {
        item.id: tuple(item.as_written[word] for word in messages[item.id])
        for item in results.items
    }
