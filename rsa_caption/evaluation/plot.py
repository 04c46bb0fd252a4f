"""What finding the photo costs: in truth where there are labels, and otherwise in CIDEr-D."""

import io
from collections import defaultdict

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import BboxBase

from rsa_caption.evaluation.rows import Results, SystemResult

MARKERS = "os^DvPX*"
LISTENER_WEIGHTS = ("alpha", "final_alpha")


@rc_context({"text.parse_math": False})  # a name may hold dollar signs
def plot_tradeoff(report: Results, file_type: str = "png") -> bytes:
    """A figure with a panel for each listener, and a line for each sweep."""
    is_labelled = any("true" in row.scores for row in report.rows)
    quality, finding = ("true", "found") if is_labelled else ("cider", "accuracy")
    rows = [row for row in report.rows if quality in row.scores]
    figure = Figure(figsize=(1 + 5 * len(report.listeners), 5.5), layout="constrained")
    panels = figure.subplots(1, len(report.listeners), squeeze=False, sharey=True)[0]
    swept = _swept_settings(rows)
    for axes, listener in zip(panels, report.listeners, strict=True):
        labels = []
        for number, (name, sweep) in enumerate(_sweeps(rows, swept).items()):
            xs = [row.scores[f"{finding}/{listener}"].value for row in sweep]
            ys = [row.scores[quality].value for row in sweep]
            colour = f"C{number}"
            axes.plot(xs, ys, marker=MARKERS[number % len(MARKERS)], color=colour, label=name)
            for row, x, y in zip(sweep, xs, ys, strict=True):
                if swept and swept[0] in row.settings:
                    labels.append((f"{row.settings[swept[0]]:g}", (x, y), colour))
        axes.set_xlabel(f"found by {listener}, %")
        axes.margins(0.1)
        axes.grid(alpha=0.2)
        _label_points(axes, labels)
    panels[0].set_ylabel("true, %" if is_labelled else "CIDEr-D")
    figure.legend(
        *panels[0].get_legend_handles_labels(),
        title=f"The numbers are values of {swept[0]}." if swept else None,
        loc="outside lower center",
        ncols=2,
        frameon=False,
    )
    content = io.BytesIO()
    figure.savefig(content, format=file_type, dpi=150)
    return content.getvalue()


def _swept_settings(rows: list[SystemResult]) -> tuple[str, ...]:
    """What varies along a line: the listener's weights, or else the first number that varies."""
    values = defaultdict(set)
    for row in rows:
        for name, value in row.settings.items():
            if type(value) in (int, float):
                values[name].add(value)
    varying = [name for name in values if len(values[name]) > 1]
    return tuple(name for name in LISTENER_WEIGHTS if name in varying) or tuple(varying[:1])


def _sweeps(rows: list[SystemResult], swept: tuple[str, ...]) -> dict[str, list[SystemResult]]:
    """The rows that differ only in the swept settings, in their order, by a name for the legend."""
    sweeps = defaultdict(list)
    for row in rows:
        others = [f"{name}={value}" for name, value in row.settings.items() if name not in swept]
        sweeps[" ".join([row.model, row.method, *others])].append(row)
    for sweep in sweeps.values():
        sweep.sort(key=lambda row: [row.settings.get(name, 0) for name in swept])
    return sweeps


def _label_points(axes: Axes, labels: list[tuple[str, tuple[float, float], str]]) -> None:
    """Put each label at the first corner of its point where it covers no other, or leave it out."""
    axes.figure.draw_without_rendering()  # type: ignore[union-attr]
    taken: list[BboxBase] = []
    for text, point, colour in labels:
        for offset in [(5, 5), (5, -12), (-14, 5), (-14, -12)]:
            label = axes.annotate(text, point, offset, textcoords="offset points", color=colour)
            box = label.get_window_extent().padded(2)
            if not any(box.overlaps(other) for other in taken):
                taken.append(box)
                break
            label.remove()
