"""What finding the photo costs: in truth where there are labels, and otherwise in a stand-in."""

import io
import itertools
from collections import defaultdict
from typing import Any

import numpy as np
from matplotlib import colormaps, rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Annotation
from matplotlib.transforms import Bbox

from rsa_caption.evaluation.report import HEADINGS, HUMAN, Report, SystemResult
from rsa_caption.evaluation.statistics import Estimate

STYLE = {
    "font.size": 9,
    "text.parse_math": False,  # a name may hold dollar signs
    "pdf.fonttype": 42,  # publishers refuse the default, Type 3
    "axes.spines.top": False,
    "axes.spines.right": False,
}
PANEL = (3.6, 3.0)  # inches
LEGEND_MARGIN = 0.2  # inches
DPI = 300
MARKERS = "os^DvPX"  # so that lines differ without colour too
LABEL: dict[str, Any] = {
    "textcoords": "offset points",
    "ha": "center",
    "va": "center",
    "fontsize": 8,
    "bbox": {"color": "white", "pad": 0},  # so that no leader line runs through it
}
# Where a label may go from its point, nearest first, in points. A far one gets a leader line.
DISTANCES = range(10, 130, 6)
NEAR = 16
ANGLES = np.radians([45, 135, 315, 225, *range(15, 360, 15)])  # the first four avoid error bars
MARKER_ROOM = 9  # points


@rc_context(STYLE)  # type: ignore[arg-type]
def as_file(figure: Figure, file_type: str) -> bytes:
    """The content of a PNG, PDF or SVG file."""
    content = io.BytesIO()
    figure.savefig(content, format=file_type)
    return content.getvalue()


@rc_context(STYLE)  # type: ignore[arg-type]
def draw(report: Report) -> Figure:
    """A panel for each listener, with a line for each sweep and a ring for each other row."""
    cost = report.cost
    finding = "found" if cost == "true" else "accuracy"
    swept = _swept_settings(report.rows)
    sweeps = _sweeps(report, swept)
    figure = Figure(dpi=DPI, layout="constrained")
    panels = figure.subplots(1, len(report.listeners), squeeze=False, sharey=True)[0]
    for axes, listener in zip(panels, report.listeners, strict=True):
        styles = zip(itertools.cycle(MARKERS), itertools.cycle(colormaps["tab10"](range(10))))
        for (name, sweep), (marker, colour) in zip(sweeps.items(), styles, strict=False):
            points = [(row.scores[f"{finding}/{listener}"], row.scores[cost]) for row in sweep]
            xs, ys = [x.value for x, _ in points], [y.value for _, y in points]
            (line,) = axes.plot(xs, ys, marker=marker, color=colour, markersize=4, label=name)
            if len(sweep) == 1:  # a baseline often lies under the first point of a sweep
                line.set(linestyle="", markerfacecolor="none", markersize=8)
            for row, (x, y) in zip(sweep, points, strict=True):
                _draw_intervals(axes, x, y, colour)
                if swept and swept[0] in row.settings:
                    number = f"{row.settings[swept[0]]:g}"
                    axes.annotate(number, (x.value, y.value), (0, 0), color=colour, **LABEL)
        axes.set_xlabel(f"found by {listener} %")
        axes.margins(0.05 if axes.collections else 0.12)  # labels need room beside the points
    panels[0].set_ylabel(HEADINGS[cost])
    notes = [f"Numbers are values of {swept[0]}."] if swept else []
    notes += ["Bars are 95% intervals."] if panels[0].collections else []
    legend = figure.legend(
        panels[0].lines,
        sweeps,
        title=" ".join(notes),
        title_fontsize=8,
        alignment="left",
        loc="outside lower left",
        frameon=False,
    )
    width, height = np.array(legend.get_window_extent().size) / DPI + LEGEND_MARGIN
    figure.set_size_inches(max(PANEL[0] * len(panels), width), PANEL[1] + height)
    figure.draw_without_rendering()  # which fixes the axes' limits
    for axes in panels:
        _spread_labels(axes)
    return figure


def _draw_intervals(axes: Axes, x: Estimate, y: Estimate, colour: Any) -> None:
    style: dict[str, Any] = {"color": colour, "linewidth": 0.7, "alpha": 0.4, "zorder": 1}
    if x.low is not None and x.high is not None:
        axes.hlines(y.value, x.low, x.high, **style)
    if y.low is not None and y.high is not None:
        axes.vlines(x.value, y.low, y.high, **style)


def _swept_settings(rows: list[SystemResult]) -> list[str]:
    """What varies along a line: alpha or else the first number that varies, and any in its step."""
    values = defaultdict(set)
    for row in rows:
        for name, value in row.settings.items():
            if type(value) in (int, float):
                values[name].add(value)
    varying = [name for name in values if len(values[name]) > 1]
    varying.sort(key=lambda name: name != "alpha")

    def moves_in_step(name: str) -> bool:
        pairs = {
            (row.settings[varying[0]], row.settings.get(name))
            for row in rows
            if varying[0] in row.settings
        }
        return len(pairs) == len(values[varying[0]])

    return [name for name in varying if moves_in_step(name)]


def _sweeps(report: Report, swept: list[str]) -> dict[str, list[SystemResult]]:
    """The rows that differ only in the swept settings, in their order, by a name for the legend."""
    # Human captions lie so far from most systems that their point would crowd the rest together.
    rows = [row for row in report.rows if row.model != HUMAN] or report.rows
    sweeps = defaultdict(list)
    for row in rows:
        if report.cost in row.scores:
            along = swept if swept and swept[0] in row.settings else []
            sweeps[report.name_of(row, without=along)].append(row)
    for sweep in sweeps.values():
        sweep.sort(key=lambda row: [row.settings.get(name, 0) for name in swept])
    return sweeps


def _spread_labels(axes: Axes) -> None:
    """Move each label to the nearest free place in the panel. If none is left, leave it out."""
    pixels = DPI / 72  # in a point
    lines = [axes.transData.transform_path(line.get_path()) for line in axes.lines]
    markers = (Bbox([point, point]) for line in lines for point in np.asarray(line.vertices))
    taken = [marker.padded(MARKER_ROOM / 2 * pixels) for marker in markers]

    def is_free(box: Bbox) -> bool:
        is_inside = axes.bbox.contains(*box.min) and axes.bbox.contains(*box.max)
        return (
            is_inside
            and not box.count_overlaps(taken)
            and not any(line.intersects_bbox(box, filled=False) for line in lines)
        )

    for label in axes.findobj(Annotation):
        on_its_point = label.get_window_extent().padded(pixels).frozen()
        for distance, angle in itertools.product(DISTANCES, ANGLES):
            offset = distance * np.array([np.cos(angle), np.sin(angle)])
            if is_free(box := on_its_point.translated(*offset * pixels)):
                label.set_position(tuple(offset))
                taken.append(box)
                if distance > NEAR:
                    leader = {"arrowstyle": "-", "color": label.get_color(), "linewidth": 0.4}
                    axes.annotate("", label.xy, label.xyann, arrowprops=leader, zorder=1, **LABEL)
                break
        else:
            label.remove()
