"""`caption` on a shop's own export, with a template, and for missing text only."""

from pathlib import Path

import pytest

from rsa_caption.collection.templates import Templates
from rsa_caption.datasets.groups import groups_of
from rsa_caption.datasets.photo_table import TableSource, split_photos
from tests import spreadsheet
from tests.helpers import records
from tests.toys import drawing

EXPORT = """\
sku,Category,name,main,label,more
B-S,Toys,Ball S,/red ball.png,,"/blue ball.png,/blue flag.png"
B-M,Toys,Ball M,/red ball.png,,no_selection
GIFT,Cards,Gift card,,,
F-S,,,/blue flag.png,Our flag,
"""
TABLE = ["--groups", "shop.csv", "--image-column", "main", "--image-root", "photos"]
MORE = ["--image-column", "more"]


@pytest.fixture
def shop(caption):
    Path("shop.csv").write_text(EXPORT)
    return lambda *flags: caption(*TABLE, "--format", "jsonl", *flags)


def listed(result, *names):
    return [tuple(record[name] for name in names) for record in records(result.out)]


@pytest.mark.parametrize(
    ("cell", "photos"),
    [
        ("a.jpg,b.PNG", ["a.jpg", "b.PNG"]),
        ("a.jpg ; b.jpeg|c.tiff\nd.webp,", ["a.jpg", "b.jpeg", "c.tiff", "d.webp"]),
        ("red, white.jpg, blue; green.jpg", ["red, white.jpg", "blue; green.jpg"]),
        ("a.jpg#xywh=1,2,3,4,a.jpg#xywh=5,6,7,8", ["a.jpg#xywh=1,2,3,4", "a.jpg#xywh=5,6,7,8"]),
        (
            "http://x/a.jpg?v=1, https://x/w_9,h_9/b|HTTP://x/c.jpg, d.jpg",
            ["http://x/a.jpg?v=1", "https://x/w_9,h_9/b", "HTTP://x/c.jpg", "d.jpg"],
        ),
        ("", []),
    ],
)
def test_the_photos_of_a_cell(cell, photos):
    assert split_photos(cell) == photos


def test_each_row_of_a_photo_gets_its_own_text_around_one_caption(shop):
    result = shop(*MORE, "--group-column", "category", "--template", "{Name}: {caption}")
    assert listed(result, "group", "sku", "caption") == [
        ("Toys", "B-S", "Ball S: a red ball"),
        ("Toys", "B-M", "Ball M: a red ball"),
        ("Toys", "B-S", "Ball S: a ball"),
        ("Toys", "B-S", "Ball S: a flag"),
        ("(no group)", "F-S", "a flag"),
    ]
    assert ("a ball",) in listed(result, "literal")
    assert "searched for 4" in result.err


def test_a_table_with_no_group_column_is_one_group(shop):
    assert listed(shop(), "group") == [("1",)] * 3


@pytest.mark.parametrize(
    ("conditions", "skus"),
    [
        (["sku=*-s"], ["B-S", "F-S"]),
        (["sku=B-M", "sku=F-*"], ["B-M", "F-S"]),
        (["sku=*-S", "category=Toys"], ["B-S"]),
        (["name!=", "sku!=*S"], ["B-M"]),
    ],
)
def test_where_keeps_some_rows(shop, conditions, skus):
    flags = [part for condition in conditions for part in ("--where", condition)]
    assert [sku for (sku,) in listed(shop(*flags), "sku")] == skus


def test_distinctness_is_judged_on_the_whole_text(caption):
    drawing("red", "ball", 5).save("photos/other.png")
    Path("t.csv").write_text("name,photo\nAnn,photos/red ball.png\nBo,photos/other.png")
    flags = ["--groups", "t.csv", "--image-column", "photo", "--format", "jsonl", "--template"]
    assert listed(caption(*flags, "{name}: {caption}"), "distinct") == [(True,), (True,)]
    assert (False,) in listed(caption(*flags, "Toy: {caption}"), "distinct")


def test_the_whole_text_keeps_within_the_limit(caption):
    template = ["--template", "A toy of ours: {caption}", "--prefix", "a red ball"]
    result = caption("photos", "--format", "jsonl", *template, "--max-characters", 25)
    assert {text for (text,) in listed(result, "caption")} == {"A toy of ours: a red ball"}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--image-column", "mroe"], "no column 'mroe'; it has sku, Category, name"),
        (["--group-column", "kind"], "--group-column: shop.csv has no column 'kind'"),
        (["--where", "size=M"], "--where: shop.csv has no column 'size'"),
        (["--where", "sku"], "takes COLUMN=PATTERN"),
        (["--where", "sku=M"], "must match the whole cell"),
        (["--template", "{title}: {caption}"], "{title} is no column; there is {caption}, {sku}"),
        (["--template", "{name}"], "must hold {caption} once"),
        (["--template", "{name} " * 3 + "{caption}", "--max-characters", 25], "leaves no room"),
        (["--image-root", "nowhere"], "is not a folder"),
        (["--exclude", "*.png"], "rows with --where"),
        (["--sidecar-extension", "png"], "such as .txt"),
        (["--sidecar-extension", "a/b"], "such as .txt"),
    ],
)
def test_a_slip_gets_one_line(shop, flags, message):
    result = shop(*flags, "--output", "out.jsonl")
    assert (result.status, result.err.count("\n")) == (2, 1)
    assert message in result.err
    assert not list(Path().glob("out*"))


@pytest.mark.parametrize(
    ("prompt", "asked"),
    [
        ("Describe {name}.", "Describe Ball S."),
        ('Answer {"alt": ...} or {x} for {SKU}', 'Answer {"alt": ...} or {x} for B-S'),
        ("{{name}} is {name}", "{name} is Ball S"),
        ("Braces } {{ {} {caption} {{x}}", None),
    ],
)
def test_only_headings_are_filled_into_a_prompt(shop, prompt, asked):
    groups = groups_of(TableSource(Path("shop.csv"), ("main",)))
    cells = groups[0].members[0].cells
    assert Templates(cells, prompt=prompt).prompt(cells) == asked


def test_a_trigger_word_in_sidecars_of_another_extension(caption):
    caption("photos", "--template", "ohwx {{toy}}, {caption}", "--sidecar-extension", "caption")
    assert Path("photos/red ball.caption").read_text() == "ohwx {toy}, a red ball\n"
    assert not list(Path("photos").glob("*.txt"))


def test_only_missing_leaves_text_in_the_table_or_a_sidecar_alone(shop):
    Path("photos/blue ball.txt").write_text("Mine")
    Path("photos/red ball.txt").write_text("\n")
    result = shop(*MORE, "--only-missing", "--text-column", "label", "--replace-sidecars")
    assert listed(result, "image", "caption") == [("/red ball.png", "a red ball")] * 2
    assert {path.read_text() for path in Path("photos").glob("*.txt")} == {"Mine", "a red ball\n"}


def test_only_missing_fills_an_emptied_caption_and_renews_no_other(caption):
    caption("photos", "--output", "out.csv")
    spreadsheet.change("out.csv", "flag", caption="")
    flags = ["--output", "out.csv", "--only-missing", "--overwrite", "--prefix", "a blue"]
    assert "searched for 1" in caption("photos", *flags).err
    ball, flag, red = (row["caption"] for row in spreadsheet.load("out.csv"))
    assert (ball, flag[:6], red) == ("a ball", "a blue", "a red ball")


def test_export_finds_each_cells_row_from_any_folder(shop, cli, monkeypatch):
    shop(*MORE, "--where", "sku=B-*", "--template", "{name}: {caption}", "--output", "out/o.jsonl")
    monkeypatch.chdir("photos")
    flags = ["--table", "copy.csv", "--dry-run", "--include-doubtful"]
    assert cli("export", "../out/o.jsonl", *flags).out.splitlines() == [
        "line 2, main_alt: Ball S: a red ball",
        "line 3, main_alt: Ball M: a red ball",
        "line 2, more_alt: Ball S: a ball,Ball S: a flag",
    ]


def test_an_edit_follows_its_row_when_the_table_changes(shop):
    flags = ["--template", "{name}: {caption}", "--output", "out.jsonl"]
    shop(*flags)
    rows = spreadsheet.load("out.jsonl")
    rows[1]["caption"] = "Our middle ball"
    spreadsheet.save("out.jsonl", rows)
    header, *lines = EXPORT.replace("Ball", "Globe").splitlines()
    Path("shop.csv").write_text("\n".join([header, *reversed(lines)]))
    shop(*flags)
    found = {row["sku"]: row for row in spreadsheet.load("out.jsonl")}
    assert (found["B-M"]["caption"], found["B-M"]["review"]) == ("Our middle ball", ["row changed"])
    assert found["B-S"]["caption"] == "Globe S: " + rows[0]["caption"].removeprefix("Ball S: ")
    assert not list(Path().glob("*.old*"))
