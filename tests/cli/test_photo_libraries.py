"""`export --xmp` among cameras' stock words, XMP sidecars and older descriptions."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from rsa_caption.collection.export.xmp import embed, read_texts
from rsa_caption.collection.placeholders import is_placeholder
from tests.cli.test_export import exiftool, needs_exiftool, tags_of
from tests.toys import drawing


def tag(path, *assignments):
    subprocess.run(["exiftool", "-q", "-overwrite_original", *assignments, path], check=True)


def read(path, *tags):
    found = json.loads(exiftool(path, *(f"-{name}" for name in tags)))[0]
    return {name: value for name, value in found.items() if name != "SourceFile"}


@pytest.fixture
def export(cli):
    """Exports a text for each of a.jpg and b.jpg."""
    for shift, name in enumerate("ab"):
        drawing("red", "ball", shift).save(f"{name}.jpg")

    def export(*flags, a="New a", b="New b"):
        texts = {"a.jpg": a, "b.jpg": b}
        records = [{"image": n, "group": 1, "caption": t, "version": 1} for n, t in texts.items()]
        Path("out.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
        return cli("export", "out.jsonl", "--xmp", *flags)

    return export


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *((text, True) for text in ["image", "Product Image 2", "Photo.", "N/A", "-", "alt text"]),
        *((text, True) for text in ["OLYMPUS DIGITAL CAMERA  ", "SONY DSC", "DCIM\\100GOPRO"]),
        *((text, True) for text in ["IMG_0042", "DSC 01234", "plum-dress", "My dress.JPG"]),
        *((text, True) for text in ["wingtip-black_1024x1024", "boot_800x600", "tan_boot_side"]),
        *((text, True) for text in ["Plum-Dress", "plum_dress", "tan-boot-2"]),
        *((text, False) for text in ["T-shirt", "Jack-o-lantern", "2019-08-12", "Rug 200x300"]),
        *((text, True) for text in ["Tan_Boot_Side", "Wingtip-Black_1024x1024", "boot-800x600"]),
        *((text, False) for text in ["RX-78-2", "AB-1234-XL", "AB_1234_XL", "3-in-1", "8x10"]),
        *((text, False) for text in ["5-year-old", "USB-3-Kabel", "COVID-19-Test", "print-8x10"]),
        *((text, False) for text in ["Teppich-200x300", "赤いラグ_200x300"]),
        ("https://example.com/a.png?v=2", True),
        *((text, False) for text in ["", "Olympus digital camera", "Plum dress", "Image of a cat"]),
        *((text, False) for text in ["Dress", "12.08.2019", "赤い球", "A photo frame", "P90"]),
    ],
)
def test_what_is_a_placeholder(text, expected):
    for image in ("photos/plum-dress.jpg", "https://example.com/plum%2Ddress_640x480.jpg?v=2"):
        assert is_placeholder(text, image) == expected


@needs_exiftool
def test_a_cameras_stock_words_are_replaced_and_an_owners_text_is_not(export):
    tag("a.jpg", "-EXIF:ImageDescription=OLYMPUS DIGITAL CAMERA   ")
    tag("b.jpg", "-EXIF:ImageDescription=Mine")
    result = export()
    assert (result.status, result.err.count("keeps its own Description")) == (0, 1)
    shown = [read(name, "MWG:Description")["Description"] for name in ("a.jpg", "b.jpg")]
    assert shown == ["New a", "Mine"]


@needs_exiftool
def test_no_older_description_stays_in_force_and_a_long_text_is_noted(export):
    for name in ("a.jpg", "b.jpg"):
        tag(name, "-IPTC:Keywords=toy", "-MWG:Description=Old", "-XMP-tiff:ImageDescription=Old")
    long = "été " * 70 + "fin"
    result = export("--replace", b=long)
    assert (result.status, "1 alt text(s) are longer than IPTC's 250" in result.err) == (0, True)
    for name, text in [("a.jpg", "New a"), ("b.jpg", long)]:
        assert read(name, "MWG:Description") == {"Description": text}
        assert b"Old" not in Path(name).read_bytes()
        digests = read(name, "IPTCDigest", "CurrentIPTCDigest")
        assert digests["IPTCDigest"] == digests["CurrentIPTCDigest"]
    assert read("a.jpg", "IPTC:Caption-Abstract") == {"Caption-Abstract": "New a"}


@needs_exiftool
def test_sidecars_count_as_metadata_and_are_written_in_place_of_the_photo(export):
    tag("a.jpg.xmp", "-XMP-dc:Description=Mine", "-XMP-dc:Subject=toy")
    tag("b.XMP", "-XMP:Rating=4")
    tag("b.jpg", "-EXIF:ImageDescription=SONY DSC")
    before = [Path(name).read_bytes() for name in ("a.jpg", "b.jpg")]
    assert read_texts([Path("a.jpg"), Path("b.jpg")]) == {
        Path("a.jpg"): "Mine",
        Path("b.jpg"): "SONY DSC",
    }
    result = export()
    assert "a.jpg keeps its own Description" in result.err
    assert "2 of 2 photos, 2 of them in XMP sidecars" in result.err
    own = {"AltTextAccessibility": "New a", "Description": "Mine", "Subject": "toy"}
    assert own.items() <= tags_of("a.jpg.xmp").items()
    assert read("b.XMP", "Description", "Rating") == {"Description": "New b", "Rating": 4}
    assert [Path(name).read_bytes() for name in ("a.jpg", "b.jpg")] == before


@needs_exiftool
def test_a_raw_files_sidecar_is_left_alone(export):
    tag("a.xmp", "-XMP:Rating=4")
    Path("a.CR2").touch()
    export()
    assert (tags_of("a.jpg")["Description"], read("a.xmp", "Description")) == ("New a", {})


@needs_exiftool
def test_a_photo_keeps_its_date_and_extended_attributes(export):
    os.utime("a.jpg", ns=(10**18, 10**18))
    try:
        os.setxattr("a.jpg", "user.tags", b"red")
    except (AttributeError, OSError):
        pytest.skip("needs extended attributes")
    assert "wrote to 2" in export().err
    assert (Path("a.jpg").stat().st_mtime_ns, os.getxattr("a.jpg", "user.tags")) == (10**18, b"red")


@needs_exiftool
def test_a_decorative_photo_gets_an_empty_alt_text_and_keeps_its_description(tmp_path):
    photo = tmp_path / "a.png"
    drawing("red", "ball").save(photo)
    embed({photo: "A ball"}, lambda *_: True, False)
    embed({photo: ""}, lambda *_: True, False)
    assert (read_texts([photo]), tags_of(photo)["Description"]) == ({photo: ""}, "A ball")
