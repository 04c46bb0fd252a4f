import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw, ImageOps

from rsa_caption import InputError
from rsa_caption.images.pictures import load_picture
from tests.toys import drawing

PICTURE = drawing("red", "ball", shift=9).crop((0, 0, 48, 32))


def difference(a, b):
    return np.abs(np.asarray(a, dtype=float) - np.asarray(b, dtype=float)).mean()


def reloaded(picture, folder, format_="PNG", **options):
    picture.save(folder / "Picture.JPG", format_, **options)
    return load_picture(folder / "Picture.JPG")


@pytest.mark.parametrize("format_", ["JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "HEIF"])
def test_formats_are_read_by_content(format_, tmp_path):
    assert difference(reloaded(PICTURE, tmp_path, format_), PICTURE) < 8


@pytest.mark.parametrize(("mode", "format_"), [("P", "PNG"), ("CMYK", "TIFF"), ("CMYK", "JPEG")])
def test_colour_modes(mode, format_, tmp_path):
    assert difference(reloaded(PICTURE.convert(mode), tmp_path, format_), PICTURE) < 4


@pytest.mark.parametrize("format_", ["PNG", "TIFF"])
def test_sixteen_bits_are_scaled(format_, tmp_path):
    levels = np.array([[0, 100 * 257, 65535]], dtype=np.uint16)
    picture = reloaded(Image.fromarray(levels), tmp_path, format_)
    assert np.asarray(picture)[0].tolist() == [[0] * 3, [100] * 3, [255] * 3]


@pytest.mark.parametrize("unit", [1, 257, (2**31 - 1) // 255])
def test_thirty_two_bits_are_scaled_by_the_range_in_use(unit, tmp_path):
    picture = Image.fromarray(np.array([[0, 100, 255]], dtype=np.int32) * unit)
    for shown in (reloaded(picture, tmp_path, "TIFF"), load_picture(picture)):
        assert np.asarray(shown)[0, :, 0].tolist() == [0, 100, 255]


def test_thirty_two_unsigned_bits(tmp_path):
    levels = np.array([[0, 100, 255]], dtype=np.uint32) * 0x01010101
    path = tmp_path / "a.tif"
    Image.fromarray(levels.view(np.int32)).save(path)
    sample_format = b"\x53\x01\x03\x00\x01\x00\x00\x00"  # then 2 for signed, 1 for unsigned
    path.write_bytes(path.read_bytes().replace(sample_format + b"\x02", sample_format + b"\x01"))
    assert np.asarray(load_picture(path))[0, :, 0].tolist() == [0, 100, 255]


def test_a_dark_sixteen_bit_picture_stays_dark(tmp_path):
    dark = Image.fromarray(np.array([[0, 255]], dtype=np.uint16))
    for format_ in ("PNG", "TIFF", "PPM"):
        assert reloaded(dark, tmp_path, format_).getextrema()[0] == (0, 0)


def artwork(fill, outline=None, width=0):
    picture = Image.new("RGBA", (100, 100), (255, 255, 255, 0))
    ImageDraw.Draw(picture).ellipse([10, 10, 90, 90], fill, outline, width)
    return picture


@pytest.mark.parametrize("colour", ["white", "#f0f0f0", "#ffffc0", "#ffffff80"])
@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_pale_artwork_is_laid_on_a_ground_that_shows_it(colour, mode, tmp_path):
    shown = reloaded(artwork(colour).convert(mode), tmp_path).convert("L")
    assert shown.getpixel((50, 50)) - shown.getpixel((0, 0)) > 60


def test_a_logo_in_white_and_black_shows_both():
    logo = artwork("white")
    logo.paste("black", (0, 0, 30, 30))
    shown = load_picture(logo).convert("L")
    assert shown.getpixel((5, 5)) + 60 < shown.getpixel((99, 99)) < shown.getpixel((50, 50)) - 60


@pytest.mark.parametrize(
    "cut_out", [artwork("navy"), artwork("white", "black", 2), artwork("navy", "white", 1)]
)
def test_a_cut_out_that_shows_on_white_is_laid_on_white(cut_out):
    expected = Image.alpha_composite(Image.new("RGBA", cut_out.size, "white"), cut_out)
    assert difference(load_picture(cut_out), expected.convert("RGB")) == 0


@pytest.mark.parametrize("mode", ["RGBA", "LA", "L", "P", "1", "CMYK"])
def test_strips_add_up_to_the_whole_picture(mode):
    noise = np.random.default_rng(0).integers(200, size=(700, 801, 4), dtype=np.uint8)
    picture = Image.fromarray(noise).convert(mode)
    expected = Image.new("RGB", picture.size, "white")
    expected.paste(picture.convert("RGBA"), mask=picture.convert("RGBA"))
    assert difference(load_picture(picture), expected) == 0


def test_transparency_is_laid_on_white(tmp_path):
    pixels = np.array([[[9, 99, 9, 0], [0, 0, 0, 128], [1, 2, 3, 255]]], dtype=np.uint8)
    shown = np.asarray(reloaded(Image.fromarray(pixels), tmp_path))
    assert shown[0].tolist() == [[255] * 3, [127] * 3, [1, 2, 3]]
    for mode, hidden in [("P", 0), ("L", 0), ("I;16", 0), ("RGB", (0, 0, 0))]:
        keyed = reloaded(Image.new(mode, (1, 1)), tmp_path, transparency=hidden)
        assert keyed.getpixel((0, 0)) == (255, 255, 255)


@pytest.mark.parametrize("format_", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF"])
def test_exif_orientation(format_, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6  # shown a quarter turn clockwise
    stored = PICTURE.transpose(Image.Transpose.ROTATE_90)
    assert difference(reloaded(stored, tmp_path, format_, exif=exif.tobytes()), PICTURE) < 8


@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_even_beside_a_faulty_tag(orientation, tmp_path):
    exif = Image.Exif()
    exif.update({0x0112: orientation, 0x010F: "maker"})
    PICTURE.save(tmp_path / "sound.png", exif=exif)
    expected = ImageOps.exif_transpose(Image.open(tmp_path / "sound.png"))
    faulty = exif.tobytes().replace(b"\x01\x0f", b"\x01\x1a")  # text as the resolution
    assert faulty != exif.tobytes()
    assert difference(reloaded(PICTURE, tmp_path, exif=faulty), expected) == 0


def test_an_animation_gives_its_first_frame(tmp_path):
    later = [Image.new("RGB", PICTURE.size, "blue")]
    assert (
        difference(reloaded(PICTURE, tmp_path, "GIF", save_all=True, append_images=later), PICTURE)
        == 0
    )


def test_an_animated_png_gives_its_first_frame_and_not_its_stand_in(tmp_path):
    stand_in = Image.new("RGB", PICTURE.size, "black")
    frames = [PICTURE, Image.new("RGB", PICTURE.size, "blue")]
    shown = reloaded(stand_in, tmp_path, save_all=True, default_image=True, append_images=frames)
    assert difference(shown, PICTURE) == 0


def test_a_picture_that_is_passed_back_in_is_not_turned_again(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    upright = reloaded(PICTURE, tmp_path, exif=exif)
    assert difference(load_picture(upright), upright) == 0


def test_every_form_gives_one_picture():
    array = np.array(PICTURE)
    tensor = torch.from_numpy(array)
    for form in (PICTURE, array, array.transpose(2, 0, 1), tensor, tensor.permute(2, 0, 1)):
        assert difference(load_picture(form), PICTURE) == 0
    assert load_picture(array[..., 0]).mode == "RGB"


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (np.zeros((8, 8, 3)), "scale of float64 is unclear"),
        (torch.zeros(3, 8, 8), "scale of torch.float32 is unclear"),
        (Image.new("F", (8, 8)), "scale of floating-point"),
        (np.zeros((8, 8, 8), dtype=np.uint8), "not one picture"),
        (Image.new("RGB", (0, 8)), "has no pixels"),
        (7, "not int"),
    ],
)
def test_unclear_input_is_refused(image, message):
    with pytest.raises(InputError, match=message):
        load_picture(image)


@pytest.mark.parametrize("format_", ["JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "HEIF"])
@pytest.mark.parametrize("share", [0, 0.05, 0.6])
def test_a_broken_file_is_named(format_, share, tmp_path):
    path = tmp_path / "broken.img"
    PICTURE.save(path, format_)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(InputError, match=r"cannot read .*broken\.img: \w"):
        load_picture(path)


def test_too_many_pixels_are_refused_from_the_header(tmp_path):
    (tmp_path / "huge.ppm").write_bytes(b"P6 20000 20000 255 ")
    with pytest.raises(InputError, match="limit of 178,956,970 pixels"):
        load_picture(tmp_path / "huge.ppm")
