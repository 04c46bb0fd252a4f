"""Listener accuracy against CIDEr-D: what informativeness costs."""

import io

from matplotlib import rc_context
from matplotlib.figure import Figure

from rsa_caption.evaluation.rows import Results
from rsa_caption.evaluation.tables import label


@rc_context({"text.parse_math": False})  # a name may hold dollar signs
def plot_tradeoff(report: Results) -> bytes:
    """A PNG with a panel for each listener, and a numbered point for each row of the table."""
    rows = [(n, row) for n, row in enumerate(report.rows, start=1) if "cider" in row.scores]
    size = (4.5 + 5 * len(report.listeners), max(4.5, 0.22 * len(rows)))
    figure = Figure(figsize=size, layout="constrained")
    panels = figure.subplots(1, len(report.listeners), squeeze=False)[0]
    methods = list(dict.fromkeys(row.method for _, row in rows))
    models = list(dict.fromkeys(row.model for _, row in rows))
    for axes, listener in zip(panels, report.listeners, strict=True):
        for number, row in rows:
            cider, accuracy = row.scores["cider"].value, row.scores[f"accuracy/{listener}"]
            colour, marker = f"C{methods.index(row.method)}", "os^Dv"[models.index(row.model) % 5]
            if accuracy.low is not None and accuracy.high is not None:
                axes.vlines(cider, accuracy.low, accuracy.high, colour, alpha=0.35)
            name = f"{number}: {row.model} {label(row)}"
            axes.plot(cider, accuracy.value, marker, color=colour, label=name)
            axes.annotate(str(number), (cider, accuracy.value), (5, 3), textcoords="offset points")
        axes.set(xlabel="CIDEr-D", ylabel="accuracy, % (with 95% interval)")
        axes.set_title(f"listener: {listener}")
        axes.grid(alpha=0.2)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right upper", fontsize=8)
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=120)
    return png.getvalue()
