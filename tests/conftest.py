import logging
from types import SimpleNamespace

import pytest
import timm
import torch
from hypothesis import settings
from safetensors.torch import save_file

from rsa_caption.cli import main
from tests.toys import TINY_ENCODER, drawing

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
torch.set_num_threads(1)  # the test models are too small to gain from more


@pytest.fixture(autouse=True)
def fresh_logger():
    yield
    logging.getLogger("rsa_caption").handlers.clear()
    logging.getLogger("rsa_caption").setLevel(logging.NOTSET)


@pytest.fixture(scope="session")
def encoder_folder(tmp_path_factory):
    """A tiny CNN with random weights, so that nothing is downloaded."""
    folder = tmp_path_factory.mktemp("encoder")
    torch.manual_seed(0)
    save_file(timm.create_model(TINY_ENCODER).state_dict(), folder / "model.safetensors")
    return folder


@pytest.fixture(scope="session")
def world(tmp_path_factory):
    """Drawings whose captions always name the shape, and the colour one time in four."""
    folder = tmp_path_factory.mktemp("world")
    rows = ["image,caption,split"]
    for colour in ("red", "blue"):
        for shape in ("ball", "flag"):
            for shift in range(8):
                name, split = f"{colour}_{shape}_{shift}.png", "dev" if shift == 3 else "train"
                drawing(colour, shape, shift).save(folder / name)
                captions = [*[f"A {shape}."] * 3, f"A {colour} {shape}."]
                rows += [f"{name},{caption},{split}" for caption in captions]
    (folder / "captions.csv").write_text("\n".join(rows))
    return folder


@pytest.fixture(scope="session")
def write_config(world, encoder_folder):
    def write(path, level="word", training="epochs = 30\npatience = 30", more=""):
        path.write_text(
            f"[[data]]\npath = '{world}/captions.csv'\n"
            f"[encoder]\nname = '{TINY_ENCODER}'\nfolder = '{encoder_folder}'\n"
            "size = 48\nstages = 3\n"
            f"[model]\nlevel = '{level}'\nsummary = 16\nembedding = 16\nhidden = 32\n"
            f"[training]\nbatch_size = 28\nlearning_rate = 0.01\n{training}\n{more}"
        )
        return path

    return write


@pytest.fixture(scope="session")
def trained(tmp_path_factory, write_config):
    """The path of a model of each level, trained on the drawings by the real command."""
    folder, models = tmp_path_factory.mktemp("trained"), {}
    for level in ("char", "word"):
        config = write_config(folder / f"{level}.toml", level, more="[decoding]\nalpha = 4")
        args = ["--output", folder / level, "--cache-dir", folder / "cache", "--device", "cpu"]
        with pytest.raises(SystemExit, match=r"^0$"):
            main(["train", str(config), *map(str, args)])
        models[level] = folder / level / "model.safetensors"
    return models


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs the command in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*args):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(arg) for arg in args])
        out, err = capsys.readouterr()
        return SimpleNamespace(status=stop.value.code, out=out, err=err)

    return run
