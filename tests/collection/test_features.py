import shutil

import pytest
import torch

from rsa_caption.collection.features import encode_images
from rsa_caption.speakers.encoder import Encoder, EncoderSpec
from tests.toys import TINY_ENCODER, drawing


class Counting(Encoder):
    encoded = 0

    def __call__(self, pictures):
        self.encoded += len(pictures)
        return super().__call__(pictures)


@pytest.fixture
def encoder(encoder_folder):
    spec = EncoderSpec.named(TINY_ENCODER, 1, 48, encoder_folder)
    return Counting(spec, torch.device("cpu"), encoder_folder)


def test_the_cache_goes_by_content_and_mends_itself(encoder, tmp_path):
    def encode(name):
        return encode_images(encoder, [tmp_path / name], tmp_path / "cache").features[0]

    drawing("red", "ball").save(tmp_path / "a.png")
    first = encode("a.png")
    shutil.copy(tmp_path / "a.png", tmp_path / "b.png")
    assert torch.equal(encode("b.png"), first)
    assert encoder.encoded == 1

    (entry,) = tmp_path.glob("cache/**/*.safetensors")
    entry.write_bytes(entry.read_bytes()[:-9])
    assert torch.equal(encode("a.png"), first)
    assert encoder.encoded == 2

    drawing("blue", "ball").save(tmp_path / "a.png")
    assert not torch.equal(encode("a.png"), first)


def test_a_cache_that_cannot_be_written_only_warns(encoder, world, tmp_path, caplog):
    (tmp_path / "file").touch()
    encoded = encode_images(encoder, sorted(world.glob("*.png")), tmp_path / "file")
    assert len(encoded.features) == 32
    assert caplog.text.count("features are not cached") == 1
