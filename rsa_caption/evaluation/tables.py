"""A report as Markdown or LaTeX: a short table for each listener, or one table of every score."""

import math
import re
import textwrap
from collections.abc import Iterator

from rich.cells import cell_len
from tabulate import tabulate

from rsa_caption.evaluation.rows import HEADINGS, HUMAN, Results, SystemResult, spelt
from rsa_caption.evaluation.statistics import Estimate
from rsa_caption.io.text import printable

Table = list[list[str]]  # the headings, then each row

WIDTH = 80
WITH_GAIN = ("true_and_found", "accuracy")  # in the full table
WITHOUT_INTERVAL = {  # likewise, with their formats
    "mrr": ".3f",
    "distinct_words": ".0f",
    **dict.fromkeys(["bleu4", "cider", "length", "non_words", "unsupported"], ".1f"),
}
MARKDOWN_SYNTAX = re.compile(r"([\\|`*<&]|\](?=\()|(?<![^\W_])_|_(?![^\W_]))")  # but not a_b
# LaTeX takes a [ or * that starts a row as an argument of the line break before it.
LATEX_ARGUMENT = re.compile(r"^ (?=[\[*])", re.MULTILINE)


def short_markdown(report: Results) -> str:
    """Each short table with its notes. A long name goes on in the next line of its column."""
    blocks = []
    for table, notes in _short_tables(report):
        layouts = (_markdown(_wrapped(table, width), 1) for width in range(WIDTH // 2, 0, -1))
        paragraphs = (_escaped(textwrap.fill(notes, width)) for width in range(WIDTH, 0, -1))
        blocks += [next(filter(_fits, layouts)), next(filter(_fits, paragraphs))]
    return "\n\n".join(blocks) + "\n"


def full_markdown(report: Results) -> str:
    """The full table, with the signatures below it."""
    signatures = [f"    {line}" for line in _signatures(report)]
    return "\n".join([_markdown(_full_table(report), 2), "", *signatures, ""])


def latex(report: Results, all_scores: bool) -> str:
    """The tables need the booktabs package. Signatures and notes are comments."""
    lines = [f"% {line}" for line in _signatures(report)]
    if all_scores:
        lines.append(_latex(_full_table(report), 2))
    else:
        for table, notes in _short_tables(report):
            lines += [f"% {notes}", _latex(table, 1)]
    return "\n".join([*lines, ""])


def _short_tables(report: Results) -> Iterator[tuple[Table, str]]:
    """Each listener's table, with notes that say what its rows share and what its columns are."""
    cost = HEADINGS[report.cost].removesuffix(" %")
    for listener in report.listeners or [""]:
        columns = {cost: report.cost}
        if listener and report.cost == "true":
            columns |= {"found": f"found/{listener}", "both": f"true_and_found/{listener}"}
        elif listener:
            columns["accuracy"] = f"accuracy/{listener}"
        table, notes = _short_table(report, columns)
        if listener:
            notes.append(f"Listener: {listener}.")
        notes += _interval_notes(report, [*columns.values()][-1])
        if report.cost != "true":
            notes.append(f"No captions are labelled, so {cost} stands in for truth (see --sheets).")
        notes.append("--all-scores shows the rest.")
        yield table, _one_line(" ".join(notes))


def _short_table(report: Results, columns: dict[str, str]) -> tuple[Table, list[str]]:
    """`columns` are metrics by heading. The last has its gain, or else its own interval."""
    *others, main = columns.values()
    has_gain = any(main in row.changes for row in report.rows)
    models = [row.model for row in report.rows if row.model != HUMAN]
    shared_model = models[0] if len(models) > 1 and len(set(models)) == 1 else None
    shared = report.shared_settings

    table = [["system", *columns, *(["gain", "p"] if has_gain else [])]]
    for row in report.rows:
        if row.model == HUMAN and main not in row.scores:
            continue
        name = row.label(without=shared)
        if row.model != shared_model:
            name = f"{row.model} {name}"
        cells = [_one_line(name), *(_value(row, metric) for metric in others)]
        cells += [_value(row, main), *_gain(row, main)] if has_gain else [_interval(row, main)]
        table.append(cells)
    notes = [f"Model: {shared_model}."] if shared_model else []
    if shared:
        notes.append(f"Settings: {' '.join(spelt(shared))}.")
    return table, notes


def _interval_notes(report: Results, metric: str) -> list[str]:
    gains = [row.changes[metric] for row in report.rows if metric in row.changes]
    scores = [row.scores[metric] for row in report.rows if metric in row.scores]
    heading = HEADINGS[metric.partition("/")[0]]
    notes = [f"The gain on {report.baseline} is measured in {heading}."] if gains else []
    if any(estimate.low is None for estimate in gains or scores):
        return [*notes, "It takes six clusters to give a 95% interval, or a p under 0.05."]
    return [*notes, "Brackets are 95% intervals."]


def _full_table(report: Results) -> Table:
    """A metric that no row has gets no column."""
    rows, metrics = report.rows, report.metrics
    columns = [
        ["model", *(row.model for row in rows)],
        ["method", *(row.label() for row in rows)],
    ]
    for name, heading in HEADINGS.items():
        by_listener = {f"{name}/{each}": f"{heading} ({each})" for each in report.listeners}
        for metric, title in {name: heading, **by_listener}.items():
            if metric not in metrics:
                continue
            form = WITHOUT_INTERVAL.get(name)
            cells = [_value(row, metric, form) if form else _interval(row, metric) for row in rows]
            columns.append([title, *cells])
            if name in WITH_GAIN:
                gains = [(f"gain on {report.baseline}", "p"), *(_gain(row, metric) for row in rows)]
                columns += map(list, zip(*gains, strict=True))
    return [[_one_line(cell) for cell in line] for line in zip(*columns, strict=True)]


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


def _signatures(report: Results) -> list[str]:
    lines = [f"all rows: {report.signature}"]
    for number, row in enumerate(report.rows, start=1):
        lines.append(f"row {number}: {row.signature.removeprefix(f'{report.signature}|')}")
    return [_one_line(line) for line in lines]


def _wrapped(table: Table, width: int) -> Table:
    lines = table[:1]
    for name, *cells in table[1:]:
        first, *rest = textwrap.wrap(name, width, subsequent_indent="  ")
        lines += [[first, *cells], *([line] for line in rest)]
    return lines


def _fits(text: str) -> bool:
    return all(cell_len(line) <= WIDTH for line in text.splitlines())


def _markdown(table: Table, text_columns: int) -> str:
    """Padded, so that it also reads well in a terminal."""
    cells = [[_escaped(cell) for cell in line] for line in table]
    # Given as headings, the first row would be padded wider. Without them, the rule comes first.
    rule, headings, *rows = _laid_out(cells, text_columns, "pipe", headers=()).splitlines()
    return "\n".join([headings, rule, *rows])


def _latex(table: Table, text_columns: int) -> str:
    text = _laid_out(table, text_columns, "latex_booktabs", headers="firstrow")
    # tabulate escapes the rest of LaTeX's syntax.
    return LATEX_ARGUMENT.sub("{}", text).replace("|", r"\textbar{}")


def _laid_out(table: Table, text_columns: int, style: str, headers: str | tuple[()]) -> str:
    return tabulate(
        table,
        headers,
        style,
        disable_numparse=True,
        preserve_whitespace=True,
        colglobalalign="right",
        colalign=["left"] * text_columns,
    )


def _escaped(text: str) -> str:
    return MARKDOWN_SYNTAX.sub(r"\\\1", text)


def _one_line(text: str) -> str:
    return printable(" ".join(text.split()))
