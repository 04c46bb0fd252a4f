"""Training runs that a released version wrote must resume. Never regenerate or edit their files.

Release 38e9e14 ran each config of tests/frozen/run-v1-* twice on the inputs that are built here.
One run was stopped in the middle of its second epoch, and left the state. The other went on to the
end, and left the log. The finished word model is the char model's teacher.

run-v1-tuned.* were made in the same way, by the release that added fine-tuning. The finished model
is word-v4-tuned. The files that hold a stage of the encoder are compressed.
"""

import gzip
import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import timm
import torch
from safetensors.torch import save_file

import rsa_caption
from rsa_caption.io.storage import load_tensors
from rsa_caption.speakers.lstm import LSTMDecoder, LSTMSizes
from rsa_caption.training.config import load_config
from rsa_caption.training.corpus import Split
from rsa_caption.training.trainer import KIND, VERSION, Trainer
from tests.toys import TINY_ENCODER, drawing, random_checkpoint

FROZEN = Path(__file__).parents[1] / "frozen"


def write_inputs():
    """The encoder's hash is part of a run's identity, so its weights are not random."""
    weights = {}
    for name, tensor in timm.create_model(TINY_ENCODER).state_dict().items():
        if tensor.ndim > 1:
            pattern = torch.arange(tensor.numel()) ** 2 % 251 - 125
            weights[name] = (pattern / 2048).view(tensor.shape)
        elif name.endswith(("weight", "running_var")):
            weights[name] = torch.ones_like(tensor)
        else:
            weights[name] = torch.zeros_like(tensor)
    Path("encoder").mkdir()
    save_file(weights, "encoder/model.safetensors")
    lines = ["image,caption"]
    for colour in ("red", "blue"):
        for shape in ("ball", "flag"):
            name = f"{colour}_{shape}.png"
            drawing(colour, shape).save(name)
            lines += [f"{name},A {shape}.", f"{name},A {colour} {shape}."]
    Path("captions.csv").write_text("\n".join(lines))


def epochs(log):
    return [json.loads(line) for line in Path(log).read_text().splitlines()]


@pytest.fixture
def resume(cli):
    write_inputs()
    for path in FROZEN.glob("run-v1-*"):
        shutil.copy(path, ".")
    shutil.copytree(FROZEN / "outputs/38e9e14/photos", "photos")
    for path in FROZEN.glob("*-tuned*.gz"):
        Path(path.stem).write_bytes(gzip.decompress(path.read_bytes()))

    def resume(level):
        Path("run").mkdir()
        shutil.copy(f"run-v1-{level}.state.safetensors", "run/state.safetensors")
        flags = ["--output", "run", "--cache-dir", "cache", "--device", "cpu"]
        return cli("train", f"run-v1-{level}.toml", *flags)

    return resume


@pytest.mark.parametrize(
    ("level", "step"), [("word", "4 of 9"), ("char", "4 of 9"), ("tuned", "3 of 6")]
)
def test_a_stopped_run_ends_as_it_would_have_in_its_own_release(resume, level, step):
    result = resume(level)
    assert result.status == 0
    assert f"resuming at step {step}" in result.err
    expected = epochs(f"run-v1-{level}.log.jsonl")
    for found, record in zip(epochs("run/log.jsonl"), expected, strict=True):
        assert found["train_loss"] == pytest.approx(record["train_loss"], abs=1e-3)
        assert found["dev_loss"] == pytest.approx(record["dev_loss"], abs=1e-3)


def test_a_fine_tuned_checkpoint_still_gives_its_own_features(resume):
    captioner = rsa_caption.load("word-v4-tuned.safetensors", encoder="encoder", exact=True)
    total = captioner.encode(["photos/red.png"]).sum().item()
    assert total == pytest.approx(0.0136, abs=2e-4)  # the frozen encoder gives 0.0003


def test_it_is_refused_for_other_captions(resume):
    table = Path("captions.csv")
    table.write_text(table.read_text().replace("ball.\n", "bell.\n"))
    assert "holds a run with different data" in resume("word").err


def test_the_earliest_config_state_and_log_still_open():
    """Their encoder was not kept, so this cannot check the identity. The tests above do."""
    config = load_config(FROZEN / "config-v1.toml")
    path = FROZEN / "state-v1.safetensors"
    _, description = load_tensors(path, KIND, VERSION)
    _, symbols, *sizes = description["identity"]["model"]
    decoder = LSTMDecoder(symbols, LSTMSizes(*sizes))
    model = replace(random_checkpoint(), decoder=decoder)
    data = Split(["a"], torch.tensor([0]), torch.zeros(1, sizes[0]), paths=[], digests=[])
    trainer = Trainer(model, config.training, data, torch.device("cpu"))
    trainer.resume(path)
    assert trainer.steps == 4
    assert trainer.records == epochs(FROZEN / "log-v1.jsonl")
