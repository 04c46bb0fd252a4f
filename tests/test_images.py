import numpy as np
import pytest
import torch
from PIL import Image, ImageOps

from rsa_caption import InputError
from rsa_caption.images.paths import list_images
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


def test_a_folders_other_files_are_ignored(tmp_path):
    for name in (".DS_Store", "._a.jpg", "Thumbs.db", "a.txt", "b.JPG", "a.png"):
        (tmp_path / name).touch()
    assert [path.name for path in list_images(tmp_path)] == ["a.png", "b.JPG"]
