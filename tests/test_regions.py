import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from rsa_caption import InputError
from rsa_caption.images.pictures import load_picture
from rsa_caption.images.regions import crop, identity, split_region


@pytest.fixture
def photo(tmp_path):
    Image.effect_noise((40, 20), 60).convert("RGB").save(tmp_path / "a#b.png")
    return tmp_path / "a#b.png"


@pytest.mark.parametrize(
    ("region", "box"),
    [
        ("xywh=10,5,20,10", (10, 5, 30, 15)),
        ("XYWH=pixel:10, 5, 20, 10", (10, 5, 30, 15)),
        ("xywh=9.8,5.2,20.1,10", (10, 5, 30, 15)),
        ("xywh=percent:25,25,50,50", (10, 5, 30, 15)),
        ("xywh=percent%3A25%2C25,50,50", (10, 5, 30, 15)),
        ("xywh=10,5,20,10&t=3", (10, 5, 30, 15)),
        ("t=3&xywh=0,0,1,1&xywh=10,5,20,10", (10, 5, 30, 15)),
        ("xywh=30,10,999,999", (30, 10, 40, 20)),
    ],
)
def test_a_region_is_that_part_of_the_picture(photo, region, box):
    assert load_picture(f"{photo}#{region}").tobytes() == Image.open(photo).crop(box).tobytes()


def test_a_region_is_in_the_pixels_that_a_viewer_shows(tmp_path):
    stored, exif = Image.new("RGB", (1600, 800), "white"), Image.Exif()
    stored.paste("black", (0, 0, 800, 800))  # the top, once turned
    exif[0x0112] = 6
    stored.save(tmp_path / "a.jpg", exif=exif)
    assert load_picture(tmp_path / "a.jpg", least=100).size == (100, 200)
    part = load_picture(f"{tmp_path}/a.jpg#xywh=0,900,800,700", least=100)
    assert (part.size, part.getextrema()[0]) == ((800, 700), (255, 255))


def test_a_real_file_wins(photo):
    Image.new("RGB", (7, 7)).save(f"{photo}#xywh=0,0,2,2", "PNG")
    assert load_picture(f"{photo}#xywh=0,0,2,2").size == (7, 7)


@pytest.mark.parametrize("region", ["", "1,2,3", "-1,0,5,5", "0,0,0,5", "40,0,5,5", "a,b,c,d"])
def test_a_bad_region_is_an_error_that_names_it(photo, region):
    with pytest.raises(InputError, match=rf"a#b.png#xywh={region}: (a|the) region is"):
        load_picture(f"{photo}#xywh={region}")


def test_one_region_written_two_ways_is_one_image(photo):
    (link := photo.with_name("link.png")).symlink_to(photo)
    assert identity(f"{link}#xywh=pixel:1, 2,3,4") == identity(f"{photo}#xywh=1,2,3,4")
    assert identity(photo) != identity(f"{photo}#xywh=1,2,3,4")


@given(st.text("0123456789.,&=%#:- percnt", max_size=30))
def test_any_fragment_is_a_part_of_the_picture_or_an_input_error(text):
    _, region = split_region(f"absent.png#xywh={text}")
    try:
        part = crop(Image.new("RGB", (40, 20)), region)
    except InputError:
        return
    assert 0 < part.width <= 40
    assert 0 < part.height <= 20
