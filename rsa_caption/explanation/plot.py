"""An explanation as a plot."""

import io

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure

from rsa_caption.decoding.trace import Trace
from rsa_caption.explanation.explain import END, Explanation
from rsa_caption.images.pictures import load_picture


@rc_context({"text.parse_math": False})  # a caption may hold prices
def as_plot(explanation: Explanation, format_: str) -> bytes:
    """The pictures, the two speakers' probabilities, and the listener's belief as stacked bars."""
    figure = Figure(figsize=(11, 7), layout="constrained")
    top, bottom = figure.subfigures(2, 1, squeeze=False, height_ratios=[1, 2.4])[:, 0]
    _draw_pictures(top, explanation)
    speakers, listener = bottom.subplots(2, 1, sharex=True)
    _draw_speakers(speakers, explanation.trace)
    _draw_belief(listener, explanation.trace)
    content = io.BytesIO()
    figure.savefig(content, format=format_, dpi=110)
    return content.getvalue()


def _draw_pictures(panel: SubFigure, explanation: Explanation) -> None:
    panel.suptitle(f"literal: {explanation.caption.literal}\ncaption: {explanation.caption.text}")
    labels = ["target"]
    for word in explanation.ruled_out_by:
        labels.append("not ruled out" if word is None else f'out by "{word}"')
    frames = panel.subplots(1, len(labels), squeeze=False)[0]
    for n, axes in enumerate(frames):
        axes.imshow(load_picture(explanation.images[n].path).resize((224, 224)))
        axes.set(xticks=[], yticks=[])
        axes.set_xlabel(labels[n], fontsize=8)
        axes.spines[:].set(color=f"C{n}", linewidth=5)


def _draw_speakers(axes: Axes, trace: Trace) -> None:
    positions = range(len(trace.symbols))
    axes.bar([x - 0.2 for x in positions], trace.s0, 0.4, color="0.7", label="S0")
    axes.bar([x + 0.2 for x in positions], trace.s1, 0.4, color="0.15", label="S1")
    axes.set(ylabel="probability of the symbol", ylim=(0, 1))
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False)


def _draw_belief(axes: Axes, trace: Trace) -> None:
    positions = range(len(trace.symbols))
    for image in range(len(trace.belief[0])):
        heights = [belief[image] for belief in trace.belief]
        below = [sum(belief[:image]) for belief in trace.belief]
        axes.bar(positions, heights, 1, below, color=f"C{image}")
    axes.set(ylabel="belief, by the frames' colours", ylim=(0, 1))
    axes.set_xlim(-0.5, len(positions) - 0.5)
    axes.set_xticks(positions, ["." if symbol == END else symbol for symbol in trace.symbols])
