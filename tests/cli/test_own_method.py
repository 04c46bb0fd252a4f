"""`--method module:function`."""

import sys
from pathlib import Path

import pytest

from rsa_caption import Report, method
from tests.helpers import records

SOURCE = """
from rsa_caption.rsa import literal_listener, pragmatic_speaker

def mine(step, options, *, weight=0.0):
    l0 = literal_listener(step.s0, step.belief)[:, :, 0]
    return pragmatic_speaker(step.target_s0, l0, weight)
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


def test_a_sweep_over_its_parameter_against_rsa(cli, model_flags, world):
    data = [world / "captions.csv", "--split", "dev", "--count", 1, "--size", 4]
    mine = ["--method", "Contrast:mine", "--parameter", "weight=0,4", "--baseline", "RSA"]
    result = cli("evaluate", *data, *model_flags, "--listener", "none", *mine, "--output", "out")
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
