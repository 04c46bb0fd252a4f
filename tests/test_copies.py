import os

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from PIL import Image, ImageDraw

from rsa_caption.images.copies import find_originals, fingerprint
from rsa_caption.images.pictures import load_picture, reading
from tests.look_alikes import chart, invoice, ring, saved_again
from tests.toys import PHOTOS

CAT = load_picture(PHOTOS / "cat.jpg")


def fingerprints_of(images, least=None):
    found = []
    for image in images:
        with reading(image, least) as shown:
            found.append(fingerprint(shown))
    return torch.stack(found)


def originals_of(images, least=None, keys=None):
    keys = keys or [f"{n:02}" for n in range(len(images))]
    return find_originals(fingerprints_of(images, least), keys, images)


@settings(max_examples=5)
@given(st.permutations(range(9)))
def test_copies_go_to_the_largest_in_any_order(order):
    photos = [load_picture(path) for path in sorted(PHOTOS.glob("*.jpg"))]
    pictures = [*photos, *(saved_again(p, 0.5, "JPEG", 40) for p in photos)]
    pictures += [saved_again(p, 0.3, "WEBP", 70) for p in photos]
    found = originals_of([pictures[n] for n in order], keys=[str(n) for n in order])
    assert [order[place] for place in found] == [n % 3 for n in order]


@settings(max_examples=20)
@given(st.sampled_from(sorted(PHOTOS.glob("*.jpg"))), st.floats(0.4, 1), st.integers(40, 95))
def test_a_photo_saved_again_is_a_copy(path, scale, quality):
    assert originals_of([path, saved_again(load_picture(path), scale, quality=quality)]) == [0, 0]


@pytest.mark.parametrize("draw", [invoice, chart, ring])
def test_pictures_that_differ_in_a_detail_stay_apart_and_keep_their_own_copies(draw):
    pictures = [draw(seed) for seed in range(8)]
    copies = [saved_again(picture, 0.6, quality=60) for picture in pictures[:2]]
    assert originals_of(pictures) == list(range(8))
    assert originals_of(pictures[:2] + copies) == [0, 1, 0, 1]
    assert originals_of([saved_again(picture) for picture in pictures[:4]]) == [0, 1, 2, 3]
    assert originals_of([pictures[0], copies[1]]) == [0, 1]


@pytest.mark.parametrize(
    ("colour", "logo"), [("darkgreen", None), ("midnightblue", "white"), ("black", None)]
)
def test_variants_of_a_product_are_not_copies(colour, logo):
    def shirt(colour, logo):
        picture = Image.new("RGB", (400, 400), "white")
        ImageDraw.Draw(picture).rectangle([120, 80, 280, 320], colour)
        ImageDraw.Draw(picture).ellipse([230, 120, 245, 135], logo or colour)
        return picture

    assert originals_of([shirt("midnightblue", None), shirt(colour, logo)]) == [0, 1]


def test_a_band_of_another_hue_but_the_same_brightness_is_a_difference():
    def with_band(colour):
        picture = CAT.copy()
        picture.paste(colour, (100, 100, 180, 112))
        return saved_again(picture)

    assert originals_of([with_band((130, 200, 225)), with_band((130, 215, 160))]) == [0, 1]


def test_slow_changes_do_not_chain_into_one_photo():
    greys = [Image.new("RGB", (40, 40), (level,) * 3) for level in range(0, 150, 3)]
    found = originals_of(greys)
    levels_from_the_original = [3 * (n - its) for n, its in enumerate(found)]
    assert 3 <= max(levels_from_the_original) <= 6


def test_charts_that_differ_by_a_thin_line_are_not_copies(tmp_path):
    for name, values in [("rising.png", [0, 1]), ("falling.png", [1, 0])]:
        figure = Figure()
        figure.subplots().plot(values)
        figure.savefig(tmp_path / name)
    copy = saved_again(load_picture(tmp_path / "rising.png"), 0.75, "JPEG", 80)
    assert originals_of([tmp_path / "rising.png", tmp_path / "falling.png", copy]) == [0, 1, 0]


def test_arrays_tensors_and_regions_are_compared_like_files():
    region = f"{PHOTOS / 'cat.jpg'}#xywh=40,30,200,160"
    part = CAT.crop((40, 30, 240, 190))
    array = np.array(saved_again(part, 0.7))
    tensor = torch.from_numpy(np.array(saved_again(part, 0.5))).permute(2, 0, 1)
    elsewhere = f"{PHOTOS / 'cat.jpg'}#xywh=44,30,200,160"
    assert originals_of([region, part, array, tensor, elsewhere, CAT]) == [0, 0, 0, 0, 4, 5]


def test_the_original_is_the_largest_file_whatever_size_it_was_read_at(tmp_path):
    paths = [tmp_path / "copy.jpg", tmp_path / "original.jpg"]
    CAT.resize((390, 390)).save(paths[0])
    CAT.resize((1603, 1603)).save(paths[1])
    assert [load_picture(path, 200).width for path in paths] == [390, 201]
    assert originals_of(paths, least=200) == [1, 1]


def test_a_file_that_cannot_be_read_again_is_merged_only_with_the_same_pixels(tmp_path):
    fingerprints = fingerprints_of([CAT, saved_again(CAT, 0.5), saved_again(CAT, 0.6), CAT])
    os.mkfifo(tmp_path / "pipe")
    sources = [CAT, tmp_path / "gone.jpg", tmp_path / "pipe", tmp_path / "pipe"]
    assert find_originals(fingerprints, "abcd", sources) == [0, 1, 2, 0]


@pytest.mark.parametrize("size", [(1, 1), (70_000, 1), (2, 900)])
def test_pictures_of_any_shape_are_compared(size):
    assert originals_of([Image.new("L", size, level) for level in (100, 101, 200)]) == [0, 0, 2]
