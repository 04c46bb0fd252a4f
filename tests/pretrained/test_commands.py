"""Every command, with a pretrained model in place of ours."""

import json
import shutil
import sys
from pathlib import Path

import pytest
from safetensors.torch import load_file, save_file

import rsa_caption
from rsa_caption.decoding.likelihood import log_likelihoods
from tests.helpers import records
from tests.toys import drawing


@pytest.fixture
def run(cli, tiny):
    Path("photos").mkdir()
    for name in ("red ball", "blue ball", "blue flag"):
        drawing(*name.split()).save(f"photos/{name}.png")

    def run(command, *args, kind="idefics3"):
        model = ["--listener" if command == "listen" else "--model", tiny(kind)]
        length = [] if command == "listen" else ["--max-length", 6]
        return cli(command, *model, *length, "--cache-dir", "cache", "--device", "cpu", *args)

    return run


@pytest.mark.parametrize("kind", ["idefics3", "vit-gpt2"])
def test_a_collection_with_cache_resume_and_report(run, kind):
    shutil.copy("photos/red ball.png", "photos/same.png")
    flags = ["photos", "--output", "out.jsonl", "--report", "page.html", "--prefix", "A café"]
    assert run("caption", *flags, "--max-length", 12, kind=kind).status == 0
    first = Path("out.jsonl").read_text("utf-8")
    assert all(r["caption"].startswith("A café") for r in records(first))
    assert [r["reason"] for r in records(first)][2:] == ["copy", "copy"]
    assert "encoded 0, searched for 0" in run("caption", *flags, "--max-length", 12, kind=kind).err
    assert Path("out.jsonl").read_text("utf-8") == first


def test_the_prompt_changes_captions_and_is_one_of_the_settings(run):
    flags = ["photos", "--output", "out.jsonl"]
    run("caption", *flags)
    first = Path("out.jsonl").read_text("utf-8")
    assert "different prompt" in run("caption", *flags, "--prompt", "a flag").err
    assert "encoded 0" in run("caption", *flags, "--prompt", "a flag", "--overwrite").err
    assert Path("out.jsonl").read_text("utf-8") != first


def test_each_row_fills_the_prompt_for_its_own_photo(run):
    def captions(*flags):
        found = run("caption", *flags, "--method", "literal", "--format", "jsonl")
        return [record["caption"] for record in records(found.out)]

    Path("t.csv").write_text("photo,kind\nphotos/red ball.png,flag\nphotos/blue ball.png,café")
    filled = captions("--groups", "t.csv", "--image-column", "photo", "--prompt", "a {kind} {x}")
    assert filled[0] == captions("photos/red ball.png", "--prompt", "a flag {x}")[0]
    assert filled[1] == captions("photos/blue ball.png", "--prompt", "a café {x}")[0]
    assert filled[0] != captions("photos/red ball.png", "--prompt", "a {kind} {x}")[0]


def test_listen_explain_and_evaluate(run, world, tiny):
    heard = records(run("listen", "A Red ball!", "photos", "--format", "jsonl").out)
    captioner = rsa_caption.load(tiny("idefics3"), device="cpu")
    features = captioner.encode([r["image"] for r in heard])
    (expected,) = log_likelihoods(captioner.speaker, features, [range(3)], ["A Red ball!"])
    probabilities = [r["probability"] for r in heard]
    assert probabilities == pytest.approx(expected.softmax(dim=0).tolist(), abs=1e-3)
    assert probabilities[0] > probabilities[1] > probabilities[2]
    explained = run("explain", "photos", "--plot", "why.png")
    assert (explained.status, "<end>" in explained.out) == (0, True)
    flags = ["--split", "dev", "--count", 1, "--size", 3, "--listener", "none", "--output", "out"]
    run("evaluate", world / "captions.csv", *flags, "--method", "rsa,one-prompt")
    rows = rsa_caption.Report.load("out").rows
    assert [row.method for row in rows[:3]] == ["literal", "rsa", "one-prompt"]
    assert rows[2].captions != rows[0].captions
    assert "prompt=Describe" in Path("out/results.json").read_text()


@pytest.mark.parametrize(
    ("kind", "flags", "message"),
    [
        ("blip", ["--prompt", "What?"], "for a chat model; others take a prefix"),
        ("blip", ["--method", "one-prompt"], "needs a chat model"),
        ("llava", ["--prompt", "Is <image> red?"], "prompt holds <image>"),
        ("llava", ["--model", "word", "--prompt", "What?"], "prompt is for chat models"),
        ("llava", ["--model", "word", "--method", "one-prompt"], "needs a chat model"),
    ],
)
def test_what_a_model_cannot_do_is_refused_before_any_work(run, kind, flags, message):
    result = run("caption", "photos", *flags, kind=kind)
    assert (result.status, message in result.err.splitlines()[-1]) == (2, True)
    assert not Path("cache").exists()


def test_a_folders_own_code_and_pickles_are_never_run(run, tiny):
    shutil.copytree(tiny("llava"), "theirs")
    Path("theirs/model.safetensors").rename("theirs/pytorch_model.bin")
    assert "safetensors" in run("caption", "photos", "--model", "theirs").err
    config = {"model_type": "theirs", "auto_map": {"AutoConfig": "own.Config"}}
    Path("theirs/config.json").write_text(json.dumps(config))
    Path("theirs/own.py").write_text("open('ran', 'w')")
    assert "code of its own" in run("caption", "photos", "--model", "theirs").err
    assert not Path("ran").exists()


def test_without_the_extra_the_error_gives_the_command(run, tiny, monkeypatch):
    tiny("idefics3")
    monkeypatch.setitem(sys.modules, "transformers", None)
    assert 'pip install ".[vlm]"' in run("caption", "photos", "--model", "smolvlm").err


def test_missing_weights_are_not_made_up(run, tiny):
    shutil.copytree(tiny("idefics3"), "part")
    weights = load_file("part/model.safetensors")
    del weights["lm_head.weight"]
    save_file(weights, "part/model.safetensors")
    assert "lack lm_head.weight" in run("caption", "photos", "--model", "part").err


def test_a_text_longer_than_the_model_reads(run):
    assert "at most 512 tokens" in run("listen", "x" * 600, "photos", kind="blip").err


def test_dollar_signs_in_a_plot_are_not_mathematics(run):
    flags = ["--prefix", "$5 #1 $6", "--max-length", 12, "--plot", "why.svg"]
    assert run("explain", "photos", *flags).status == 0
    assert "caption: $5 #1 $6" in Path("why.svg").read_text("utf-8")
