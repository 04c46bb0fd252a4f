"""A report as a Markdown or LaTeX table."""

import re

from rsa_caption.evaluation.rows import Results, Row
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
    "true": "true %",
    "chair": "CHAIR %",
    "invented": "invented text %",
    "attribute_named": "attribute named %",
    "attribute_picked": "attribute picked %",
    "review": "in review %",
    "false_in_review": "false in review %",
}
MARKDOWN_SYNTAX = re.compile(r"([\\|`*<&]|\](?=\())")
LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"},
}


def label(row: Row) -> str:
    """A row's method, with the settings that were asked for."""
    return " ".join([row.method, *(f"{name}={_short(v)}" for name, v in row.settings.items())])


def markdown(report: Results) -> str:
    """Padded so that it also reads well in a terminal."""
    table = [[MARKDOWN_SYNTAX.sub(r"\\\1", cell) for cell in row] for row in _cells(report)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    table.insert(1, ["-" * width for width in widths])
    lines = [f"| {' | '.join(map(str.ljust, row, widths))} |" for row in table]
    signatures = [f"    {line}" for line in _signatures(report)]
    return "\n".join([*lines, "", *signatures, ""])


def latex(report: Results) -> str:
    """For the booktabs package."""
    table = _cells(report)
    escapes = str.maketrans(LATEX)
    lines = [" & ".join(f"{{{cell.translate(escapes)}}}" for cell in row) for row in table]
    head, *body = (line + r" \\" for line in lines)
    columns = "l" * TEXT_COLUMNS + "r" * (len(table[0]) - TEXT_COLUMNS)
    comments = [f"% {line}" for line in _signatures(report)]
    top = [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", head, r"\midrule"]
    return "\n".join([*comments, *top, *body, r"\bottomrule", r"\end{tabular}", ""])


def _cells(report: Results) -> list[list[str]]:
    """The headings, then each row. A metric that no row has gets no column."""
    measured = {metric for row in report.rows for metric in row.scores}
    truth = [metric for metric in TRUTH_METRICS if metric in measured]
    plain = [metric for metric in PLAIN_METRICS if metric in measured]
    headings = ["model", "method"]
    for name in report.listeners:
        headings += [f"accuracy ({name})", f"gain on {report.baseline}", "p", "MRR"]
    headings += [TRUTH_METRICS[metric] for metric in truth]
    headings += [PLAIN_METRICS[metric][0] for metric in plain]

    table = [headings]
    for row in report.rows:
        cells = [row.model, label(row)]
        for name in report.listeners:
            gain = row.changes.get(f"accuracy/{name}")
            cells.append(_interval(row.scores[f"accuracy/{name}"], ".1f"))
            cells += [_interval(gain, "+.1f"), f"{gain.p:.2g}"] if gain else ["", ""]
            cells.append(f"{row.scores[f'mrr/{name}'].value:.3f}")
        for metric in truth:
            cells.append(_interval(row.scores[metric], ".1f") if metric in row.scores else "")
        for metric in plain:
            _, form = PLAIN_METRICS[metric]
            cells.append(format(row.scores[metric].value, form) if metric in row.scores else "")
        table.append(cells)
    return [[_one_line(cell) for cell in cells] for cells in table]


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
