"""`export`, after a real `caption` run on a shop's table."""

import csv
import io
import json
import shutil
import subprocess
import zipfile
from pathlib import Path

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl.chart import BarChart, Reference
from openpyxl.styles import Font
from openpyxl.xml.constants import SHEET_MAIN_NS
from PIL import Image

from rsa_caption.collection.export import workbook_cells
from rsa_caption.collection.export.text_cells import encoded_like, with_cells
from rsa_caption.collection.export.xmp import embed
from rsa_caption.errors import InputError
from rsa_caption.io.lists import parse_list
from rsa_caption.io.workbooks import as_workbook
from tests import reviewer
from tests.toys import drawing

AWKWARD = '-été, "$1" @a <b>&amp; \\n;\nnext'
COLUMNS = ["--image-column", "main", "--image-column", "more", "--image-root", "photos"]
ROWS = [
    ["sku", "main", "label", "more"],
    ["007", "red ball.png", "old", "blue ball.png,blue flag.png"],
    ["gift card", "", "none", ""],
    ["008", "blue ball.png", "", "blue flag.png"],
]
needs_exiftool = pytest.mark.skipif(not shutil.which("exiftool"), reason="needs ExifTool")


def correct(texts, output="out.jsonl"):
    for stem, text in texts.items():
        reviewer.correct(output, f"{stem}.", text, "edited")


@pytest.fixture
def shop(caption):
    """Captions a table, and then corrects all but the red ball."""

    def run(name, content):
        Path(name).write_bytes(content)
        assert caption("--groups", name, *COLUMNS, "--output", "out.jsonl").status == 0
        correct({"blue ball": AWKWARD, "blue flag": "a flag"})

    return run


def as_csv(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("mark", "encoding", "dialect"),
    [
        ("", "utf-8", {"lineterminator": "\r\n"}),
        ("\ufeff", "utf-8", {"quoting": csv.QUOTE_ALL, "lineterminator": "\n"}),
        ("", "cp1252", {"delimiter": ";"}),
        ("\ufeff", "utf-16-be", {"delimiter": "\t"}),
    ],
)
def test_the_copy_is_what_the_tables_own_writer_would_save(shop, cli, mark, encoding, dialect):
    def saved(rows):
        return f"{mark}Catalogue d'été\n\n{as_csv(rows, **dialect)}".encode(encoding)

    shop("shop.csv", saved(ROWS))
    flags = ["--column", "label", "--column", "labels", "--replace"]
    assert cli("export", "out.jsonl", "--table", "copy.csv", *flags).status == 0

    both = as_csv([[AWKWARD, "a flag"]]).strip()
    expected = [
        ["sku", "main", "label", "more", "labels"],
        ["007", "red ball.png", "a red ball", "blue ball.png,blue flag.png", both],
        ["gift card", "", "none", "", ""],
        ["008", "blue ball.png", f"'{AWKWARD}", "blue flag.png", "a flag"],
    ]
    assert Path("copy.csv").read_bytes() == saved(expected)
    assert Path("shop.csv").read_bytes() == saved(ROWS)


cells = st.text('ab ,;"\n\r', max_size=5)


@given(st.lists(st.lists(cells, min_size=2, max_size=4), min_size=1), cells, st.data())
def test_one_cell_changes_and_the_csv_module_sees_no_other_change(rows, text, data):
    row = data.draw(st.integers(0, len(rows) - 1))
    column = data.draw(st.integers(0, 5))
    before = as_csv(rows[:row])
    after = as_csv(rows[row + 1 :])
    line = len(before.splitlines()) + 1
    changed = with_cells(as_csv(rows), ",", {line: {column: text}})

    rows[row] += [""] * (column + 1 - len(rows[row]))
    rows[row][column] = text
    assert list(csv.reader(io.StringIO(changed, newline=""))) == rows
    assert (changed.startswith(before), changed.endswith(after)) == (True, True)


def test_a_workbook_keeps_its_other_sheets_its_charts_and_its_formats(shop, cli):
    book = openpyxl.Workbook()
    book.active.append([3, "=A1*2"])
    chart = BarChart()
    chart.add_data(Reference(book.active, 1, 1, 2, 1))
    book.active.add_chart(chart)
    sheet = book.create_sheet("Products")
    for row in [["Spring"], [], *ROWS]:
        sheet.append([cell or None for cell in row])
    sheet["D3"].font = Font(bold=True)
    sheet["A5"] = "=1+1"
    sheet.column_dimensions["B"].width = 40
    content = io.BytesIO()
    book.save(content)
    shop("shop.xlsx", content.getvalue())
    correct({"red ball": "=A1"})

    flags = ["--table", "copy.xlsx", "--column", "label", "--column", "labels", "--replace"]
    assert cli("export", "out.jsonl", *flags).status == 0
    with zipfile.ZipFile("shop.xlsx") as old, zipfile.ZipFile("copy.xlsx") as new:
        changed = [name for name in old.namelist() if old.read(name) != new.read(name)]
    assert changed == ["xl/worksheets/sheet2.xml"]
    copy = openpyxl.load_workbook("copy.xlsx")["Products"]
    assert [cell.value for cell in copy["C"]] == [None, None, "label", "=A1", "none", AWKWARD]
    assert next(csv.reader([copy["E4"].value])) == [AWKWARD, "a flag"]
    assert (copy["C4"].data_type, copy["A5"].data_type, copy["A4"].value) == ("s", "f", "007")
    assert (copy["E3"].font.bold, copy.column_dimensions["B"].width) == (True, 40)
    assert openpyxl.load_workbook("copy.xlsx", read_only=True)["Products"].max_column == 5


def test_reviewed_leaves_other_photos_their_old_texts(caption, cli):
    photos = "red ball.png|blue flag.png"
    rows = [["n", "main", "alt"], [1, photos, "x|y"], [2, photos, "both"], [3, photos, ""]]
    Path("shop.csv").write_text(as_csv(rows))
    caption("--groups", "shop.csv", *COLUMNS[:2], *COLUMNS[4:], "--output", "out.jsonl")
    flags = ["out.jsonl", "--table", "copy.csv", "--column", "alt", "--reviewed", "--replace"]
    assert "no reviewed caption" in cli("export", *flags).err
    correct({"blue flag": "a|b"})
    assert "in 1 cell of alt, the old text stays" in cli("export", *flags).err
    with Path("copy.csv").open() as file:
        assert [row["alt"] for row in csv.DictReader(file)] == ['x|"a|b"', "both", '|"a|b"']


def test_a_plain_table_has_each_photo_once_and_a_strangers_file_is_kept(shop, cli):
    shop("shop.csv", as_csv(ROWS).encode())
    Path("alt.xlsx").write_text("mine")
    assert cli("export", "out.jsonl", "--plain", "alt.xlsx", "--reviewed").status == 0
    assert list(openpyxl.load_workbook("alt.xlsx").active.values) == [
        ("image", "caption"),
        ("blue ball.png", AWKWARD),
        ("blue flag.png", "a flag"),
    ]
    assert Path("alt.xlsx.old").read_text() == "mine"


def test_what_cannot_be_done_gets_one_line_and_a_dry_run_writes_nothing(shop, cli, monkeypatch):
    shop("shop.csv", f"Catalogue d'été\n{as_csv(ROWS)}".encode("cp1252"))
    before = files()
    for flag in ("--table", "--plain"):
        result = cli("export", "out.jsonl", flag, "new/copy.csv", "--dry-run")
        assert (result.status, ": a red ball\n" in result.out) == (0, True)
    assert (files(), Path("new").exists()) == (before, False)

    correct({"red ball": "赤"})
    before = files()
    monkeypatch.setenv("PATH", "")
    for flags, cause in {
        "": "give one of",
        "--table shop.csv": "names an input",
        "--plain out.jsonl": "names an input",
        "--table copy.xlsx": "the same ending",
        "--table copy.csv --column a": "in order: main, more",
        "--table copy.csv --column more --column a": "already holds photos",
        "--table copy.csv --column a --column A": "already holds photos",
        "--table copy.csv": "lacks the character '赤'",
        "--xmp": "needs the program ExifTool",
    }.items():
        result = cli("export", "out.jsonl", *flags.split())
        assert (result.status, cause in result.err.splitlines()[-1]) == (2, True), flags
    assert files() == before


def exiftool(path, *arguments):
    command = ["exiftool", "-json", *arguments, str(Path(path).absolute())]
    return subprocess.run(command, capture_output=True, check=True).stdout


def tags_of(path):
    return json.loads(exiftool(path, "-XMP-iptcCore:all", "-XMP-dc:all"))[0]


def compressed_pixels(content):
    """The end of the file from where they start, or for a WebP their chunk."""
    if content.startswith(b"RIFF"):
        start = content.index(b"VP8 ")
        return content[start : start + 8 + int.from_bytes(content[start + 4 : start + 8], "little")]
    return content[content.index(b"IDAT" if b"PNG" in content[:4] else b"\xff\xda") :]


@needs_exiftool
def test_exiftool_reads_back_what_was_embedded_and_the_pixels_stay(caption, cli):
    shutil.rmtree("photos")
    Path("photos").mkdir()
    formats = {"-a $b.jpg": "JPEG", "two\nlines %d.png": "PNG", "é.webp": "WEBP", "png.jpg": "PNG"}
    for shift, (name, format_) in enumerate(formats.items()):
        drawing("red", "ball", shift).save(f"photos/{name}", format_)
    caption("photos", "--output", "out.jsonl")
    correct({Path(name).stem: AWKWARD for name in formats})
    before = files()
    assert cli("export", "out.jsonl", "--xmp", "--dry-run").out.count("\n") == 4
    assert files() == before

    assert "wrote to 4 of 4" in cli("export", "out.jsonl", "--xmp").err
    assert files().keys() == before.keys()
    for path in Path("photos").iterdir():
        tags = tags_of(path)
        assert (tags["AltTextAccessibility"], tags["Description"]) == (AWKWARD, AWKWARD)
        assert compressed_pixels(path.read_bytes()) == compressed_pixels(before[path])
        with Image.open(path) as now, Image.open(io.BytesIO(before[path])) as earlier:
            assert now.tobytes() == earlier.tobytes()
    assert "wrote to 0 of 4" in cli("export", "out.jsonl", "--xmp").err


@needs_exiftool
def test_a_photos_own_description_stays_unless_it_is_to_be_replaced(caption, cli):
    photo = "photos/red ball.png"
    caption("photos", "--output", "out.jsonl")
    own = ["-XMP-dc:Description=Mine", "-XMP-dc:Description-fr=La mienne"]
    subprocess.run(["exiftool", "-q", "-overwrite_original", *own, photo], check=True)

    assert "keeps its own Description" in cli("export", "out.jsonl", "--xmp").err
    tags = tags_of(photo)
    assert (tags["AltTextAccessibility"], tags["Description"]) == ("a red ball", "Mine")
    cli("export", "out.jsonl", "--xmp", "--replace")
    tags = tags_of(photo)
    assert (tags["Description"], tags["Description-fr"]) == ("a red ball", "La mienne")


@needs_exiftool
def test_a_photo_that_fails_is_left_as_it_was_and_stops_no_other(tmp_path):
    for name in ("good.png", "old.bmp"):
        drawing("red", "ball").save(tmp_path / name)
    (tmp_path / "empty.jpg").touch()
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    outcomes = embed(
        dict.fromkeys([*before, tmp_path / "gone.png"], "1.50"), lambda *_: True, False
    )
    assert sorted(each.path.stem for each in outcomes if each.error) == ["empty", "gone", "old"]
    assert [path.stem for path, old in before.items() if path.read_bytes() != old] == ["good"]


@needs_exiftool
def test_a_region_and_a_photo_with_two_texts_fail(cli):
    drawing("red", "ball").save("a.png")
    rows = [("a.png", "small"), ("a.png", "large"), ("a.png#xywh=0,0,9,9", "a corner")]
    records = [{"image": image, "group": 1, "caption": text, "version": 1} for image, text in rows]
    Path("out.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    before = Path("a.png").read_bytes()
    result = cli("export", "out.jsonl", "--xmp")
    assert (result.status, Path("a.png").read_bytes()) == (1, before)
    assert "only a region" in result.err
    assert "2 different texts" in result.err


def test_a_sheet_may_have_prefixes_and_cells_that_do_not_say_where_they_are():
    plain = io.BytesIO(as_workbook([["a"]]))
    rows = "<x:row><x:c><x:v>1</x:v></x:c><x:c><x:v>2</x:v></x:c><x:c><x:v>3</x:v></x:c></x:row>"
    rows += '<x:row r="3"><x:c r="C3"><x:f>1+1</x:f><x:v>2</x:v></x:c></x:row>'
    xml = f'<x:worksheet xmlns:x="{SHEET_MAIN_NS}"><x:sheetData>{rows}</x:sheetData></x:worksheet>'
    content = io.BytesIO()
    with zipfile.ZipFile(plain) as old, zipfile.ZipFile(content, "w") as new:
        for name in old.namelist():
            new.writestr(name, xml if name.endswith("sheet1.xml") else old.read(name))
    file = parse_list(content.getvalue(), Path("shop.xlsx"))
    (sheet,) = file.sheets

    changes = {1: {1: "<b>", 4: "e"}, 3: {0: " a "}}
    copy = workbook_cells.with_cells(file, sheet, changes)
    assert list(openpyxl.load_workbook(io.BytesIO(copy), data_only=True).active.values) == [
        (1, "<b>", 3, None, "e"),
        (None,) * 5,
        (" a ", None, 2, None, None),
    ]
    with pytest.raises(InputError, match="cell C3 holds a formula"):
        workbook_cells.with_cells(file, sheet, {3: {2: "c"}})


@pytest.mark.parametrize(
    ("codec", "mark"),
    [
        ("utf-8", ""),
        ("utf-8", "\ufeff"),
        ("utf-16-be", "\ufeff"),
        ("utf-32-le", ""),
        ("cp1252", ""),
    ],
)
def test_a_copy_keeps_the_encoding_and_its_mark(codec, mark):
    file = parse_list(f"{mark}image,café".encode(codec), Path("t.csv"))
    assert encoded_like(file, "image,crème") == f"{mark}image,crème".encode(codec)


def test_a_table_in_two_encodings_is_not_copied():
    file = parse_list("\ufeffimage,".encode() + "café".encode("cp1252"), Path("t.csv"))
    with pytest.raises(InputError, match="mixes encodings"):
        encoded_like(file, "image,crème")
