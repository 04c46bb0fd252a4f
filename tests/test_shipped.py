"""The shipped models, the wheel, and the examples in the manual."""

import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import rsa_caption
from rsa_caption.cli.demo import PHOTOS
from rsa_caption.training.config import load_config

ROOT = Path(__file__).parents[1]


def examples(page):
    return re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


@pytest.fixture(scope="module")
def encoder():
    try:
        rsa_caption.load().encode([PHOTOS / "cat.jpg"])
    except rsa_caption.InputError as error:
        if "cannot download" not in str(error):
            raise
        pytest.skip("needs the encoder from the hub")


@pytest.mark.parametrize("name", ["char", "word"])
def test_a_shipped_model_matches_its_config(name):
    config, captioner = load_config(ROOT / "configs" / f"{name}.toml"), rsa_caption.load(name)
    assert captioner.options == rsa_caption.Options(**config.decoding)
    assert captioner.speaker.decoder.sizes.hidden == config.model.hidden
    assert captioner.speaker.vocabulary.level == name


def test_the_other_configs_load():
    assert load_config(ROOT / "configs/adapt.toml").model.init == "word"
    halves = [load_config(path).data[0].half for path in sorted(ROOT.glob("configs/halves/*"))]
    assert halves == [2, 1, 2, 1]  # listener, speaker


def test_the_wheel_carries_models_and_photos(tmp_path):
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT]
    subprocess.run(build, check=True, capture_output=True)
    names = {
        n.removeprefix("rsa_caption/") for n in zipfile.ZipFile(*tmp_path.iterdir()).namelist()
    }
    assert names >= {"checkpoints/char.safetensors", "checkpoints/word.safetensors", "py.typed"}
    assert names >= {"evaluation/objects.txt", *(f"demo_photos/{p.name}" for p in PHOTOS.iterdir())}


@pytest.mark.usefixtures("encoder")
@pytest.mark.parametrize("model", ["char", "word"])
def test_the_demo_sees_the_cat_and_the_man(cli, model):
    result = cli("demo", "--model", model)
    _, _, cat, photographer, _ = (re.split(r"\s\s+", line) for line in result.out.splitlines())
    assert "cat" in cat[2].split()
    assert "man" in photographer[2].split()
    assert "CC0" in result.err


@pytest.mark.usefixtures("encoder")
@pytest.mark.parametrize(
    "code", [c for c in examples("README.md") + examples("docs/python.md") if "a.jpg" in c]
)
def test_examples_on_photos(code, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, photo in zip("abc", sorted(PHOTOS.glob("*.jpg")), strict=True):
        shutil.copy(photo, f"{name}.jpg")
    exec(code, {})
    assert "cat" in capsys.readouterr().out.splitlines()[0].split()


def test_the_example_speaker(capsys):
    exec(examples("docs/python.md")[1], {})
    assert capsys.readouterr().out == "red bus 0.75\nbus 0.25\n"
