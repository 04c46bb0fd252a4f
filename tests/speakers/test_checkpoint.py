import os
import pickle
from dataclasses import replace

import pytest
import torch
from safetensors.torch import save_file

from rsa_caption import InputError, Options
from rsa_caption.io.storage import load_tensors, save_tensors
from rsa_caption.speakers.checkpoint import KIND, VERSION, load_checkpoint, save_checkpoint
from tests.toys import random_checkpoint


@pytest.fixture
def path(tmp_path):
    save_checkpoint(random_checkpoint(), tmp_path / "model.safetensors")
    return tmp_path / "model.safetensors"


@pytest.mark.parametrize("level", ["char", "word"])
def test_one_file_holds_everything(level, tmp_path):
    saved = random_checkpoint(level, words=["café", "バス"])
    saved = replace(saved, options=Options(alpha=2.5, prior=0.3, prefix="café"))
    save_checkpoint(saved, tmp_path / "a")
    loaded = load_checkpoint((tmp_path / "a").rename(tmp_path / "b"))
    assert (loaded.encoder, loaded.options) == (saved.encoder, saved.options)
    assert loaded.vocabulary.symbols == saved.vocabulary.symbols
    assert loaded.vocabulary.words == saved.vocabulary.words
    for name, weight in saved.decoder.state_dict().items():
        assert torch.equal(loaded.decoder.state_dict()[name], weight.half().float())


@pytest.mark.parametrize("keep", [0, 5, 100, -1])
def test_a_truncated_file_is_called_truncated(path, keep):
    path.write_bytes(path.read_bytes()[:keep])
    with pytest.raises(InputError, match="truncated"):
        load_checkpoint(path)


@pytest.mark.parametrize("write", [torch.save, lambda what, to: to.write_bytes(pickle.dumps(what))])
def test_a_pickle_is_refused_unopened(path, write):
    class Marker:
        def __reduce__(self):
            return os.mkdir, (str(path.parent / "unpickled"),)

    write(Marker(), path)
    with pytest.raises(InputError, match="is a pickle"):
        load_checkpoint(path)
    assert not (path.parent / "unpickled").exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": VERSION + 1}, "newer format"),
        ({"kind": "training state"}, "not an rsa-caption checkpoint"),
        ({"level": "syllable"}, "level is missing or invalid"),
        ({"options": {"beam": 0}}, "options is missing or invalid"),
        ({"symbols": ["x", "y", "z"]}, "weights do not fit"),
    ],
)
def test_a_description_that_does_not_fit_says_how(path, change, message):
    weights, description = load_tensors(path, KIND, VERSION)
    save_tensors(path, KIND, VERSION, weights, description | change)
    with pytest.raises(InputError, match=message):
        load_checkpoint(path)


def test_other_files_are_told_apart(path):
    save_file({"weight": torch.ones(1)}, path)
    with pytest.raises(InputError, match="not an rsa-caption checkpoint"):
        load_checkpoint(path)
    path.write_text("some notes on the model")
    with pytest.raises(InputError, match="not a safetensors file"):
        load_checkpoint(path)
    with pytest.raises(InputError, match="not char, word, smolvlm, a hub id, or a file"):
        load_checkpoint("chars")


def test_a_failed_save_leaves_the_last_checkpoint(path, monkeypatch):
    def disk_full(_):
        raise OSError("No space left on device")

    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(OSError, match="No space"):
        save_checkpoint(random_checkpoint(seed=1), path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]
