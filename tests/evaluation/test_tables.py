"""The short table says what matters, and a user's text stays text in every table."""

from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from rsa_caption import Report
from rsa_caption.evaluation.report import COSTS, SystemResult
from rsa_caption.evaluation.statistics import Estimate
from rsa_caption.io.text import aligned

GAIN = Estimate(12.7, 4.5, 20, 0.0273)
SWEEP = """\
| system                | CIDEr-D | accuracy |                gain |     p |
|:----------------------|--------:|---------:|--------------------:|------:|
| literal               |    70.3 |     70.0 |                     |       |
| rsa alpha=1           |    68.6 |     82.7 | +12.7 [+4.5, +20.0] | 0.028 |
| rsa alpha=2.5         |    61.1 |     82.7 | +12.7 [+4.5, +20.0] | 0.028 |
| human first reference |    79.5 |     83.6 |                     |       |
"""


def row(model, method, chosen, cider, accuracy, gain=None):
    scores = {"cider": Estimate(cider), "accuracy/siglip": Estimate(accuracy, 50, 95)}
    changes = {"accuracy/siglip": gain} if gain else {}
    return SystemResult(model, method, chosen, "", scores, changes, [])


def short_table(*rows):
    return Report("all", ["siglip"], [], list(rows)).to_markdown()


def test_the_short_table_of_a_sweep_states_once_what_its_rows_share():
    table, notes = short_table(
        row("word", "literal", {"beam": 5}, 70.3, 70),
        row("word", "rsa", {"beam": 5, "alpha": 1.0}, 68.6, 82.7, GAIN),
        row("word", "rsa", {"beam": 5, "alpha": 2.5}, 61.1, 82.7, GAIN),
        row("human", "first reference", {}, 79.5, 83.6),
    ).split("\n\n")
    assert table + "\n" == SWEEP
    assert notes.startswith("Model: word. Settings: beam=5. Listener: siglip.")
    assert "CIDEr-D stands in for truth" in " ".join(notes.split())


def test_a_setting_that_tells_a_row_from_its_baseline_stays_in_the_row():
    reranked = row("word", "rsa", {"rerank": True}, 1, 2, GAIN)
    assert "| rsa rerank=True " in short_table(row("word", "rsa", {}, 1, 2), reranked)


def test_a_score_with_no_baseline_has_its_own_interval():
    assert "| 70.0 [50.0, 95.0] |" in short_table(row("theirs.csv", "given", {}, 1, 70))


@pytest.mark.parametrize(
    ("gain", "printed"),
    [
        (Estimate(5, 0.03, 9, 204 / 4096), "+5.0 [+0.03, +9.0] | 0.050"),
        (Estimate(5, -0.0, 9, 206 / 4096), "+5.0 [0.0, +9.0] | 0.051"),
        (Estimate(-5, -9, -0.004, 2 / 4096), "-5.0 [-9.0, -0.004] | 0.001"),
        (Estimate(5, p=0.25), "+5.0 | 0.250"),
    ],
)
def test_rounding_keeps_an_interval_and_its_p_on_the_same_side(gain, printed):
    table = short_table(row("word", "rsa", {}, 1, 2, gain))
    assert printed in table
    assert ("six clusters" in " ".join(table.split())) == (gain.low is None)


NAMES = st.text("ab赤|*<\\`&/-_ \n", min_size=1, max_size=120)


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.lists(NAMES, min_size=1, max_size=3), NAMES, st.sampled_from(COSTS))
def test_a_system_of_any_name_is_one_row_and_its_name_stays_text(models, listener, cost):
    widest = Estimate(-100, -100, -100, 1)
    judged = [f"{name}/{listener}" for name in ("accuracy", "found", "true_and_found")]
    scores = dict.fromkeys([cost, *judged], widest)
    rows = [SystemResult(m, "rsa", {"prefix": m}, "", scores, scores, []) for m in models]
    report = Report("all", [listener], [], rows, baseline=listener)
    for page in (MarkdownIt().enable("table").render(report.to_markdown()), report._repr_html_()):
        assert page.count("1.000</td>") == page.count("<tr>") - 1 == len(rows)
        assert not any(tag in page for tag in ("<em>", "<code>", "<a", "<b"))


def test_a_report_is_brief_at_the_prompt():
    long = replace(row("word", "rsa", {}, 1, 2), captions=["a dog"] * 1000)
    report = Report("all", [], ["dog.jpg"] * 1000, [long, long])
    assert repr(report) == "<Report of 2 rows, with 1,000 captions in each>"
    assert "a dog" not in repr(long)


def test_the_full_table_has_every_score_and_the_short_one_a_table_for_each_listener():
    report = Report.load(Path(__file__).parents[1] / "frozen/results-v1.json")
    headings = cells(report.to_markdown(all_scores=True).splitlines()[0][1:-1], "|")
    assert len(headings) == 2 + len(report.rows[0].scores)
    scores = {"length": Estimate(9), "accuracy/a": Estimate(11), "accuracy/b": Estimate(22)}
    both = replace(report, listeners=["a", "b"], rows=[replace(report.rows[0], scores=scores)])
    first, second = both.to_latex().split(r"\end{tabular}")[:2]
    assert ("11.0" in first, "22.0" in first, "22.0" in second) == (True, False, True)


def report_of(*models):
    scores = {"length": Estimate(2.0, None, None)}
    return Report("all", [], [], [SystemResult(m, "rsa", {}, "", scores, {}, []) for m in models])


def cells(line, separator):
    return [cell.strip() for cell in line.split(separator)]


def test_markdown():
    _, rule, first, second, *_ = report_of("a|b\n*<i>[c](d)", "007").to_markdown(True).splitlines()
    assert rule.endswith("-:|")
    assert cells(first[1:-1], " | ") == [r"a\|b \*\<i>[c\](d)", "rsa", "2.0"]
    assert cells(second[1:-1], " | ") == ["007", "rsa", "2.0"]


def test_latex():
    lines = report_of("[1e3]", "*a|b", r"\input{x} 5% & $_#").to_latex(True).splitlines()
    assert r"\begin{tabular}{llr}" in lines
    body = lines[lines.index(r"\midrule") + 1 : lines.index(r"\bottomrule")]
    assert [cells(line, " & ")[0] for line in body] == [
        "{}[1e3]",
        r"{}*a\textbar{}b",
        r"\textbackslash{}input\{x\} 5\% \& \$\_\#",
    ]


def test_a_terminals_table():
    rows = [["name", "n"], ["赤い", "1.50"], [" 007", "1e3"], ["\x1b", ""]]
    assert aligned(rows).splitlines() == ["name     n", "赤い  1.50", " 007   1e3", r"\x1b"]
