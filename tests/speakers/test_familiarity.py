from dataclasses import replace
from pathlib import Path

import pytest
import torch
from PIL import Image

import rsa_caption
from rsa_caption.collection.output import Output
from rsa_caption.collection.review.desk import Desk
from rsa_caption.io.storage import load_tensors, save_tensors
from rsa_caption.speakers.checkpoint import COMPONENTS, KIND, VERSION, save_checkpoint
from rsa_caption.speakers.familiarity import FALSE_ALARMS, Familiarity
from tests.helpers import records
from tests.toys import drawing, random_checkpoint, random_features


def around(centres, count):
    return centres[torch.randint(len(centres), (count,))] + 0.6 * torch.randn(count, 64)


@pytest.mark.parametrize("count", [60, 3_000])
def test_new_photos_of_known_kinds_pass_and_other_kinds_do_not(count):
    torch.manual_seed(0)
    known, others = torch.randn(3, 64), torch.randn(20, 64)
    summary = Familiarity.of(around(known, count))
    assert summary.is_unfamiliar(around(known, 2_000)).float().mean() < 3 * FALSE_ALARMS
    assert summary.is_unfamiliar(around(others, 500)).all()


def test_too_few_photos_give_no_summary():
    assert Familiarity.of(torch.randn(19, 8)) is None


def test_identical_photos_give_a_finite_summary():
    summary = Familiarity.of(torch.zeros(30, 8))
    assert summary.components.isfinite().all()
    assert not summary.is_unfamiliar(torch.zeros(1, 8)).any()


def test_a_summary_of_the_wrong_shape_is_refused(tmp_path):
    path = tmp_path / "model.safetensors"
    summary = Familiarity.of(random_features(30))
    save_checkpoint(replace(random_checkpoint(), familiarity=summary), path)
    weights, description = load_tensors(path, KIND, VERSION)
    save_tensors(path, KIND, VERSION, weights | {COMPONENTS: torch.ones(2, 3)}, description)
    with pytest.raises(rsa_caption.InputError, match="is damaged: its weights do not fit"):
        rsa_caption.load(path)


def test_the_command_marks_a_strange_photo_and_gives_advice(cli, trained, encoder_folder):
    Path("photos").mkdir()
    drawing("red", "ball", 2).save("photos/ball.png")
    drawing("blue", "flag", 2).save("photos/flag.png")
    flags = ["--model", trained["word"], "--encoder", encoder_folder, "--cache-dir", "cache"]
    assert "alt-text" not in cli("caption", "photos", *flags).err

    Image.new("RGB", (48, 48), "green").save("photos/lawn.png")
    result = cli("caption", "photos", *flags, "--format", "jsonl")
    ball, flag, lawn = records(result.out)
    assert ["unfamiliar" in each["review"] for each in (ball, flag, lawn)] == [False, False, True]
    assert (result.status, lawn["distinct"]) == (0, False)
    assert "1 of 3" in result.err.splitlines()[-2]
    assert "--preset alt-text" in result.err.splitlines()[-2]
    false = round(3 - ball["chance_true"] - flag["chance_true"])
    assert result.err.endswith(f"expect as many as {false} to hold a false detail\n")
    for _ in range(2):  # the second run has nothing to do
        assert "--preset alt-text" in cli("caption", "photos", *flags, "--output", "out.csv").err
    with Output.for_reading(Path("out.csv")) as output:
        items = Desk(output).items()["items"]
    assert [item["chance"] is None for item in items] == [False, False, True]
