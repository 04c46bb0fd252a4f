"""Commands and stopped runs that need a model which `char` or `word` once stood for."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from rsa_caption.io.storage import load_tensors, save_tensors
from rsa_caption.speakers.checkpoint import load_checkpoint
from rsa_caption.training import run
from rsa_caption.training.trainer import KIND, VERSION

RESTORE = "git restore --source f20ae98 checkpoints/word-dino.safetensors"
ADVICE = [("facebook/dinov2-small", RESTORE), ("resnet50.a1_in1k", "set it to word-cnn")]


def change_identity(changes):
    state = Path("runs/c/state.safetensors")
    tensors, description = load_tensors(state, KIND, VERSION)
    description["identity"] |= changes
    save_tensors(state, KIND, VERSION, tensors, description)


def is_refused_with(advice, result):
    return result.status == 2 and result.err.count("\n") == 1 and advice in result.err


@pytest.fixture
def adapt(cli, world, encoder_folder):
    def adapt(init):
        Path("c.toml").write_text(
            f"[[data]]\npath = '{world}/captions.csv'\n[encoder]\nfolder = '{encoder_folder}'\n"
            f"[model]\ninit = '{init}'\n[training]\nepochs = 1\n"
        )
        return cli("train", "c.toml", "--cache-dir", "cache")

    return adapt


def test_a_command_or_config_that_names_one_is_told_where_it_is(cli, world, adapt):
    assert is_refused_with(RESTORE, cli("caption", world, "--model", "word-dino"))
    assert is_refused_with(RESTORE, adapt("word-dino"))


@pytest.mark.parametrize(("encoder", "advice"), ADVICE)
def test_a_run_whose_teacher_was_word(cli, write_config, trained, monkeypatch, encoder, advice):
    spec = replace(load_checkpoint(trained["word"]).encoder, name=encoder)
    monkeypatch.setattr(run.EncoderSpec, "named", lambda **_: spec)
    config = write_config(Path("c.toml"), "char")
    config.write_text(config.read_text().replace("[model]", "[model]\nteacher = 'word'"))
    assert is_refused_with(advice, cli("train", config))


@pytest.mark.parametrize(("encoder", "advice"), ADVICE)
def test_a_run_that_began_on_word_is_told_which_model_that_was(adapt, trained, encoder, advice):
    assert adapt(trained["word"]).status == 0
    change_identity({"model.init": "word", "encoder": [encoder]})
    assert is_refused_with(advice, adapt("word"))


@pytest.mark.parametrize("old_name", ["word", "word-dino"])
def test_it_resumes_with_the_old_file_and_with_no_other(adapt, trained, old_name):
    assert adapt(trained["word"]).status == 0
    change_identity({"model.init": old_name})
    assert "different model.init" in adapt(trained["word"]).err
    result = adapt(shutil.copy(trained["word"], "word-dino.safetensors"))
    assert (result.status, "resuming" in result.err) == (0, True)
