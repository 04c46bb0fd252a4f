"""Reduced decoding, and the limits on pixels and memory."""

import struct
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from PIL import Image

from rsa_caption import InputError
from rsa_caption.features.encode import encode_all
from rsa_caption.images import files
from rsa_caption.images.memory import PixelBudget
from rsa_caption.images.pictures import load_picture, reading
from tests.test_images import difference
from tests.toys import PHOTOS

CAT = load_picture(PHOTOS / "cat.jpg").resize((1600, 1200))


class Sizes:
    """An encoder whose features are the size at which a picture was read."""

    device = torch.device("cpu")
    signature = None

    def __init__(self, read_size):
        self.read_size = read_size

    def shrink(self, picture):
        return picture

    def __call__(self, pictures):
        return torch.tensor([picture.size for picture in pictures])


@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize(
    ("least", "width"), [(None, 1600), (601, 1600), (600, 800), (300, 400), (151, 400), (9, 200)]
)
def test_a_jpeg_is_decoded_at_the_smallest_size_that_will_do(least, width, progressive, tmp_path):
    CAT.save(tmp_path / "a.jpg", quality=95, progressive=progressive)
    with reading(tmp_path / "a.jpg", least) as shown:
        assert shown.full_size == (1600, 1200)
        assert difference(shown.picture, CAT.reduce(1600 // width)) < 2


def test_an_encoder_gets_reduced_jpegs_and_other_pictures_whole(tmp_path):
    for name in ("a.jpg", "a.bmp"):
        CAT.save(tmp_path / name)
    images = [tmp_path / "a.jpg", tmp_path / "a.bmp", Image.open(tmp_path / "a.jpg")]
    assert encode_all(Sizes(300), images, None)[:, 0].tolist() == [400, 1600, 1600]
    assert encode_all(Sizes(None), images, None)[:, 0].tolist() == [1600, 1600, 1600]


def flat_jpeg(path, width, height):
    """A mid-grey JPEG of any size, made without holding its pixels."""
    Image.new("L", (8, 8), 128).save(path, "JPEG", optimize=True)  # a block is then two zero bits
    content = path.read_bytes().replace(b"\x08\0\x08\0\x08", struct.pack(">BHH", 8, height, width))
    scan_start = content.index(b"\xff\xda") + 10
    path.write_bytes(content[:scan_start] + bytes(width * height // 256 + 1) + b"\xff\xd9")
    return path


def test_a_phones_200_megapixel_jpeg_is_read(tmp_path):
    with reading(flat_jpeg(tmp_path / "a.jpg", 16320, 12240), 448) as shown:
        assert (shown.picture.size, shown.full_size) == ((2040, 1530), (16320, 12240))
        assert shown.picture.getextrema()[0] == (128, 128)


def test_a_jpeg_past_its_own_limit_is_refused(tmp_path):
    with pytest.raises(InputError, match="limit of 268,435,455 pixels for a JPEG"):
        load_picture(flat_jpeg(tmp_path / "a.jpg", 20000, 20000), 448)


def test_a_jpeg_past_pillows_limit_is_halved_and_its_regions_stay_in_place(tmp_path, monkeypatch):
    CAT.save(tmp_path / "a.jpg", quality=95)
    expected = CAT.crop((400, 200, 1000, 600)).reduce(2)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 800_000)
    assert load_picture(tmp_path / "a.jpg").size == (800, 600)
    assert difference(load_picture(f"{tmp_path}/a.jpg#xywh=400,200,600,400"), expected) < 2


@pytest.mark.parametrize(("budget", "at_once"), [(50, 1), (250, 2), (400, 4)])
def test_threads_hold_no_more_pictures_than_the_budget_allows(
    budget, at_once, tmp_path, monkeypatch
):
    monkeypatch.setattr(files, "BUDGET", PixelBudget(budget))
    Image.new("RGBA", (10, 10)).save(tmp_path / "a.png")
    held = []
    most = []
    together = threading.Barrier(at_once, timeout=30)

    def hold(_):
        with reading(tmp_path / "a.png"):
            held.append(1)
            together.wait()
            threading.Event().wait(0.01)  # room for any thread that should not get in
            most.append(len(held))
            held.pop()

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(hold, range(8)))
    assert max(most) == at_once


def test_a_file_that_fails_gives_its_pixels_back(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "BUDGET", PixelBudget(1))
    CAT.save(tmp_path / "a.jpg")
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "a.jpg").read_bytes()[:5000])
    for name in ("cut.jpg", "a.jpg#xywh=0,0,0,0"):
        with pytest.raises(InputError):
            load_picture(tmp_path / name)
    assert load_picture(tmp_path / "a.jpg").size == CAT.size
