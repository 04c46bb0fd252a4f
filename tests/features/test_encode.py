import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from rsa_caption.features.encode import encode_all, encode_images
from rsa_caption.features.timm_encoder import EncoderSpec, TimmEncoder
from tests.test_devices import OUT_OF_MEMORY
from tests.toys import TINY_ENCODER, drawing


class Counting(TimmEncoder):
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

    (entry,) = tmp_path.glob("cache/*/*/*/*")
    for damaged in (entry.read_bytes()[:-9], entry.read_bytes()[:-4] + b"flip", b""):
        entry.write_bytes(damaged)
        assert torch.equal(encode("a.png"), first)
    assert encoder.encoded == 4

    drawing("blue", "ball").save(tmp_path / "a.png")
    assert not torch.equal(encode("a.png"), first)


def test_a_cache_that_cannot_be_written_only_warns(encoder, world, tmp_path, caplog):
    (tmp_path / "file").touch()
    encoded = encode_images(encoder, sorted(world.glob("*.png")), tmp_path / "file")
    assert len(encoded.features) == 32
    assert caplog.text.count("features are not cached") == 1


def test_two_runs_at_once_share_a_cache(encoder, world, tmp_path):
    paths = sorted(world.glob("*.png"))
    expected = encode_all(encoder, paths, None)
    with ThreadPoolExecutor(2) as pool:
        both = list(pool.map(lambda _: encode_all(encoder, paths, tmp_path), range(2)))
    for found in (*both, encode_all(encoder, paths, tmp_path)):
        torch.testing.assert_close(found, expected)
    assert not list(tmp_path.rglob("*.partial"))


@pytest.mark.parametrize("error", OUT_OF_MEMORY)
def test_a_batch_that_does_not_fit_is_halved(error):
    class Cramped:
        device, read_size, signature = torch.device("cpu"), None, ""
        shrink = staticmethod(lambda picture: picture)

        def __call__(self, pictures):
            if len(pictures) > 1:
                raise error
            return torch.tensor([[pictures[0].width]])

    pictures = [drawing("red", "ball").resize((width, 1)) for width in range(1, 8)]
    assert encode_all(Cramped(), pictures, None).flatten().tolist() == list(range(1, 8))
