"""The scripts behind the published figures, on drawings, with tiny models and no SigLIP."""

import csv
import re
import shutil
from collections import Counter
from importlib import import_module
from pathlib import Path

import pytest

import rsa_caption
from rsa_caption.listeners.loading import load_listener
from rsa_caption.options import METHOD_NAMES
from rsa_caption.speakers.checkpoint import load_checkpoint, save_checkpoint
from scripts import (
    benchmark_search,
    check_approximations,
    check_distinct,
    check_scale,
    compare_methods,
    reproduce_2018,
)
from tests.toy_flickr8k import write_flickr8k
from tests.toys import TINY_ENCODER, ByColourWord

CACHE = Path("cache")


@pytest.fixture
def data(tmp_path, monkeypatch, trained, encoder_folder):
    """The data's folder. "char" and "word" now name tiny models, and "siglip" a toy listener."""

    def load(name="word", **settings):
        return rsa_caption.load(trained[name], encoder=encoder_folder, **settings)

    def listener(name, *arguments, **settings):
        return ByColourWord() if name == "siglip" else load_listener(name, *arguments, **settings)

    def evaluate(data, *, settings, **arguments):
        short = [each | {"max_length": 10} for each in settings]
        small = {"settings": short, "count": 1, "size": 3, "encoder": encoder_folder}
        return rsa_caption.evaluate(data, **arguments | small)

    evaluation = import_module("rsa_caption.evaluation.evaluate")
    for module in (benchmark_search, check_approximations, check_distinct, check_scale):
        monkeypatch.setattr(module, "load", load)
    for module in (check_approximations, check_distinct, evaluation):
        monkeypatch.setattr(module, "load_listener", listener)
    for module in (compare_methods, reproduce_2018):
        monkeypatch.setattr(module, "evaluate", evaluate)
    monkeypatch.chdir(tmp_path)
    write_flickr8k(tmp_path)
    return tmp_path


def rows_in(folder):
    return rsa_caption.Report.load(Path(folder, "results.json")).rows


def test_benchmark_search(data, capsys):
    benchmark_search.main(data, count=5, repeats=1, cache_dir=CACHE)
    assert re.findall(r"(.+), (\d+) photos", capsys.readouterr().out) == [
        ("char", "5"),
        ("the default model", "4"),
    ]


def test_check_approximations_reports_each_part(data, capsys):
    check_approximations.main(data, CACHE, "cpu", ["char"], count=10, parts=True)
    found = re.findall(r"char, (.+): (\d+) of 10 reworded", capsys.readouterr().out)
    assert len({part for part, _ in found}) == 5
    assert all(int(reworded) <= 3 for _, reworded in found)


def test_check_approximations_pairs_and_pools_its_sets(data, capsys, monkeypatch):
    """The first three photos are blue balls. The default misnames one of them, in one set."""
    right, wrong = ["blue ball"] * 3 + ["flag"] * 9, ["red dog"] + ["blue ball"] * 2 + ["flag"] * 9
    said = iter([right, wrong, right, right])
    monkeypatch.setattr(check_approximations, "captions_of", lambda *_: next(said))
    more = shutil.copytree(data / "flickr8k", data / "more")
    check_approximations.main(data, CACHE, "cpu", ["word"], [more], output=data / "out")
    line = r"(\d+) of (\d+) reworded; found (\S+) ± (\S+); unsupported (\S+)"
    assert re.findall(line, capsys.readouterr().out) == [
        ("1", "12", "-8.3", "16.3", "+8.3"),
        ("0", "12", "+0.0", "0.0", "+0.0"),
        ("1", "24", "-4.2", "8.2", "+4.2"),
    ]
    (row,) = csv.DictReader((data / "out" / "word.csv").read_text("utf-8-sig").splitlines())
    image = str((data / "flickr8k" / "images" / "blue_ball_3.png").resolve())
    assert row == {"image": image, "exact": "blue ball", "default": "red dog"}


def test_check_distinct(data, capsys):
    check_distinct.main(data, model="word", count=2, cache_dir=CACHE, device="cpu")
    counts = [int(count) for count in re.findall(r"% of (\d+)", capsys.readouterr().out)]
    copies, others, distinct, the_rest, *by_probability = counts
    assert (copies, others) == (2, 2 * 4)
    assert distinct + the_rest == sum(by_probability) == 2 * 10


def test_check_scale(data, capsys):
    check_scale.main(data / "flickr8k/images", "word", vectors=50, cache_dir=CACHE)
    found = re.findall(r"(\d+) (photos|vectors).*: [\d.]+ ms each", capsys.readouterr().out)
    assert found == [("4", "photos"), ("36", "photos"), ("36", "photos"), ("50", "vectors")]


def test_compare_methods(data, trained, capsys):
    for name, level in [("char-speaker", "char"), ("word-speaker", "word")]:
        shutil.copytree(trained[level].parent, data / name)
    listener = load_checkpoint(trained["word"])
    listener.decoder.bias.data += 0.1  # other weights, since a model may not judge itself
    (data / "word-listener").mkdir()
    save_checkpoint(listener, data / "word-listener/model.safetensors")

    compare_methods.main(data, runs=data, cache_dir=CACHE, device="cpu")
    methods = Counter(row.method for row in rows_in("methods"))
    for method in set(METHOD_NAMES) - {"one-prompt"}:  # which needs a chat model
        assert methods[method] >= 2, method  # at both levels
    assert [row.method for row in rows_in("guided")].count("beam-rerank") == 2
    assert "emitter-suppressor" in capsys.readouterr().out


def test_reproduce_2018(data, encoder_folder, monkeypatch, capsys):
    monkeypatch.setattr(reproduce_2018, "CONFIGS", data)
    for level in ("char", "word"):
        for half, role in enumerate(("speaker", "listener"), start=1):
            (data / f"{level}-{role}.toml").write_text(
                f"[[data]]\npath = 'flickr8k'\nhalf = {half}\n"
                f"[encoder]\nname = '{TINY_ENCODER}'\nfolder = '{encoder_folder}'\nsize = 48\n"
                f"[model]\nlevel = '{level}'\nsummary = 8\nembedding = 8\nhidden = 16\n"
                "[training]\nepochs = 1\n"
            )

    reproduce_2018.main(data, Path("runs"), CACHE, "cpu")
    titles = re.findall("^## (.*)", capsys.readouterr().out, re.MULTILINE)
    assert titles == ["char, ts1", "char, ts2", "word, ts1", "word, ts2"]
    for level in ("char", "word"):
        dev, test = (
            [row for row in rows_in(f"runs/{level}-{name}") if row.method == "rsa"]
            for name in ("dev", "ts2")
        )
        assert (len(dev), len(test)) == (6, 3)  # the grid; both published rules, and the tuned
        (tuned,) = [row for row in dev if row.settings == test[-1].settings]
        assert reproduce_2018.accuracy(tuned) == max(map(reproduce_2018.accuracy, dev))
