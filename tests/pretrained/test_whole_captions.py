"""The commands, with a local model that is run by whole captions; and float16."""

from pathlib import Path

import pytest

from rsa_caption.pipeline import captioner
from tests.helpers import records
from tests.served.stand_ins import Checker
from tests.toys import drawing

FLAGS = ["photos", "--cache-dir", "cache", "--device", "cpu"]


@pytest.fixture(autouse=True)
def photos(cli, monkeypatch):
    monkeypatch.setattr(captioner, "load_listener", lambda *args: Checker())
    Path("photos").mkdir()
    for colour in ("red", "blue"):
        drawing(colour, "ball").save(f"photos/{colour}.png")


def test_it_captions_and_a_rerun_generates_nothing(cli, tiny):
    flags = [*FLAGS, "--model", tiny("qwen3.5"), "--max-length", 4, "--format", "jsonl"]
    first = cli("caption", *flags)
    assert first.status == 0, first.err
    assert all(record["caption"] for record in records(first.out))
    again = cli("caption", *flags)
    assert again.out == first.out
    assert "\n0 request(s)" in again.err


@pytest.mark.parametrize(
    "command",
    [
        ["explain", *FLAGS, "--model"],
        ["listen", "a ball", *FLAGS, "--listener"],
        ["benchmark", "--count", 10, "--device", "cpu", "--model"],
    ],
)
def test_a_command_that_needs_tokens_says_so(cli, tiny, command):
    run = cli(*command, tiny("qwen3.5"))
    assert run.status == 2
    assert run.err.splitlines()[-1].endswith("writes only whole captions")


def test_float16_reaches_the_model(cli, tiny, monkeypatch):
    precisions = []
    configured = captioner.Captioner.configured

    def noting_precision(loaded, *args, **settings):
        precisions.append(loaded.speaker.precision)
        return configured(loaded, *args, **settings)

    monkeypatch.setattr(captioner.Captioner, "configured", noting_precision)
    run = cli("caption", *FLAGS, "--model", tiny("llava"), "--max-length", 3, "--float16")
    assert (run.status, precisions) == (0, ["float16"])


def test_smolvlm_refuses_another_language(cli, tiny):
    run = cli("caption", *FLAGS, "--model", tiny("idefics3"), "--language", "de")
    assert (run.status, run.out) == (2, "")
    assert "writes only English" in run.err.splitlines()[-1]
