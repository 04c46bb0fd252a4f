"""The shipped models, the demo and the wheel."""

import csv
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import torch
from PIL import Image

import rsa_caption
from rsa_caption.cli import demo
from rsa_caption.decoding.likelihood import log_likelihoods
from rsa_caption.speakers.checkpoint import load_checkpoint
from rsa_caption.speakers.names import SHIPPED
from rsa_caption.training.config import load_config
from rsa_caption.training.corpus import gather_examples
from tests.toy_flickr8k import write_flickr8k
from tests.toys import PHOTOS

ROOT = Path(__file__).parents[1]


def read_csv(path):
    return list(csv.DictReader(path.read_text("utf-8").splitlines()))


@pytest.fixture(scope="module")
def encoder():
    try:
        rsa_caption.load().encode([PHOTOS / "cat.jpg"])
    except rsa_caption.InputError as error:
        if "cannot download" not in str(error):
            raise
        pytest.skip("needs the encoder from the hub")


@pytest.mark.parametrize("name", SHIPPED)
def test_a_shipped_model_matches_its_config(name):
    (path,) = (ROOT / "configs").rglob(f"{name}.toml")
    config, captioner = load_config(path), rsa_caption.load(name)
    assert captioner.options == rsa_caption.Options(**config.decoding)
    assert captioner.speaker.decoder.sizes.hidden == config.model.hidden
    assert captioner.speaker.encoder.spec.name == config.encoder.name
    assert name.startswith(captioner.speaker.vocabulary.level)


def test_the_clothing_captions_are_of_training_photos_that_the_script_prepares():
    prepared = (ROOT / "scripts/clothing_names.txt").read_text().split()
    captioned = [row["image"] for row in read_csv(ROOT / "configs/clothing-captions.csv")]
    assert set(captioned) <= {name for name in prepared if name.startswith("train/")}
    assert len(set(captioned)) == len(captioned) == 400


@pytest.mark.parametrize("level", ["char", "word"])
def test_speaker_and_listener_train_on_opposite_halves(level, tmp_path):
    photos = write_flickr8k(tmp_path)

    def training_photos(role):
        config = load_config(ROOT / f"configs/halves/{level}-{role}.toml", tmp_path)
        examples = gather_examples(config.data, config.training.dev_share)
        return {example.image.name for example in examples if example.split == "train"}

    speaker, listener = training_photos("speaker"), training_photos("listener")
    assert len(speaker) == len(listener)
    assert sorted([*speaker, *listener]) == sorted(photos["train"])


@pytest.mark.usefixtures("encoder")
def test_the_adapting_config_teaches_the_word_model_a_new_word(cli):
    Path("photos").mkdir()
    for photo in PHOTOS.glob("*.jpg"):
        Path(shutil.copy(photo, "photos")).with_suffix(".txt").write_text("a zorblax")
    config = ROOT / "configs/adapt.toml"
    result = cli("train", config, "--data", "photos", "--output", "run", "--cache-dir", "cache")
    assert result.status == 0
    shipped, adapted = (load_checkpoint(name).vocabulary.words for name in ("word", "run"))
    assert adapted == [*shipped, "zorblax"]


@pytest.mark.usefixtures("encoder")
@pytest.mark.parametrize("name", ["char", "word"])
def test_pragmatic_captions_tell_look_alikes_apart_better_than_literal_ones(name):
    photo = Image.open(PHOTOS / "photographer.jpg").convert("RGB")
    width, height = photo.size
    boxes = [(0, 0, 1, 1), (0.15, 0.1, 0.65, 0.5), (0, 0.4, 0.7, 1), (0.3, 0.1, 1, 0.9)]
    crops = [photo.crop((a * width, b * height, c * width, d * height)) for a, b, c, d in boxes]
    captioner = rsa_caption.load(name, device="cpu", exact=True)
    features = captioner.encode(crops)
    everyone = [range(len(crops))] * len(crops)

    def search(options):
        """The captions, and the log-probability that the listener gives to each one's crop."""
        found = rsa_caption.decode(captioner.speaker, features, options=options)
        texts = [best.text for (best,) in found]
        scores = torch.stack(log_likelihoods(captioner.speaker, features, everyone, texts))
        return texts, scores.log_softmax(dim=1).diagonal()

    pragmatic, pragmatic_belief = search(captioner.options)
    literal, literal_belief = search(captioner.options_with(method="literal"))
    changed = [n for n in range(len(crops)) if pragmatic[n] != literal[n]]
    assert changed
    assert pragmatic_belief[changed].mean() > literal_belief[changed].mean()


def test_the_wheel_carries_models_and_photos(tmp_path):
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT]
    subprocess.run(build, check=True, capture_output=True)
    names = {
        n.removeprefix("rsa_caption/") for n in zipfile.ZipFile(*tmp_path.iterdir()).namelist()
    }
    assert names >= {"checkpoints/char.safetensors", "checkpoints/word.safetensors", "py.typed"}
    assert names >= {"evaluation/objects.txt", "configs/adapt.toml"}
    assert names >= {f"demo_photos/{path.name}" for path in demo.PHOTOS.iterdir()}


@pytest.mark.usefixtures("encoder")
def test_the_demo_names_what_differs(cli):
    result = cli("demo", "--report", "demo.html")
    rows = [re.split(r"\s\s+", line) for line in result.out.splitlines()[2:]]
    # Only the plain white shirt has a note: its caption fits the striped one too.
    assert [len(row) for row in rows] == [5, 4, 4, 4, 4]
    pragmatic = [row[3] for row in rows]
    details = ["white long-sleeved", "striped", "pink", "white short-sleeved", "plaid"]
    for caption, detail in zip(pragmatic, details, strict=True):
        assert detail in caption
    assert pragmatic[1] in Path("demo.html").read_text("utf-8")
    assert "CC0" in result.err


@pytest.mark.usefixtures("encoder")
def test_the_demo_takes_another_model(cli):
    result = cli("demo", "--model", "char")
    _, _, *rows = (re.split(r"\s\s+", line) for line in result.out.splitlines())
    assert ["shirt" in row[3].split() for row in rows] == [True] * 5
    assert result.out != cli("demo").out
