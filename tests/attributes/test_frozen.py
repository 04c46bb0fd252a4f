"""Files that released versions wrote or read. Never regenerate or edit them."""

import csv
import json
from pathlib import Path

import pytest

from rsa_caption.attributes import Catalogue, LearnedRSA
from tests.test_frozen import FROZEN, lines


def test_a_model_still_gives_its_examples_the_same_probabilities():
    trials = Catalogue.read(FROZEN / "catalogue-v1.csv").read_examples(FROZEN / "examples-v1.csv")
    model = LearnedRSA.load(FROZEN / "attributes-v1.safetensors")
    assert model(trials).tolist() == pytest.approx([-0.0553, -0.0342, -0.0451], abs=1e-4)


def test_a_game_and_its_agents(cli):
    now = cli("game", FROZEN / "game-v1.csv", "--format", "jsonl").out.splitlines()
    for old, new in zip(lines("agents-v1.jsonl"), map(json.loads, now), strict=True):
        assert new["probabilities"] == [pytest.approx(row) for row in old.pop("probabilities")]
        assert old.items() <= new.items()


@pytest.mark.parametrize(
    ("name", "parse"),
    [("selections-v1.csv", csv.DictReader), ("selections-v1.jsonl", lambda x: map(json.loads, x))],
)
def test_a_catalogue_and_its_selections(cli, name, parse):
    cli("select", FROZEN / "catalogue-v1.csv", "--output", name)
    old, new = (parse(p.read_text("utf-8-sig").splitlines()) for p in (FROZEN / name, Path(name)))
    assert all(a.items() <= b.items() for a, b in zip(old, new, strict=True))


def test_trials_and_their_predictions(cli):
    cli("tuna", FROZEN / "trials-v1.jsonl", "--preset", "best", "--predictions", "now.jsonl")
    now = map(json.loads, Path("now.jsonl").read_text().splitlines())
    files = lines("trials-v1.jsonl"), lines("predictions-v1.jsonl"), now
    for trial, old, new in zip(*files, strict=True):  # a better model may say something else
        assert (new.keys(), new["id"]) == (old.keys(), old["id"])
        assert set() < set(new["prediction"]) <= set(trial["target"])
