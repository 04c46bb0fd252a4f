"""A report as Markdown, LaTeX or HTML: a short table for each listener, or one of every score."""

import math
import re
import textwrap
from collections import defaultdict
from collections.abc import Iterator
from html import escape
from typing import Any

from tabulate import tabulate

from rsa_caption.evaluation.report import HEADINGS, HUMAN, Report, SystemResult, spelt
from rsa_caption.evaluation.statistics import Estimate
from rsa_caption.io.text import printable

Table = list[list[str]]  # the headings, then each row

WIDTH = 80  # of the notes
NAME_HEADINGS = ("system", "model", "method")
WITH_GAIN = ("true_and_found", "accuracy")  # in the full table
WITHOUT_INTERVAL = {  # likewise, with their formats
    "mrr": ".3f",
    "distinct_words": ".0f",
    **dict.fromkeys(["bleu4", "cider", "length", "non_words", "unsupported"], ".1f"),
}
MARKDOWN_SYNTAX = re.compile(r"([\\|`*<&]|\](?=\()|(?<![^\W_])_|_(?![^\W_]))")  # but not a_b
# LaTeX takes a [ or * that starts a row as an argument of the line break before it.
LATEX_ARGUMENT = re.compile(r"^ (?=[\[*])", re.MULTILINE)


def markdown(report: Report, all_scores: bool) -> str:
    """The full table and the signatures, or each short table and its notes."""
    if all_scores:
        signatures = [f"    {line}" for line in _signatures(report)]
        return "\n".join([_markdown(_full_table(report)), "", *signatures, ""])
    blocks = []
    for table, notes in _short_tables(report):
        paragraph = textwrap.fill(notes, WIDTH, break_long_words=False, break_on_hyphens=False)
        blocks += [_markdown(table), _escaped(paragraph)]
    return "\n\n".join(blocks) + "\n"


def latex(report: Report, all_scores: bool) -> str:
    """The tables need the booktabs package. Signatures and notes are comments."""
    lines = [f"% {line}" for line in _signatures(report)]
    for table, notes in [(_full_table(report), "")] if all_scores else _short_tables(report):
        text = _laid_out(table, "latex_booktabs", headers="firstrow")
        # tabulate escapes the rest of LaTeX's syntax.
        text = LATEX_ARGUMENT.sub("{}", text).replace("|", r"\textbar{}")
        lines += [f"% {notes}", text] if notes else [text]
    return "\n".join([*lines, ""])


def html(report: Report) -> str:
    """The short tables for a notebook, whose classes keep dollar signs from starting a formula."""
    blocks = [
        f"{_laid_out(table, 'html', headers='firstrow')}<p>{escape(notes)}</p>"
        for table, notes in _short_tables(report)
    ]
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(blocks)}</div>'


def _short_tables(report: Report) -> Iterator[tuple[Table, str]]:
    """Each listener's table, with notes that say what its rows share and what its columns are."""
    cost = HEADINGS[report.cost].removesuffix(" %")
    shared = {"Model": report.shared_model, "Settings": " ".join(spelt(report.shared_settings))}
    for listener in report.listeners or [""]:
        columns = {cost: report.cost}  # metrics by heading
        if listener and report.cost == "true":
            columns |= {"found": f"found/{listener}", "both": f"true_and_found/{listener}"}
        elif listener:
            columns["accuracy"] = f"accuracy/{listener}"
        *others, main = columns.values()  # the main one has its gain, or else its own interval
        rows = [row for row in report.rows if row.model != HUMAN or main in row.scores]
        gains = [row.changes[main] for row in rows if main in row.changes]

        table = [["system", *columns, *(["gain", "p"] if gains else [])]]
        for row in rows:
            name = report.name_of(row)
            last = [_value(row, main), *_gain(row, main)] if gains else [_interval(row, main)]
            table.append([_one_line(name), *(_value(row, metric) for metric in others), *last])

        stated = shared | _model_defaults(report) | {"Listener": listener}
        notes = [f"{name}: {value}." for name, value in stated.items() if value]
        if gains:
            heading = HEADINGS[main.partition("/")[0]]
            notes.append(f"The gain on {report.baseline} is measured in {heading}.")
        estimates = gains or [row.scores[main] for row in rows if main in row.scores]
        if any(estimate.low is None for estimate in estimates):
            notes.append("It takes six clusters to give a 95% interval, or a p under 0.05.")
        else:
            notes.append("Brackets are 95% intervals.")
        if report.cost != "true":
            notes.append(f"No captions are labelled, so {cost} stands in for truth (see --sheets).")
        yield table, _one_line(" ".join([*notes, "--all-scores shows the rest."]))


def _model_defaults(report: Report) -> dict[str, str]:
    """By a heading for each model, what its rows use although their names do not say so."""
    by_model = defaultdict[str, dict[str, Any]](dict)
    for row in report.rows:
        by_model[row.model] |= row.defaults
    return {
        f"Defaults of {model}, for every method but literal": " ".join(spelt(defaults))
        for model, defaults in by_model.items()
    }


def _full_table(report: Report) -> Table:
    """A metric that no row has gets no column."""
    rows = report.rows
    table = [["model", "method"], *([row.model, row.label()] for row in rows)]
    for name, heading in HEADINGS.items():
        by_listener = {f"{name}/{each}": f"{heading} ({each})" for each in report.listeners}
        has_gain, form = name in WITH_GAIN, WITHOUT_INTERVAL.get(name)
        for metric, title in {name: heading, **by_listener}.items():
            if metric not in report.metrics:
                continue
            table[0] += [title, *([f"gain on {report.baseline}", "p"] if has_gain else [])]
            for line, row in zip(table[1:], rows, strict=True):
                line.append(_value(row, metric, form) if form else _interval(row, metric))
                line += _gain(row, metric) if has_gain else []
    return [[_one_line(cell) for cell in line] for line in table]


def _value(row: SystemResult, metric: str, form: str = ".1f") -> str:
    return format(row.scores[metric].value, form) if metric in row.scores else ""


def _interval(row: SystemResult, metric: str) -> str:
    _, low, high, _ = row.scores.get(metric, Estimate(0))
    return _value(row, metric) + ("" if low is None else f" [{low:.1f}, {high:.1f}]")


def _gain(row: SystemResult, metric: str) -> tuple[str, str]:
    """The gain with its interval, and p. Rounding moves no bound to zero, and no p down to 0.05."""
    value, low, high, p = row.changes.get(metric, Estimate(0))
    if p is None:
        return "", ""
    bounds = "" if low is None or high is None else f" [{_signed(low)}, {_signed(high)}]"
    return _signed(value) + bounds, f"{math.ceil(1000 * p) / 1000:.3f}"


def _signed(number: float) -> str:
    if number == 0:
        return "0.0"
    return f"{number:+.1f}" if round(number, 1) else f"{number:+.1g}"


def _signatures(report: Report) -> list[str]:
    lines = [f"all rows: {report.signature}"]
    for number, row in enumerate(report.rows, start=1):
        lines.append(f"row {number}: {row.signature.removeprefix(f'{report.signature}|')}")
    return [_one_line(line) for line in lines]


def _markdown(table: Table) -> str:
    """Padded, so that it also reads well in a terminal."""
    cells = [[_escaped(cell) for cell in line] for line in table]
    # Given as headings, the first row would be padded wider. Without them, the rule comes first.
    rule, headings, *rows = _laid_out(cells, "pipe", headers=()).splitlines()
    return "\n".join([headings, rule, *rows])


def _laid_out(table: Table, style: str, headers: str | tuple[()]) -> str:
    alignments = ["left" if heading in NAME_HEADINGS else "right" for heading in table[0]]
    return tabulate(
        table, headers, style, disable_numparse=True, preserve_whitespace=True, colalign=alignments
    )


def _escaped(text: str) -> str:
    return MARKDOWN_SYNTAX.sub(r"\\\1", text)


def _one_line(text: str) -> str:
    return printable(" ".join(text.split()))
