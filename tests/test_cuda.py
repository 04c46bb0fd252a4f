"""These need a GPU, and no download."""

import json
from pathlib import Path

import pytest
import torch

import rsa_caption
from rsa_caption import Options, decode
from tests.helpers import assert_same
from tests.toys import drawing, random_features, random_speaker

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


@pytest.mark.parametrize("level", ["char", "word"])
@pytest.mark.parametrize("belief", ["carried", "reset"])
def test_the_search_gives_the_cpus_captions(level, belief):
    features, trials = random_features(5), [[0, 1, 2, 3], [4], [2, 0]]
    options = Options(alpha=2, belief=belief, max_length=20, n_best=3, prefix="a", cutoff=0.01)
    found = decode(random_speaker(level, device="cuda"), features.cuda(), trials, options)
    assert_same(found, decode(random_speaker(level), features, trials, options))


def test_training_in_mixed_precision_then_captioning(cli, write_config, encoder_folder):
    config = write_config(Path("c.toml"))
    assert cli("train", config, "--device", "cuda", "--cache-dir", "cache").status == 0
    assert json.loads(Path("runs/c/log.jsonl").read_text().splitlines()[-1])["dev_loss"] < 0.25
    captioner = rsa_caption.load("runs/c", device="cuda", encoder=encoder_folder)
    captions = captioner.caption([drawing("red", "ball"), drawing("blue", "ball")], alpha=4)
    assert [caption.text for caption in captions] == ["a red ball", "a blue ball"]
