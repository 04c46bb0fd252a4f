"""Files that released versions wrote. They must keep opening: never regenerate or edit them."""

import csv
import json
import shutil
from pathlib import Path
from types import MappingProxyType, SimpleNamespace

import pytest
import torch

import rsa_caption
from rsa_caption.collection import writers
from rsa_caption.datasets.groups import read_groups
from rsa_caption.io.journal import Journal
from rsa_caption.pipeline import sequence
from rsa_caption.pipeline.context import GroupIndices
from tests.helpers import Wrapped, image_set
from tests.toys import Zoo

FROZEN = Path(__file__).parent / "frozen"


def lines(name):
    return [json.loads(line) for line in (FROZEN / name).read_text().splitlines()]


@pytest.mark.parametrize(
    ("name", "texts", "scores"),
    [
        ("char-v1", ["cab", "cab"], [-0.1203, -0.3113]),
        ("word-v1", ["cab cab cab cab", "bc"], [-0.7766, -1.1161]),
        ("word-v2", ["bc bc", "a a bc bc bc bc bc bc"], [-1.0613, -1.1289]),
        ("word-v3", ["a a a cab a cab cab a", "ab bc cab cab a cab bc cab"], [-1.0929, -1.1]),
        ("word-v4", ["cab cab", "bc"], [-2.0371, -1.5307]),
    ],
)
def test_checkpoints_still_say_the_same(name, texts, scores):
    captioner = rsa_caption.load(FROZEN / f"{name}.safetensors", device="cpu", exact=True)
    options = captioner.options_with(max_length=8)
    found = rsa_caption.decode(captioner.speaker, 3 * torch.eye(6)[:2], options=options)
    assert [best.text for (best,) in found] == texts
    assert [best.score for (best,) in found] == pytest.approx(scores, abs=1e-3)


@pytest.mark.parametrize(("name", "has_both"), [("word-v2", False), ("word-v3", True)])
def test_version_3_adds_a_summary_and_blocks_repeats(name, has_both):
    captioner = rsa_caption.load(FROZEN / f"{name}.safetensors", device="cpu")
    assert captioner.speaker.is_unfamiliar(3 * torch.eye(6)[:2]) == [False, has_both]
    assert captioner.options.block_repeats == has_both


def test_version_4_adds_a_lexicon():
    old, new = (rsa_caption.load(FROZEN / f"word-v{n}.safetensors", device="cpu") for n in (3, 4))
    assert (old.options.lexicon_weight, old.speaker.lexicon.reading) == (0, None)
    lexicon = new.speaker.lexicon
    assert (lexicon.s0_weight, lexicon.calibration) == (0.5, (0.75, -0.25))
    assert lexicon.bias.tolist() == list(range(len(lexicon.words) + 1))
    assert old.speaker.digest != new.speaker.digest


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
    assert report.rows[1].captions == ["a"] * 4


class Silent(Wrapped):
    """A speaker that cannot be run, so that all results must come from the journal."""

    digest, precision, settings = "digest", "float32", MappingProxyType({})
    encoder = SimpleNamespace(signature="")

    def start(self, features):
        raise AssertionError("the journal should have had this")


def test_a_journal_with_a_second_search(tmp_path, monkeypatch):
    monkeypatch.setattr(sequence, "weigh", lambda drafts, run: drafts)  # no old journal has this
    speaker = Zoo({}, {}, {}, {})
    options = rsa_caption.Options(length_penalty=0, alpha=3)
    pipeline = rsa_caption.Captioner(speaker=Silent(speaker), options=options, distractors=1)
    path = Path(shutil.copy(FROZEN / "separated-v2.journal", tmp_path))
    for _ in range(2):  # the second time, from what the first one kept
        journal, group = Journal(path), GroupIndices([0, 1, 2, 3], [0, 2])
        (found,) = pipeline.run(image_set(speaker.features), [group], journal)
        assert [(c.text, c.literal, c.distinct) for c in found.values()] == [
            ("black dog", "dog", True),
            ("white dog", "dog", True),
        ]
