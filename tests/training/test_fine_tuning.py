import json
import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from torch.testing import assert_close

import rsa_caption
from rsa_caption.cli import main
from rsa_caption.speakers.familiarity import Familiarity
from rsa_caption.training import trainer
from rsa_caption.training.config import DataConfig, find_config
from rsa_caption.training.corpus import encode_split, gather_examples
from rsa_caption.training.lexicon import fit_lexicon
from tests.toys import TINY_ENCODER

EXACT = "epochs = 4\nmixed_precision = false"


def fine_tuning(config):
    config.write_text(config.read_text().replace("[encoder]", "[encoder]\nfine_tune = 1"))
    return config


@pytest.fixture(scope="module")
def tuned(tmp_path_factory, write_config):
    """A run's folder. Its encoder learns fast, so that stale features could not pass for new."""
    folder = tmp_path_factory.mktemp("tuned")
    config = fine_tuning(write_config(folder / "c.toml", training=EXACT))
    flags = ["--output", folder / "run", "--cache-dir", folder / "cache", "--device", "cpu"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(trainer, "ENCODER_RATE", 1.0)
        with pytest.raises(SystemExit, match=r"^0$"):
            main(["train", str(config), *map(str, flags)])
    return folder / "run"


@pytest.fixture
def split_under(world, encoder_folder, tuned):
    """A split as captioning sees it, through the cache that holds the frozen encoder's features."""

    def split_under(model, name):
        captioner = rsa_caption.load(model, encoder=encoder_folder, device="cpu", exact=True)
        examples = gather_examples([DataConfig(path=world / "captions.csv")], 0.1)
        return encode_split(examples, name, captioner.speaker.encoder, tuned.parent / "cache")

    return split_under


def best_dev_loss(folder):
    lines = Path(folder, "log.jsonl").read_text().splitlines()
    return min(json.loads(line)["dev_loss"] for line in lines)


def test_the_checkpoint_holds_what_changed_and_only_that(tuned, encoder_folder):
    pretrained = load_file(encoder_folder / "model.safetensors")
    weights = rsa_caption.load_checkpoint(tuned).tuned_weights
    last_stage = [name for name in pretrained if name.startswith("layer4.")]
    assert weights.keys() == {name for name in last_stage if name.endswith(("weight", "bias"))}
    assert not any(torch.equal(pretrained[name].half().float(), weights[name]) for name in weights)


def test_the_loaded_model_has_the_dev_loss_that_training_measured(tuned, trained, split_under):
    model = rsa_caption.load_checkpoint(tuned)
    dev, frozen = split_under(tuned, "dev"), split_under(trained["word"], "dev")
    loss = model.loss(dev.features[dev.image], dev.captions).item()
    assert loss == pytest.approx(best_dev_loss(tuned), abs=1e-3)
    assert model.loss(frozen.features[dev.image], dev.captions) > loss + 5e-3


def test_what_comes_from_features_comes_from_the_tuned_ones(tuned, split_under):
    model, data = rsa_caption.load_checkpoint(tuned), split_under(tuned, "train")
    embeddings = model.decoder.standardise(data.features)
    assert embeddings.mean(dim=0).abs().max() < 0.05
    assert 0.8 < embeddings.std(dim=0, correction=0).max() < 1.01
    familiarity = Familiarity.of(embeddings)
    assert model.familiarity.least_cosine == pytest.approx(familiarity.least_cosine, abs=0.01)
    lexicon = fit_lexicon(model.vocabulary.words, data, embeddings)
    coloured = [lexicon.entry(word) for word in ("red", "blue", "ball", "flag")]
    found, expected = (each.evidence(embeddings)[:, coloured] for each in (model.lexicon, lexicon))
    assert_close(found, expected, atol=0.03, rtol=0)


def test_other_tuned_weights_make_another_model(tuned, encoder_folder, tmp_path):
    model = rsa_caption.load_checkpoint(tuned)
    next(iter(model.tuned_weights.values())).add_(1)
    rsa_caption.save_checkpoint(model, tmp_path / "model.safetensors")
    one, other = (rsa_caption.load(at, encoder=encoder_folder).speaker for at in (tuned, tmp_path))
    assert one.digest != other.digest
    assert one.encoder.signature != other.encoder.signature


@pytest.mark.parametrize("stop_at", [3, 6])
def test_a_stopped_fine_tuning_ends_as_an_unbroken_one(stop_at, train, write_config, monkeypatch):
    config = fine_tuning(write_config(Path("c.toml"), training="epochs = 2\nsave_every = 2"))
    train(config, "whole")
    step = trainer.Trainer.step

    def step_then_stop(self, *arguments):
        step(self, *arguments)
        if self.steps == stop_at + 1:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(trainer.Trainer, "step", step_then_stop)
        assert train(config, "stopped").status == 130
    assert f"resuming at step {stop_at // 2 * 2} " in train(config, "stopped").err
    for name in ("model.safetensors", "log.jsonl", "state.safetensors"):
        assert Path("stopped", name).read_bytes() == Path("whole", name).read_bytes()
    frozen = write_config(Path("c.toml"), training="epochs = 2")
    assert "different encoder.fine_tune" in train(frozen, "stopped").err


@pytest.mark.parametrize("more", [0, 2])
def test_adapting_a_tuned_model_starts_from_its_encoder(
    more, train, tuned, world, encoder_folder, split_under
):
    Path("c.toml").write_text(
        f"[[data]]\npath = '{world}/captions.csv'\n[model]\ninit = '{tuned}'\n"
        f"[encoder]\nfolder = '{encoder_folder}'\nfine_tune = {more}\n"
        "[objective]\nname = 'self-critical'\n[training]\nepochs = 1\nmixed_precision = false\n"
    )
    assert train("c.toml", "run").status == 0
    before, after = (rsa_caption.load_checkpoint(each) for each in (tuned, "run"))
    stages = {name.split(".")[0] for name in after.tuned_weights}
    assert stages == ({"layer3", "layer4"} if more else {"layer4"})
    for name, weight in before.tuned_weights.items():
        assert_close(after.tuned_weights[name], weight, atol=2e-3 if more else 0, rtol=0)
    dev = split_under("run", "dev")
    loss = after.loss(dev.features[dev.image], dev.captions).item()
    assert loss == pytest.approx(best_dev_loss("run"), abs=3e-3)


def test_a_teacher_of_tuned_features_is_refused_for_frozen_ones(train, write_config, tuned):
    config = write_config(Path("c.toml"), "char")
    config.write_text(config.read_text().replace("[model]", f"[model]\nteacher = '{tuned}'"))
    assert "of the same encoder" in train(config, "run").err


def test_the_minimal_config_trains_a_cnn_and_a_character_lstm(cli, world, encoder_folder):
    """As it ships, but for a smaller ResNet, which is fine-tuned."""
    text = find_config(Path("minimal")).read_text().replace("fine_tune = 0", "fine_tune = 1")
    Path("minimal.toml").write_text(text.replace('"resnet18.a1_in1k"', f'"{TINY_ENCODER}"'))
    Path("mine").mkdir()
    for shift in range(2):
        shutil.copy(world / f"red_ball_{shift}.png", "mine")
        Path(f"mine/red_ball_{shift}.txt").write_text("A red ball.")
    flags = ["--encoder", encoder_folder, "--cache-dir", "cache", "--device", "cpu"]
    assert cli("train", "minimal.toml", "--data", "mine", *flags).status == 0
    lines = Path("runs/minimal/log.jsonl").read_text().splitlines()
    assert json.loads(lines[-1])["train_loss"] < json.loads(lines[0])["train_loss"]
    model = rsa_caption.load_checkpoint("runs/minimal")
    assert (model.vocabulary.level, bool(model.tuned_weights)) == ("char", True)
    assert cli("caption", "mine", "--model", "runs/minimal", *flags).status == 0
