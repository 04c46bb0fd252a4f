import itertools
import json
import math
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from matplotlib.figure import Figure
from PIL import Image

import rsa_caption
from rsa_caption.io.outputs import locked
from rsa_caption.io.storage import load_tensors, save_tensors
from rsa_caption.speakers.checkpoint import load_checkpoint
from rsa_caption.training import trainer
from tests.toys import drawing

SCRIPT = Path(__file__).parents[2] / "scripts" / "train.py"
COMMON = ["--cache-dir", "cache", "--device", "cpu"]


def outcome(folder):
    return [Path(folder, name).read_bytes() for name in ("model.safetensors", "log.jsonl")]


def history(folder):
    return [json.loads(line) for line in Path(folder, "log.jsonl").read_text().splitlines()]


def test_dev_loss_nears_the_entropy_of_the_captions(trained):
    entropy = -(0.75 * math.log(0.75) + 0.25 * math.log(0.25)) / 3.25  # 3.25 symbols a caption
    log = history(trained["word"].parent)
    assert entropy <= min(record["dev_loss"] for record in log) < entropy + 0.05
    assert log[-1]["samples"]["red_ball_3.png"] == "a ball"


@pytest.mark.parametrize("writes", range(1, 14))
def test_a_run_stopped_after_any_write_resumes_exactly(writes, train, write_config, monkeypatch):
    config = write_config(Path("c.toml"), training="epochs = 2\nsave_every = 3")
    train(config, "whole")
    replace, count = Path.replace, itertools.count(1)

    def replace_then_stop(source, target):
        replace(source, target)
        if next(count) == writes:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", replace_then_stop)
        assert train(config, "stopped").status == 130
    assert train(config, "stopped").status == 0
    assert outcome("stopped") == outcome("whole")
    assert not list(Path("stopped").glob("*.old*"))


def test_a_killed_process_leaves_a_good_checkpoint_and_resumes(train, write_config):
    config = write_config(Path("c.toml"), training="epochs = 40\npatience = 40\nsave_every = 1")
    train(config, "whole")
    command = [sys.executable, SCRIPT, config, "--output", "killed", *COMMON]
    with subprocess.Popen(command, env=os.environ | {"OMP_NUM_THREADS": "1"}) as process:
        while process.poll() is None and not Path("killed/log.jsonl").exists():
            time.sleep(0.005)
        process.kill()
    assert len(history("killed")) < 40
    assert load_checkpoint("killed").vocabulary.level == "word"
    assert "resuming at step" in train(config, "killed").err
    assert outcome("killed") == outcome("whole")


def test_other_settings_do_not_overwrite_a_run(train, write_config):
    train(write_config(Path("c.toml"), training="epochs = 1"), "run")
    before = outcome("run")
    result = train(write_config(Path("c.toml"), training="epochs = 1\nseed = 5"), "run")
    assert result.status == 2
    assert "different training.seed" in result.err
    Path("run/state.safetensors").unlink()
    assert "no run to resume" in train("c.toml", "run").err
    assert outcome("run") == before


@pytest.fixture
def own_photos(cli, write_config, world):
    """A config for the folder `mine`, which holds drawings with text files."""
    Path("mine").mkdir()
    for shift in range(4):
        drawing("red", "ball", shift).save(f"mine/{shift}.png")
        Path(f"mine/{shift}.txt").write_text("a ball")
    config = write_config(Path("c.toml"), training="epochs = 1")
    config.write_text(config.read_text().replace(f"{world}/captions.csv", "mine"))
    return config


def test_replaced_photos_are_refused_and_moved_ones_are_not(train, own_photos):
    train(own_photos, "run")
    shutil.move("mine", "moved")
    own_photos.write_text(own_photos.read_text().replace("'mine'", "'moved'"))
    assert train(own_photos, "run").status == 0
    drawing("blue", "flag").save("moved/2.png")
    result = train(own_photos, "run")
    assert (result.status, "run with different photos" in result.err) == (2, True)


def test_a_run_of_the_first_release_goes_on_without_subfolders(train, own_photos):
    train(own_photos, "run")
    state = Path("run/state.safetensors")
    tensors, description = load_tensors(state, trainer.KIND, trainer.VERSION)
    del description["identity"]["photos"], description["identity"]["data.flat"]
    save_tensors(state, trainer.KIND, trainer.VERSION, tensors, description)
    Path("run/.rsa-caption.json").unlink()
    shutil.copytree("mine", "more")
    shutil.move("more", "mine")
    for _ in range(2):
        assert "resuming at step" in train(own_photos, "run").err
    assert not list(Path("run").glob("*.old*"))
    assert "7 captions of 7 images" in train(own_photos, "new run").err


def test_two_trainings_cannot_share_a_folder(train, own_photos):
    Path("run").mkdir()
    with locked(Path("run/state.safetensors")):
        result = train(own_photos, "run")
    assert (result.status, "another run is writing" in result.err) == (2, True)


def test_a_strangers_log_and_a_swapped_model_are_kept(train, own_photos, trained):
    Path("run").mkdir()
    Path("run/log.jsonl").write_text("mine")
    assert "kept as log.jsonl.old" in train(own_photos, "run").err
    assert Path("run/log.jsonl.old").read_text() == "mine"
    shutil.copy(trained["char"], "run/model.safetensors")
    train(own_photos, "run")
    assert Path("run/model.safetensors.old").read_bytes() == trained["char"].read_bytes()


def test_new_decoding_defaults_reach_a_finished_run(train, write_config):
    train(write_config(Path("c.toml"), training="epochs = 1"), "run")
    train(write_config(Path("c.toml"), training="epochs = 1", more="[decoding]\nbeam = 2"), "run")
    assert load_checkpoint("run").options.beam == 2
    assert len(history("run")) == 1


def test_early_stopping_keeps_the_best_epoch(train, write_config, monkeypatch):
    losses, biases = iter([3.0, 1.0, 2.0, 1.5]), []

    def scripted(self, batches):
        biases.append(self.model.decoder.bias.detach().half().float())
        return next(losses)

    monkeypatch.setattr(trainer.Trainer, "evaluate", scripted)
    said = train(write_config(Path("c.toml"), training="epochs = 9\npatience = 2"), "run").err
    assert len(history("run")) == 4
    assert "stopped after epoch 4: 2 epoch(s) brought no better dev score" in said
    assert "raise training.patience" in said
    assert "kept epoch 2, which has the best dev loss: 1.000" in said
    assert torch.equal(load_checkpoint("run").decoder.bias, biases[1])


def test_a_finished_run_goes_on_when_epochs_is_raised(train, write_config):
    said = train(write_config(Path("c.toml"), training="epochs = 2"), "run").err
    assert "stopped after epoch 2: it was the last. To go on, raise training.epochs" in said
    before = history("run")
    said = train(write_config(Path("c.toml"), training="epochs = 4"), "run").err
    assert "resuming at step 8 of 16" in said
    assert "kept epoch 4" in said
    assert history("run")[:2] == before
    assert history("run")[3]["dev_loss"] < before[1]["dev_loss"]
    lowered = train(write_config(Path("c.toml"), training="epochs = 3"), "run")
    assert "different training.epochs" in lowered.err


@pytest.fixture
def curves(monkeypatch):
    """The figures that have been saved."""
    figures, savefig = [], Figure.savefig

    def noting(figure, *arguments, **options):
        figures.append(figure)
        savefig(figure, *arguments, **options)

    monkeypatch.setattr(Figure, "savefig", noting)
    return figures


def test_the_curves_show_the_log_and_the_kept_epoch(train, write_config, curves):
    train(write_config(Path("c.toml"), training="epochs = 3\nbest_by = 'cider'"), "run")
    (figure,) = curves
    drawn = {line.get_label(): list(line.get_ydata()) for a in figure.axes for line in a.lines}
    for label, key in [("train", "train_loss"), ("dev", "dev_loss"), ("CIDEr-D", "dev_cider")]:
        assert drawn[label] == [record[key] for record in history("run")]
    assert f"kept: epoch {torch.tensor(drawn['CIDEr-D']).argmax() + 1}" in drawn
    with Image.open("run/curves.png") as picture:
        assert (picture.format, picture.size) == ("PNG", (2700, 960))


@pytest.mark.parametrize("level", ["char", "word"])
def test_adapting_learns_new_words_and_accents(level, train, trained, encoder_folder):
    Path("mine").mkdir()
    for shift in range(8):
        for shape, text in [("ball", "A Piñata."), ("flag", "A flag.")]:
            drawing("red", shape, shift).save(f"mine/{shape}{shift}.png")
            Path(f"mine/{shape}{shift}.txt").write_text(text, encoding="utf-8")
    Path("mine/broken.png").touch()
    Path("mine/broken.txt").write_text("A flag.")
    Path("c.toml").write_text(
        f"[[data]]\npath = 'mine'\n[encoder]\nfolder = '{encoder_folder}'\n"
        f"[model]\ninit = '{trained[level]}'\n"
        "[training]\nepochs = 20\nbatch_size = 4\nlearning_rate = 0.01\n"
    )
    assert "skipped 1 unreadable" in train("c.toml", "run").err
    adapted = rsa_caption.load("run", encoder=encoder_folder, device="cpu")
    assert adapted.caption([drawing("red", "ball")])[0].text == "a piñata"
    assert "blue" in adapted.speaker.vocabulary.words
    assert adapted.options.alpha == 4


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_mixed_precision_learns_and_resumes(dtype, train, write_config, monkeypatch):
    """Emulated, so that any processor runs it."""
    monkeypatch.setattr(trainer, "mixed_precision", lambda device: dtype)
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)
    config = write_config(Path("c.toml"), training="epochs = 15\npatience = 15")
    assert train(config, "run").status == 0
    assert history("run")[-1]["dev_loss"] < 0.3
    assert "resuming at step 60" in train(config, "run").err
