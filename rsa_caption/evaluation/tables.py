"""A report as a Markdown or LaTeX table."""

import re

from rsa_caption.evaluation.rows import Results, Row
from rsa_caption.evaluation.statistics import Estimate

TEXT_COLUMNS = 2
PLAIN_METRICS = {
    "bleu4": ("BLEU-4", ".1f"),
    "cider": ("CIDEr-D", ".1f"),
    "length": ("words", ".1f"),
    "distinct_words": ("distinct words", ".0f"),
    "non_words": ("non-word %", ".1f"),
    "unsupported": ("unsupported %", ".1f"),
}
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
    cells = [[re.sub(r"([\\|`*<&]|\](?=\())", r"\\\1", c) for c in row] for row in _cells(report)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    lines = [f"| {' | '.join(map(str.ljust, row, widths))} |" for row in cells]
    return "\n".join([*lines, "", *(f"    {line}" for line in _signatures(report)), ""])


def latex(report: Results) -> str:
    """For the booktabs package."""
    cells = _cells(report)
    escape = str.maketrans(LATEX)
    head, *body = (
        " & ".join("{" + c.translate(escape) + "}" for c in row) + r" \\" for row in cells
    )
    columns = "l" * TEXT_COLUMNS + "r" * (len(cells[0]) - TEXT_COLUMNS)
    lines = [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", head, r"\midrule", *body]
    comments = [f"% {line}" for line in _signatures(report)]
    return "\n".join([*comments, *lines, r"\bottomrule", r"\end{tabular}", ""])


def _cells(report: Results) -> list[list[str]]:
    head = ["model", "method"]
    for name in report.listeners:
        head += [f"accuracy ({name})", f"gain on {report.baseline}", "p", "MRR"]
    rows = [[*head, *(heading for heading, _ in PLAIN_METRICS.values())]]
    for row in report.rows:
        cells = [row.model, label(row)]
        for name in report.listeners:
            gain = row.changes.get(f"accuracy/{name}")
            cells.append(_interval(row.scores[f"accuracy/{name}"], ".1f"))
            cells += [_interval(gain, "+.1f"), f"{gain.p:.2g}"] if gain else ["", ""]
            cells.append(f"{row.scores[f'mrr/{name}'].value:.3f}")
        for metric, (_, form) in PLAIN_METRICS.items():
            cells.append(format(row.scores[metric].value, form) if metric in row.scores else "")
        rows.append(cells)
    return [[_one_line(cell) for cell in row] for row in rows]


def _signatures(report: Results) -> list[str]:
    own = (row.signature.removeprefix(report.signature) for row in report.rows)
    lines = [f"all rows: {report.signature}", *(f"row {n}: {s[1:]}" for n, s in enumerate(own, 1))]
    return [_one_line(line) for line in lines]


def _interval(estimate: Estimate, form: str) -> str:
    bounds = "" if estimate.low is None else f" [{estimate.low:{form}}, {estimate.high:{form}}]"
    return format(estimate.value, form) + bounds


def _short(value: object) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)


def _one_line(text: str) -> str:
    return " ".join(text.split())
