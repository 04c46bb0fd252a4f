"""A report as a Markdown or LaTeX table."""

import re

from tabulate import tabulate

from rsa_caption.evaluation.rows import Results, SystemResult
from rsa_caption.evaluation.statistics import Estimate
from rsa_caption.io.text import printable

TEXT_COLUMNS = 2
PLAIN_METRICS = {
    "bleu4": ("BLEU-4", ".1f"),
    "cider": ("CIDEr-D", ".1f"),
    "length": ("words", ".1f"),
    "distinct_words": ("distinct words", ".0f"),
    "non_words": ("non-word %", ".1f"),
    "unsupported": ("unsupported %", ".1f"),
}
TRUTH_METRICS = {  # shown with their intervals
    "chair": "CHAIR %",
    "invented": "invented text %",
    "attribute_named": "attribute named %",
    "attribute_picked": "attribute picked %",
    "review": "in review %",
    "false_in_review": "false in review %",
}
MARKDOWN_SYNTAX = re.compile(r"([\\|`*<&]|\](?=\())")
# LaTeX takes a [ or * that starts a row as an argument of the line break before it.
LATEX_ARGUMENT = re.compile(r"^ (?=[\[*])", re.MULTILINE)


def label(row: SystemResult) -> str:
    """A row's method, with the settings that were asked for."""
    return " ".join([row.method, *(f"{name}={_short(v)}" for name, v in row.settings.items())])


def markdown(report: Results) -> str:
    """The table is padded, so that it also reads well in a terminal."""
    table = [[MARKDOWN_SYNTAX.sub(r"\\\1", cell) for cell in row] for row in _cells(report)]
    signatures = [f"    {line}" for line in _signatures(report)]
    return "\n".join([_laid_out(table, "pipe"), "", *signatures, ""])


def latex(report: Results) -> str:
    """The table needs the booktabs package."""
    table = _laid_out(_cells(report), "latex_booktabs")
    # tabulate escapes the rest of LaTeX's syntax.
    table = LATEX_ARGUMENT.sub("{}", table).replace("|", r"\textbar{}")
    comments = [f"% {line}" for line in _signatures(report)]
    return "\n".join([*comments, table, ""])


def _laid_out(table: list[list[str]], style: str) -> str:
    return tabulate(
        table,
        headers="firstrow",
        tablefmt=style,
        disable_numparse=True,
        colglobalalign="right",
        colalign=["left"] * TEXT_COLUMNS,
    )


def _cells(report: Results) -> list[list[str]]:
    """The headings, then each row. A metric that no row has gets no column."""
    measured = {metric for row in report.rows for metric in row.scores}
    headline = {metric: name for metric, name in _headline(report).items() if metric in measured}
    truth = [metric for metric in TRUTH_METRICS if metric in measured]
    plain = [metric for metric in PLAIN_METRICS if metric in measured]
    headings = ["model", "method", *headline.values()]
    for name in report.listeners:
        headings += [f"accuracy ({name})", f"gain on {report.baseline}", "p", "MRR"]
    headings += [TRUTH_METRICS[metric] for metric in truth]
    headings += [PLAIN_METRICS[metric][0] for metric in plain]

    table = [headings]
    for row in report.rows:
        cells = [row.model, label(row), *(_share(row, metric) for metric in headline)]
        for name in report.listeners:
            gain = row.changes.get(f"accuracy/{name}")
            cells.append(_interval(row.scores[f"accuracy/{name}"], ".1f"))
            cells += [_interval(gain, "+.1f"), f"{gain.p:.2g}"] if gain else ["", ""]
            cells.append(f"{row.scores[f'mrr/{name}'].value:.3f}")
        cells += [_share(row, metric) for metric in truth]
        for metric in plain:
            _, form = PLAIN_METRICS[metric]
            cells.append(format(row.scores[metric].value, form) if metric in row.scores else "")
        table.append(cells)
    return [[_one_line(cell) for cell in cells] for cells in table]


def _headline(report: Results) -> dict[str, str]:
    """The headings of the scores that need labels, by metric."""
    both = {f"true_and_found/{name}": f"true and found ({name})" for name in report.listeners}
    found = {f"found/{name}": f"found ({name})" for name in report.listeners}
    return both | {"true": "true %"} | found


def _share(row: SystemResult, metric: str) -> str:
    return _interval(row.scores[metric], ".1f") if metric in row.scores else ""


def _signatures(report: Results) -> list[str]:
    lines = [f"all rows: {report.signature}"]
    for number, row in enumerate(report.rows, start=1):
        lines.append(f"row {number}: {row.signature.removeprefix(f'{report.signature}|')}")
    return [_one_line(line) for line in lines]


def _interval(estimate: Estimate, form: str) -> str:
    bounds = "" if estimate.low is None else f" [{estimate.low:{form}}, {estimate.high:{form}}]"
    return format(estimate.value, form) + bounds


def _short(value: object) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)


def _one_line(text: str) -> str:
    return printable(" ".join(text.split()))
