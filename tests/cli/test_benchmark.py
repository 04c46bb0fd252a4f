"""The benchmark runs and its tables add up. How long anything takes is not tested."""

import pytest

from rsa_caption.benchmark import parts
from tests.tiny_models import save_tiny_model


def rows(output):
    cells = [[cell.strip() for cell in line.split("|")[1:-1]] for line in output.splitlines()]
    return [row for row in cells if row and row[0] not in ("work", "---")]


def test_a_checkpoint_with_no_photos_and_no_download(cli, trained, monkeypatch):
    monkeypatch.setattr(parts, "SEARCHED", 10)
    result = cli("benchmark", "--model", trained["word"], "--random", "--count", 10, "--repeats", 1)
    assert (result.status, result.err, len(rows(result.out))) == (0, "", 19)
    for _, ours, _, theirs, ratio, peak in rows(result.out):
        assert float(peak) > 100
        if min(float(ours), float(theirs)) > 0.05:
            assert float(ratio) == pytest.approx(float(ours) / float(theirs), rel=0.03, abs=0.01)


@pytest.mark.parametrize("kind", ["idefics3", "vit-gpt2"])
def test_a_pretrained_model(cli, tmp_path, world, kind):
    model = save_tiny_model(kind, tmp_path / "tiny")
    flags = ["--part", "stages", "--part", "goals", "--repeats", 1]
    result = cli("benchmark", "--model", model, "--photos", world, *flags)
    assert [row[2] for row in rows(result.out)][5:] == ["literal generate"] * 2


def test_too_few_photos(cli, tmp_path):
    assert "has 0 photos" in cli("benchmark", "--photos", tmp_path).err
