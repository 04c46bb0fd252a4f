"""`--method module:function`."""

import sys
from functools import partial
from pathlib import Path

import pytest

from rsa_caption import Report, method
from tests.helpers import records

SOURCE = """
from rsa_caption.rsa import literal_listener, pragmatic_speaker

def mine(step, options, *, weight=0.0):
    l0 = literal_listener(step.s0, step.belief)[:, :, 0]
    return pragmatic_speaker(step.target_s0, l0, weight)

def cooled(step, options, *, temperature=1.0):
    return (step.target_s0 / temperature).log_softmax(dim=-1)
"""


@pytest.fixture(autouse=True)
def module(cli, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("Contrast.py").write_text(SOURCE)
    yield
    sys.modules.pop("Contrast", None)
    method._import.cache_clear()


@pytest.mark.parametrize("name", ["Contrast:mine", "Contrast.py:mine"])
def test_its_parameters_change_the_captions_and_are_settings(caption, name):
    flags = ["photos", "--method", name, "--output", "out.jsonl"]
    assert caption(*flags, "--parameter", "weight=4").status == 0
    assert records(Path("out.jsonl").read_text())[2]["caption"] == "a red ball"
    assert "searched for 0" in caption(*flags, "--parameter", "weight=4").err
    assert "different parameters ({'weight': 4}, now {'weight': 0.0})" in caption(*flags).err
    Path("Contrast.py").write_text(SOURCE + "# edited")
    assert "another version of your method" in caption(*flags, "--parameter", "weight=4").err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--method", "nowhere:mine"], "cannot import nowhere"),
        (["--method", "Contrast:yours"], "has no function 'yours'"),
        (
            ["--method", "Contrast:mine", "--parameter", "wieght=1"],
            "has no 'wieght'; it has weight",
        ),
        (["--method", "Contrast:mine", "--parameter", "weight"], "NAME=VALUE"),
        (["--parameter", "weight=1"], "a method of your own"),
    ],
)
def test_bad_input_gets_one_line(caption, flags, message):
    result = caption("photos", *flags)
    assert (result.status, result.err.count("\n")) == (2, 1)
    assert message in result.err


@pytest.fixture
def evaluate(cli, model_flags, world):
    data = [world / "captions.csv", "--split", "dev", "--count", 1, "--size", 4]
    return partial(cli, "evaluate", *data, *model_flags, "--listener", "none", "--output", "out")


def test_each_method_of_a_sweep_gets_only_the_parameters_that_it_takes(evaluate):
    methods = ["--method", "rsa,Contrast:mine,Contrast:cooled"]
    evaluate(*methods, "--parameter", "weight=0,4", "--parameter", "temperature=2")
    assert [row.label(without=["length_penalty", "alpha"]) for row in Report.load("out").rows] == [
        "literal",
        "rsa",
        "Contrast:mine weight=0",
        "Contrast:mine weight=4",
        "Contrast:cooled temperature=2",
        "first reference",
    ]


@pytest.mark.parametrize(("methods", "known"), [("rsa,Contrast:mine", "weight"), ("s2", "none")])
def test_a_parameter_that_no_method_takes_is_refused(evaluate, methods, known):
    result = evaluate("--method", methods, "--parameter", "wieght=1")
    message = f"error: --parameter: no --method takes 'wieght'; they take {known}\n"
    assert (result.status, result.err) == (2, message)


@pytest.mark.parametrize("alpha", [0, 0.1, 4])
def test_with_the_manuals_flags_a_copy_of_rsa_writes_what_rsa_does(evaluate, alpha):
    plain = ["--search-only", "--lexicon-weight", 0, "--final-alpha", 0, "--drop-below", 0]
    methods = ["--method", "rsa,Contrast:mine", "--parameter", f"weight={alpha}"]
    evaluate(*plain, *methods, "--alpha", alpha)
    _, rsa, mine, _ = Report.load("out").rows
    assert mine.captions == rsa.captions


def test_a_sweep_over_its_parameter_against_rsa(evaluate):
    mine = ["--method", "Contrast:mine", "--parameter", "weight=0,4", "--baseline", "RSA"]
    result = evaluate(*mine)
    rows = Report.load("out").rows
    assert [(row.method, row.settings.get("weight")) for row in rows[:3]] == [
        ("rsa", None),
        ("Contrast:mine", 0),
        ("Contrast:mine", 4),
    ]
    assert rows[2].captions == rows[0].captions  # the model's alpha is 4
    assert rows[2].changes["length"].value == 0
    assert "parameters={'weight': 4}" in rows[2].signature
    assert "weight=4" in result.out
