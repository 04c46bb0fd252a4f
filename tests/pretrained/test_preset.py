"""The preset, with tiny models in place of its own."""

import sys
from dataclasses import replace
from pathlib import Path

import pytest

import rsa_caption
from rsa_caption import presets
from tests.helpers import records
from tests.toys import drawing

PICTURES = [drawing("red", "ball"), drawing("blue", "ball")]


@pytest.fixture
def preset(tiny, monkeypatch):
    stages = replace(presets.CHECKED_STAGES, checker=str(tiny("blip")))
    monkeypatch.setattr("rsa_caption.pipeline.captioner.CHECKED_STAGES", stages)
    small = replace(presets.PRESETS["alt-text"], model=str(tiny("idefics3")))
    monkeypatch.setitem(presets.PRESETS, "alt-text", small)


@pytest.mark.usefixtures("preset")
def test_flags_override_it_and_a_rerun_does_nothing(cli):
    for n, picture in enumerate(PICTURES):
        picture.save(f"{n}.png")
    flags = ["caption", "0.png", "1.png", "--cache-dir", "cache", "--output", "out.jsonl"]
    short = ["--preset", "Alt-Text", "--max-characters", 20, "--max-length", 8]
    assert cli(*flags, *short).status == 0
    found = records(Path("out.jsonl").read_text("utf-8"))
    assert all(len(record["caption"]) <= 20 and "review" in record for record in found)
    assert "searched for 0" in cli(*flags, *short).err
    assert "different checker" in cli(*flags, *short, "--checker", "none").err
    assert cli("explain", "0.png", "1.png", *short, "--cache-dir", "cache").status == 0


@pytest.mark.usefixtures("preset")
def test_from_python(tiny):
    captioner = rsa_caption.load(preset="alt-text", device="cpu")
    assert (captioner.options.max_characters, captioner.options.one_sentence) == (125, True)
    assert rsa_caption.load("char", preset="alt-text").speaker.vocabulary.level == "char"
    dataset = rsa_caption.load(tiny("llava"), preset="dataset", device="cpu")
    assert "two or three" in dataset.speaker.settings["prompt"]
    assert not dataset.options.one_sentence
    assert (captioner.options.has_lexicon, dataset.options.has_lexicon) == (True, False)
    found = captioner.caption(PICTURES, max_length=6)
    assert all(("probably false" in c.review) == (c.chance_true < 0.5) for c in found)
    assert all(c.text.endswith(".") and not c.text[0].islower() for c in found)


def test_without_the_extra_it_says_what_to_install(cli, monkeypatch):
    PICTURES[0].save("a.png")
    monkeypatch.setitem(sys.modules, "transformers", None)
    error = cli("caption", "a.png", "--preset", "alt-text").err
    assert 'the preset alt-text needs an extra: run pip install ".[vlm]"' in error
    assert "preset must be one of" in cli("caption", "a.png", "--preset", "best").err
