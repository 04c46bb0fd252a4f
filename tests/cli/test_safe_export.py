"""`export` replaces nobody's text, and publishes nothing that is in doubt."""

import json
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from tests.cli.test_export import needs_exiftool, tags_of
from tests.reviewer import correct
from tests.spreadsheet import change, load, row_of, save
from tests.toys import drawing

SHOP = """\
name,cat,cost,main,alt
Ball,w,17.31,blue ball.png,
Flag,w,17.32,blue flag.png,
Red,m,17.33,red ball.png,
"""
DESTINATIONS = [
    ["--table", "copy.csv", "--column", "alt"],
    ["--plain", "copy.csv"],
    pytest.param(["--xmp"], marks=needs_exiftool),
]


@pytest.fixture
def shop(caption):
    Path("shop.csv").write_text(SHOP)
    flags = ["--groups", "shop.csv", "--image-column", "main", "--image-root", "photos"]
    flags += ["--template", "{name}: {caption}", "--output", "out.csv"]
    return lambda *more: caption(*flags, *more)


def exported(destination):
    """The texts that went out."""
    if destination == ["--xmp"]:
        texts = [tags_of(path).get("Description") for path in sorted(Path("photos").iterdir())]
    else:
        texts = [row.get("alt") or row.get("caption") for row in load("copy.csv")]
    return [text for text in texts if text]


def replaced():
    with closing(sqlite3.connect("out.csv.db")) as store:
        return [text for (text,) in store.execute("SELECT text FROM replaced")]


@pytest.mark.parametrize("destination", DESTINATIONS)
def test_a_text_whose_photo_or_row_has_changed_is_held_back(shop, cli, destination):
    shop()
    correct("out.csv", "", None, "approved")
    drawing("red", "flag").save("photos/blue flag.png")
    Path("shop.csv").write_text(SHOP.replace("Red,", "Coat,").replace("17.31", "18"))
    for _ in range(2):  # before a rerun has noticed, and after
        result = cli("export", "out.csv", *destination, "--reviewed", "--include-doubtful")
        assert (result.status, "held back 2" in result.err) == (0, True)
        assert exported(destination) == ["Ball: a ball"]
        shop()


def test_a_text_is_held_back_if_the_group_that_its_template_names_has_changed(shop, cli):
    shop("--group-column", "name")
    correct("out.csv", "", None, "approved")
    Path("shop.csv").write_text(SHOP.replace("Red,", "Coat,"))
    assert "held back 1" in cli("export", "out.csv", *DESTINATIONS[0]).err


@needs_exiftool
def test_swapped_photos_do_not_get_each_others_texts(caption, cli):
    caption("photos", "--output", "out.csv")
    correct("out.csv", "flag", "Our flag", "edited")
    for old, new in [("blue flag", "x"), ("red ball", "blue flag"), ("x", "red ball")]:
        Path(f"photos/{old}.png").rename(f"photos/{new}.png")
    assert cli("export", "out.csv", "--xmp", "--reviewed").status == 2
    caption("photos", "--output", "out.csv")
    cli("export", "out.csv", "--xmp", "--reviewed")
    assert (exported(["--xmp"]), tags_of("photos/red ball.png")["Description"]) == (
        ["Our flag"],
        "Our flag",
    )


@pytest.mark.parametrize("destination", DESTINATIONS)
def test_doubtful_and_rejected_texts_are_counted_and_held_back(shop, cli, destination):
    shop()
    drawing("blue", "flag", 3).save("photos/blue flag.png")
    shop()
    change("out.csv", "red", status="rejected")
    result = cli("export", "out.csv", *destination)
    assert (result.status, result.err.count("held back 1")) == (0, 2)
    assert exported(destination) == ["Ball: a ball"]
    cli("export", "out.csv", *destination, "--include-doubtful")
    assert exported(destination) == ["Ball: a ball", "Flag: a flag"]


@pytest.mark.parametrize("destination", DESTINATIONS)
def test_a_caption_that_is_rejected_after_an_export_is_taken_back(shop, cli, destination):
    shop()
    cli("export", "out.csv", *destination)
    if "--table" in destination:
        shutil.copy("copy.csv", "shop.csv")
    for image, left in [("ball", ["Flag: a flag"]), ("flag", [])]:
        correct("out.csv", image, None, "rejected")
        before = exported(destination)
        cli("export", "out.csv", *destination, "--dry-run")
        assert exported(destination) == before != left
        assert cli("export", "out.csv", *destination).status == 0
        assert exported(destination) == left


def test_a_rejected_caption_that_a_run_writes_again_stays_rejected(shop, cli):
    Path("shop.csv").write_text(SHOP + "Pennant,w,9,blue flag.png,\n")
    shop()
    change("out.csv", "flag", status="rejected")
    shop()
    change("out.csv", "flag", caption="", status="")
    shop("--sidecars")
    cli("export", "out.csv", *DESTINATIONS[1])
    assert exported(DESTINATIONS[1]) == ["Ball: a ball", "Red: a red ball"]
    assert not Path("photos/blue flag.txt").exists()


@pytest.mark.parametrize("status", ["machine", "approved"])
def test_a_rejection_that_was_taken_back_removes_nothing(shop, cli, status):
    shop()
    cli("export", "out.csv", *DESTINATIONS[0])
    shutil.copy("copy.csv", "shop.csv")
    correct("out.csv", "flag", None, "rejected")
    correct("out.csv", "flag", None, status)
    change("out.csv", "flag", caption="", status="")
    assert "removed" not in cli("export", "out.csv", *DESTINATIONS[0]).err
    assert "Flag: a flag" in exported(DESTINATIONS[0])
    shop()
    assert row_of("out.csv", "flag")["status"] == "machine"


@needs_exiftool
def test_only_the_rejected_text_leaves_a_photo(caption, cli):
    photo = "photos/red ball.png"
    caption("photos", "--output", "out.csv")
    cli("export", "out.csv", "--xmp", "--include-doubtful")
    own = ["-XMP-iptcCore:AltTextAccessibility=Mine", "-XMP-dc:Description-fr=La mienne"]
    subprocess.run(["exiftool", "-q", "-overwrite_original", *own, photo], check=True)
    correct("out.csv", "", None, "rejected")
    correct("out.csv", "flag", "", "decorative")
    assert "from 3 photos" in cli("export", "out.csv", "--xmp", "--replace").err
    ball, flag, red = (tags_of(path) for path in sorted(Path("photos").iterdir()))
    assert (list(ball), list(flag.values())[1:]) == (["SourceFile"], [""])
    assert sorted(list(red.values())[1:]) == ["La mienne", "Mine"]
    assert "wrote to 0 of 3" in cli("export", "out.csv", "--xmp").err


def test_a_table_keeps_its_own_texts_and_takes_corrections_of_ours(shop, cli):
    export = ["export", "out.csv", "--table", "copy.csv", "--column", "alt"]
    shop()
    cli(*export)
    shutil.copy("copy.csv", "shop.csv")  # the shop has imported it, and someone writes a text there
    rows = load("shop.csv")
    save("shop.csv", [rows[0] | {"alt": "By hand"}, *rows[1:]])
    correct("out.csv", "flag", "Corrected", "edited")
    assert "in 1 cell of alt, your table's text stays" in cli(*export).err
    assert (exported(export)[:2], replaced()) == (["By hand", "Corrected"], [])
    assert "in 1 cell of alt, your table's text is replaced" in cli(*export, "--replace").err
    assert (exported(export)[0], replaced()) == ("Ball: a ball", ["By hand"])


@needs_exiftool
def test_tagging_voids_no_approval_and_a_correction_reaches_the_photo(caption, cli):
    caption("photos", "--output", "out.csv")
    correct("out.csv", "", None, "approved")
    mine = ["exiftool", "-q", "-overwrite_original", "-XMP-iptcCore:AltTextAccessibility=Mine"]
    subprocess.run([*mine, "photos/red ball.png"], check=True)
    cli("export", "out.csv", "--xmp")
    assert "searched for 0" in caption("photos", "--output", "out.csv").err
    assert "replaced" not in Path("out.csv").read_text("utf-8")

    correct("out.csv", "flag", "Corrected", "edited")
    assert "wrote to 1 of 3" in cli("export", "out.csv", "--xmp", "--reviewed").err
    assert tags_of("photos/blue flag.png")["AltTextAccessibility"] == "Corrected"
    assert tags_of("photos/red ball.png")["AltTextAccessibility"] == "Mine"
    cli("export", "out.csv", "--xmp", "--replace")
    assert (tags_of("photos/red ball.png")["AltTextAccessibility"], replaced()) == (
        "a red ball",
        ["Mine"],
    )


def test_the_texts_of_two_runs_with_other_conditions_are_all_placed(shop, cli):
    for category in "wm":
        shop("--where", f"cat={category}")
        correct("out.csv", "", None, "approved")
    Path("photos").rename("elsewhere")
    Path("photos").symlink_to("elsewhere")
    result = cli("export", "out.csv", *DESTINATIONS[0], "--reviewed")
    assert (result.status, len(exported(DESTINATIONS[0]))) == (0, 3)


def test_a_text_with_no_place_to_go_is_an_error(shop, cli):
    shop()
    Path("shop.csv").write_text(SHOP.partition("Red")[0])
    result = cli("export", "out.csv", *DESTINATIONS[0])
    assert (result.status, "red ball.png: it has no row in shop.csv" in result.err) == (1, True)
    Path("photos/blue flag.png").unlink()
    result = cli("export", "out.csv", "--plain", "copy.csv")
    assert (result.status, "blue flag.png: it cannot be found" in result.err) == (1, True)
    assert exported([]) == ["Ball: a ball"]


def test_a_deleted_row_is_not_exported_and_a_bare_copy_needs_no_photos(shop, cli):
    shop()
    save("out.csv", load("out.csv")[1:])
    cli("export", "out.csv", "--plain", "copy.csv")
    assert len(exported([])) == 2
    shutil.rmtree("photos")
    shutil.copy("out.csv", "mailed.csv")
    assert cli("export", "mailed.csv", "--plain", "copy.csv").status == 0
    assert exported([]) == ["Flag: a flag", row_of("out.csv", "red")["caption"]]


def test_replaced_sidecars_are_kept_in_the_store(shop):
    Path("photos/red ball.txt").write_text("Mine")
    shop("--replace-sidecars")
    assert replaced() == ["Mine"]


def test_the_report_holds_only_the_columns_that_the_job_uses(shop):
    shop()
    change("out.csv", "flag", notes="private remark")
    shop("--report", "page.html")
    page = Path("page.html").read_text("utf-8")
    assert json.dumps(["name", "Flag"], separators=",:") in page
    assert ("17.3" in page, "private remark" in page) == (False, False)
