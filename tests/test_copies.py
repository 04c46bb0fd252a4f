import io

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from PIL import Image, ImageDraw

from rsa_caption.cli.demo import PHOTOS
from rsa_caption.images import copies


def saved_again(picture, scale, format_, quality):
    smaller = picture.resize((int(picture.width * scale), int(picture.height * scale)))
    smaller.save(content := io.BytesIO(), format_, quality=quality)
    return Image.open(content).convert("RGB")


@given(st.permutations(range(9)))
def test_copies_go_to_the_largest_in_any_order(order):
    photos = [Image.open(path).convert("RGB") for path in sorted(PHOTOS.glob("*.jpg"))]
    pictures = [*photos, *(saved_again(p, 0.5, "JPEG", 40) for p in photos)]
    pictures += [saved_again(p, 0.3, "WEBP", 70) for p in photos]
    prints = torch.stack([copies.fingerprint(pictures[n]) for n in order])
    found = copies.find_originals(prints, [str(n) for n in order])
    assert [order[place] for place in found] == [n % 3 for n in order]


@pytest.mark.parametrize(
    ("colour", "logo"), [("darkgreen", None), ("midnightblue", "white"), ("black", None)]
)
def test_variants_of_a_product_are_not_copies(colour, logo):
    def shirt(colour, logo):
        picture = Image.new("RGB", (400, 400), "white")
        ImageDraw.Draw(picture).rectangle([120, 80, 280, 320], colour)
        ImageDraw.Draw(picture).ellipse([230, 120, 245, 135], logo or colour)
        return copies.fingerprint(picture)

    prints = torch.stack([shirt("midnightblue", None), shirt(colour, logo)])
    assert copies.find_originals(prints, "ab") == [0, 1]


def test_slow_changes_do_not_chain_into_one_photo():
    greys = [Image.new("RGB", (40, 40), (level,) * 3) for level in range(0, 250, 5)]
    prints = torch.stack([copies.fingerprint(grey) for grey in greys])
    found = copies.find_originals(prints, [f"{n:02}" for n in range(50)])
    assert {5 * (n - its) for n, its in enumerate(found)} == {0, 5}  # levels from the original


def test_charts_that_differ_by_a_thin_line_are_not_copies():
    def chart(values):
        figure = Figure()
        figure.subplots().plot(values)
        figure.savefig(content := io.BytesIO(), format="png")
        return Image.open(content).convert("RGB")

    rising, falling = chart([0, 1]), chart([1, 0])
    pictures = [rising, falling, saved_again(rising, 0.5, "JPEG", 60)]
    prints = torch.stack([copies.fingerprint(picture) for picture in pictures])
    assert copies.find_originals(prints, "abc") == [0, 1, 0]
