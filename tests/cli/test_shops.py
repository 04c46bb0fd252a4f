"""Each shop's export is captioned, corrected, exported, and read by its importer's rules."""

import csv
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rsa_caption.collection.output import Output
from rsa_caption.collection.review.desk import Desk
from rsa_caption.datasets.dialects import dialect_of
from rsa_caption.datasets.groups import groups_of
from rsa_caption.datasets.photo_table import TableSource
from tests.reviewer import correct
from tests.spreadsheet import load

SHOPIFY = """\
Handle,Title,Type,Status,Option1 Value,Image Src,Image Position,Image Alt Text
ball,Ball,Toys,active,S,{0}/red-ball.png?v=17,1,
ball,,,,M,,,
ball,,,,,{0}/blue-ball.png?v=17,2,
flag,Flag,Signs,draft,L,{0}/blue-flag.png?v=17,1,"Ours, by hand"
flag,,,,,{0}/red-flag.png?v=17,2,
"""
NEWER_SHOPIFY = SHOPIFY.replace("Handle", "URL handle").replace("Image Src", "Product image URL")
WOOCOMMERCE = """\
\ufeffID,Type,SKU,Name,Categories,Images,Parent
7,variation,,,,{0}/blue-flag.png,id:9
8,variable,ball,Ball,Toys > Round,"{0}/red-ball.png, {0}/blue-ball.png",
9.0,variable,,Flag,Signs,{0}/red-flag.png,
10,variation,ball-b,Ball - Blue,,{0}/blue-ball.png,ball
"""
MAGENTO = """\
sku,store_view_code,categories,name,base_image,base_image_label,\
additional_images,additional_image_labels
B,,Toys,"Ball, 1,5 kg",/red ball.png,,"/red ball.png,/blue ball.png,/blue flag.png",",,"
B,de,,,/blue ball.png,,,
F,,Toys,Flag,/blue flag.png,,"/blue flag.png,/red ball.png",By hand
G,,Toys,Gift card,no_selection,,,
"""
RUN = ["--groups", "shop.csv", "--output", "out.csv"]
EXPORT = ["export", "out.csv", "--table", "import.csv", "--include-doubtful"]


def table(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def without(rows, *headings):
    return [{name: cell for name, cell in row.items() if name not in headings} for row in rows]


def magento_gallery(path):
    """The labels that Magento's `getImagesFromRow` assigns, at the default settings."""
    gallery = {}
    for row in table(path):
        for photos, labels in [
            (row["base_image"], row["base_image_label"]),
            (row["additional_images"], row["additional_image_labels"]),
        ]:
            for photo, label in zip(photos.split(","), labels.split(","), strict=False):
                if labels:
                    gallery.setdefault((row["sku"], row["store_view_code"], photo), set()).add(
                        label
                    )
    return gallery


@pytest.mark.parametrize("export", [SHOPIFY, NEWER_SHOPIFY], ids=["older", "newer"])
def test_shopify(caption, cli, host, export):
    Path("shop.csv").write_text(export.format(host.address))
    assert caption(*RUN, "--template", "{Title}: {caption}").status == 0
    rows = load("out.csv")
    starts = [(row["group"], row["caption"][:5]) for row in rows]
    assert starts == [("Toys", "Ball:")] * 2 + [("Signs", "Flag:")] * 2
    with Output.for_reading(Path("out.csv")) as output:
        pictures = Desk(output).pictures
        assert pictures.paths[pictures.number_of("Toys", rows[0]["image"])].is_file()
    correct("out.csv", "blue-ball", '-20%, a "blue" ball', "edited")
    correct("out.csv", "red-flag", "long " * 120, "edited")

    result = cli(*EXPORT)
    assert (result.status, "apostrophe" in result.err, "cut to the 512" in result.err) == (
        0,
        True,
        True,
    )
    copy = table("import.csv")
    texts = [rows[0]["caption"], "", '\'-20%, a "blue" ball', "Ours, by hand"]
    assert [row["Image Alt Text"] for row in copy] == [*texts, ("long " * 120)[:509] + "..."]
    assert without(copy, "Image Alt Text") == without(table("shop.csv"), "Image Alt Text")


def test_a_products_later_rows_take_its_cells_under_the_users_own_flags(tmp_path):
    path = tmp_path / "shop.csv"
    path.write_text(SHOPIFY.format("photos").replace("Type", "Kind").replace("?v=17", ""))
    (group,) = groups_of(TableSource(path, ("Image Src",), "Kind", where=("Status=active",)))
    cells = dict(group.members[1].cells)
    assert (group.id, cells["Title"], cells["Option1 Value"]) == ("Toys", "Ball", "")
    assert [group.id for group in groups_of(TableSource(path, ("Image Src",)))] == ["1"]


def test_woocommerce(caption, cli, host):
    Path("shop.csv").write_text(WOOCOMMERCE.format(host.address), "utf-8")
    shutil.copy("photos/blue flag.png", "photos/blue-flag.png")
    assert caption(*RUN, "--template", "{Name}: {caption}", "--image-root", "photos").status == 0
    assert len(host.requests) == 3
    assert [(row["group"], row["caption"].split(":")[0]) for row in load("out.csv")] == [
        *[("Signs", "Flag")] * 2,
        *[("Toys > Round", "Ball")] * 2,
        ("Toys > Round", "Ball - Blue"),
    ]
    correct("out.csv", "red-ball", "Red, round", "edited")

    assert "whose importer carries no alt text" in cli(*EXPORT).err
    copy = table("import.csv")
    assert without(copy, "Images_alt") == table("shop.csv")
    assert copy[1]["Images_alt"].startswith('"Red, round",Ball: ')


def test_magento(caption, cli):
    Path("shop.csv").write_text(MAGENTO)
    assert caption(*RUN, "--template", "{name}: {caption}", "--image-root", "photos").status == 0
    correct("out.csv", "blue ball", 'A blue, "shiny" ball', "edited")
    result = cli(*EXPORT)
    assert (result.status, "',' is replaced, since Magento" in result.err) == (0, True)
    ball = "Ball; 1\N{SINGLE LOW-9 QUOTATION MARK}5 kg"
    expected = {
        ("B", "", "/red ball.png"): {f"{ball}: a red ball"},
        ("B", "", "/blue ball.png"): {'A blue; "shiny" ball'},
        ("B", "", "/blue flag.png"): {f"{ball}: a flag"},
        ("B", "de", "/blue ball.png"): {'A blue; "shiny" ball'},
        ("F", "", "/blue flag.png"): {"By hand"},
        ("F", "", "/red ball.png"): {"Flag: a red ball"},
    }
    assert magento_gallery("import.csv") == expected

    shutil.copy("import.csv", "shop.csv")  # the shop's next export has our spelling
    correct("out.csv", "blue ball", "Blue", "edited")
    cli(*EXPORT)
    corrected = {place: {"Blue"} for place in expected if place[2] == "/blue ball.png"}
    assert magento_gallery("import.csv") == expected | corrected

    correct("out.csv", "blue ball", None, "rejected")
    cli(*EXPORT)
    labels = [row["additional_image_labels"] for row in table("import.csv")]
    assert labels[0] == f"{ball}: a red ball,,{ball}: a flag"


def test_each_photo_of_a_cell_has_its_own_text(tmp_path):
    path = tmp_path / "shop.csv"
    path.write_text(MAGENTO)
    (group,) = groups_of(TableSource(path, where=("sku=F",)))
    assert [member.text for member in group.members] == ["By hand", ""]


@given(st.text("a1,;| ", max_size=300), st.sampled_from(",;|"))
def test_magento_reads_any_text_whole(text, separator):
    magento = dialect_of(["SKU", "Base Image"])
    spelt = magento.spelt(text, separator)
    assert (separator in spelt, len(spelt)) == (False, min(len(text), 255))
    assert magento.spelt(spelt, separator) == spelt


def test_a_row_finds_its_product_in_any_letter_case(tmp_path):
    path = tmp_path / "shop.csv"
    path.write_text("Handle,Type,Image Src\nOxford,Shirts,a.jpg\noxford,,b.jpg\n")
    (group,) = groups_of(TableSource(path))
    assert (group.id, [member.name for member in group.members]) == ("Shirts", ["a.jpg", "b.jpg"])
