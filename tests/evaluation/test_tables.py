"""A user's text stays text in a table, and the columns line up."""

from rsa_caption import Report
from rsa_caption.evaluation.rows import SystemResult
from rsa_caption.evaluation.statistics import Estimate
from rsa_caption.io.text import aligned


def report_of(*models):
    scores = {"length": Estimate(2.0, None, None)}
    return Report("all", [], [], [SystemResult(m, "rsa", {}, "", scores, {}, []) for m in models])


def cells(line, separator):
    return [cell.strip() for cell in line.split(separator)]


def test_markdown():
    _, rule, first, second, *_ = report_of("a|b\n*<i>[c](d)", "007").to_markdown().splitlines()
    assert rule.endswith("-:|")
    assert cells(first[1:-1], " | ") == [r"a\|b \*\<i>[c\](d)", "rsa", "2.0"]
    assert cells(second[1:-1], " | ") == ["007", "rsa", "2.0"]


def test_latex():
    lines = report_of("[1e3]", "*a|b", r"\input{x} 5% & $_#").to_latex().splitlines()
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
