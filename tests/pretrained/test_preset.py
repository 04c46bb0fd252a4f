"""The preset, with tiny models in place of its own."""

import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch

import rsa_caption
from rsa_caption import presets
from rsa_caption.devices import has_onednn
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


@pytest.mark.skipif(not has_onednn(torch.device("cpu"), torch.float32), reason="needs x86")
@pytest.mark.usefixtures("preset")
def test_integers_are_used_only_when_asked_for(cli):
    assert "int8" not in rsa_caption.load(preset="alt-text", device="cpu").speaker.precision
    PICTURES[0].save("0.png")
    flags = ["0.png", "0.png", "--preset", "alt-text", "--max-length", 4, "--device", "cpu"]
    assert cli("caption", *flags, "--cache-dir", "cache", "--int8").status == 0
    assert "leave out either it or int8" in cli("caption", *flags, "--int8", "--exact").err
    assert "int8" in rsa_caption.load(preset="alt-text", device="cpu", int8=True).speaker.precision


@pytest.mark.parametrize("model", ["word", "llava"])
def test_other_models_refuse_integers(tiny, model):
    with pytest.raises(rsa_caption.InputError, match="int8 is for"):
        rsa_caption.load(model if model == "word" else tiny(model), device="cpu", int8=True)


def test_without_the_extra_it_says_what_to_install(cli, monkeypatch):
    PICTURES[0].save("a.png")
    monkeypatch.setitem(sys.modules, "transformers", None)
    error = cli("caption", "a.png", "--preset", "alt-text").err
    assert 'the preset alt-text needs an extra: run pip install ".[vlm]"' in error
    assert "preset must be one of" in cli("caption", "a.png", "--preset", "best").err
