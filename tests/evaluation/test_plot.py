"""The plot, by what is really drawn."""

import itertools
import random
from dataclasses import replace

import pytest

from rsa_caption import InputError, Report
from rsa_caption.evaluation.report import SystemResult
from rsa_caption.evaluation.statistics import Estimate


def row(settings, x, y, method="rsa", metrics=("found/judge", "true")):
    scores = dict(zip(metrics, [Estimate(x), Estimate(y)], strict=True))
    return SystemResult("word", method, settings, "", scores, {}, [])


def report_of(rows):
    return Report("", ["judge"], [], rows)


def lines_of(rows):
    (axes,) = report_of(rows).plot().axes
    return {line.get_label(): line.get_xydata().tolist() for line in axes.lines}


@pytest.mark.parametrize(("seed", "spread"), [(0, 0), (1, 0.5), (2, 3), (3, 20)])
def test_on_a_crowded_plot_every_label_is_there_and_covers_nothing(seed, spread):
    rng = random.Random(seed)
    rows = [row({}, 20, 20, "literal")]  # which pushes the crowd into a corner
    for beam, alpha in itertools.product((1, 5, 10), (0, 0.125, 0.5, 1, 2, 5, 10, 100)):
        rows.append(row({"beam": beam, "alpha": alpha}, *(rng.gauss(70, spread) for _ in "xy")))
    figure = report_of(rows).plot()
    figure.draw_without_rendering()
    (axes,) = figure.axes
    boxes = [label.get_window_extent() for label in axes.texts if label.get_text()]
    points = [axes.transData.transform(xy) for line in axes.lines for xy in line.get_xydata()]
    assert len(boxes) == 24
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))
    assert not any(box.padded(5).contains(*point) for box in boxes for point in points)
    assert all(axes.bbox.contains(*corner) for box in boxes for corner in box.corners())
    assert not figure.legends[0].get_window_extent().overlaps(axes.xaxis.get_tightbbox())


def test_a_sweep_is_joined_in_its_order_with_the_settings_that_move_in_step():
    sweep = [row({"final_alpha": 2 * n, "alpha": n}, n, -n) for n in (5, 1, 2)]
    assert lines_of([row({}, 0, 0, "literal"), *sweep]) == {
        "literal": [[0, 0]],
        "rsa": [[1, -1], [2, -2], [5, -5]],
    }


def test_a_grid_has_a_line_for_each_value_of_its_other_setting():
    grid = [row({"final_alpha": f, "alpha": a}, a, f) for f in (0.0, 3.0) for a in (1, 2)]
    assert lines_of(grid) == {
        "rsa final_alpha=0": [[1, 0], [2, 0]],
        "rsa final_alpha=3": [[1, 3], [2, 3]],
    }


@pytest.mark.parametrize(("metric", "heading"), [("cider", "CIDEr-D"), ("chair", "CHAIR %")])
def test_without_labels_another_score_stands_in_for_truth(metric, heading):
    (axes,) = report_of([row({}, 60, 7, metrics=("accuracy/judge", metric))]).plot().axes
    assert (axes.get_ylabel(), axes.lines[0].get_xydata().tolist()) == (heading, [[60, 7]])


def test_a_point_has_a_bar_for_each_interval_that_it_has():
    scores = {"found/judge": Estimate(60, 50, 65), "true": Estimate(40, 38, 47)}
    (axes,) = report_of([replace(row({}, 0, 0), scores=scores), row({}, 1, 2, "s2")]).plot().axes
    bars = [bar.tolist() for each in axes.collections for bar in each.get_segments()]
    assert bars == [[[50, 40], [65, 40]], [[60, 38], [60, 47]]]


def test_human_captions_do_not_stretch_the_axes():
    human = replace(row({}, 90, 80, "first reference"), model="human")
    (axes,) = report_of([row({}, 20, 10, "literal"), row({}, 30, 12), human]).plot().axes
    assert axes.dataLim.extents.tolist() == [20, 10, 30, 12]


def test_the_figure_holds_a_large_legend_without_shrinking_its_panel():
    figure = report_of([row({}, n, n, f"{'long/' * 20}{n}") for n in range(15)]).plot()
    (legend,), (axes,) = figure.legends, figure.axes
    assert all(figure.bbox.contains(*corner) for corner in legend.get_window_extent().corners())
    assert axes.bbox.height / figure.dpi > 2


def test_a_pdf_has_no_type_3_font_and_a_name_is_no_formula(tmp_path):
    report = report_of([row({"prefix": r"$\no$"}, 1, 2)])
    report.plot(tmp_path / "plot.pdf")
    content = (tmp_path / "plot.pdf").read_bytes()
    assert (b"/FontFile2" in content, b"/Type3" in content) == (True, False)
    with pytest.raises(InputError, match="file type"):
        report.plot(tmp_path / "plot.gif")
