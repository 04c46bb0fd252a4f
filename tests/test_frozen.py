"""Files that released versions wrote. They must keep opening: never regenerate or edit them."""

import csv
import json
import shutil
from pathlib import Path

import pytest
import torch

import rsa_caption
from rsa_caption.collection import writers
from rsa_caption.collection.describe import Describer
from rsa_caption.collection.features import Album
from rsa_caption.collection.groups import read_groups
from rsa_caption.collection.journal import Journal
from rsa_caption.collection.lookalikes import Task
from rsa_caption.collection.output import Output
from rsa_caption.evaluation.systems import read_kept_captions
from rsa_caption.speakers.lstm import LSTMDecoder, LSTMSizes
from rsa_caption.storage import load_tensors
from rsa_caption.training import trainer
from rsa_caption.training.config import load_config

FROZEN = Path(__file__).parent / "frozen"


def lines(name):
    return [json.loads(line) for line in (FROZEN / name).read_text().splitlines()]


@pytest.mark.parametrize(
    ("name", "texts", "scores"),
    [
        ("char-v1", ["cab", "cab"], [-0.1203, -0.3113]),
        ("word-v1", ["cab cab cab cab", "bc"], [-0.7766, -1.1161]),
        ("word-v2", ["bc bc", "a a bc bc bc bc bc bc"], [-1.0613, -1.1289]),
    ],
)
def test_checkpoints_still_say_the_same(name, texts, scores):
    captioner = rsa_caption.load(FROZEN / f"{name}.safetensors", device="cpu", exact=True)
    options = captioner.options_with(max_length=8)
    found = rsa_caption.decode(captioner.speaker, 3 * torch.eye(6)[:2], options=options)
    assert [best.text for (best,) in found] == texts
    assert [best.score for (best,) in found] == pytest.approx(scores, abs=1e-3)


def test_config_training_state_and_log():
    config, path = load_config(FROZEN / "config-v1.toml"), FROZEN / "state-v1.safetensors"
    assert (config.model.level, config.training.epochs) == ("word", 2)
    identity = load_tensors(path, trainer.KIND, trainer.VERSION)[1]["identity"]
    _, symbols, *sizes = identity["model"]
    decoder = LSTMDecoder(symbols, LSTMSizes(*sizes))
    resumed = trainer.Trainer(decoder, config.training, 4, torch.device("cpu"))
    resumed.resume(path, identity)
    assert (resumed.progress.step, resumed.progress.history) == (4, lines("log-v1.jsonl"))


def test_clusters():
    (group,) = read_groups(FROZEN / "clusters-v1.jsonl")
    assert (group.id, group.members[0].path, len(group.members)) == (
        "1",
        FROZEN / "red_ball.png",
        4,
    )


def test_caption_records_are_still_written_with_the_same_cells(tmp_path):
    writers.write(lines("captions-v1.jsonl"), "csv", tmp_path / "now.csv")
    old, new = (
        csv.DictReader(path.read_text("utf-8-sig").splitlines())
        for path in (FROZEN / "captions-v1.csv", tmp_path / "now.csv")
    )
    assert all(a.items() <= b.items() for a, b in zip(old, new, strict=True))


def test_evaluation_results():
    report = rsa_caption.Report.load(FROZEN / "results-v1.json")
    assert [row.scores["length"].value for row in report.rows] == [1, 1, 3]
    assert read_kept_captions(FROZEN / "sweep-v1.json") == report.rows[1].captions == ["a"] * 4


def describe(journal):
    captioner = rsa_caption.load(FROZEN / "word-v2.safetensors", device="cpu", exact=True)
    prints = torch.tensor([[0], [99]], dtype=torch.uint8).expand(2, 1153)
    album = Album(3 * torch.eye(6)[:2], prints, ["a", "b"])
    describer = Describer(captioner.speaker, album, captioner.options, journal=journal)
    return describer.describe([Task([0, 1], [0, 1])], 1)


def test_a_journal_still_saves_the_work(tmp_path):
    journal = Journal(Path(shutil.copy(FROZEN / "output-v1.journal", tmp_path)))
    assert describe(journal)[0][0].hypotheses[0].text == "bc bc"
    assert journal.computed.total() == 0


def test_an_outputs_settings(tmp_path):
    shutil.copy(FROZEN / "captions-v1.jsonl", output := tmp_path / "output-v1")
    shutil.copy(FROZEN / "output-v1.settings.json", tmp_path)
    with pytest.raises(rsa_caption.InputError, match=r"different alpha \(1, now 2\)"):
        Output(output, "jsonl", {"alpha": 2}, [], False)
    kept = Output(output, "jsonl", {"alpha": 1, "a later option": 0}, [], False).captions
    assert list(kept.values()) == [
        r["caption"] for r in lines("captions-v1.jsonl") if "caption" in r
    ]
