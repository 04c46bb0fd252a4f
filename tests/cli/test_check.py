"""`check` on texts that people have, and the way from its output to mended texts."""

import shutil
from importlib import import_module
from pathlib import Path

import pytest
import torch

from rsa_caption.collection.export.xmp import embed
from rsa_caption.images.pictures import load_picture
from tests.cli.test_export import needs_exiftool, tags_of
from tests.reviewer import correct
from tests.spreadsheet import change, load, save
from tests.toys import drawing

PHOTOS = [f"{colour} {shape}" for colour in ("red", "blue", "green") for shape in ("ball", "flag")]
TEXTS = {  # with what is wrong with each
    "red ball": ("a red ball", []),
    "red flag": ("", ["missing"]),
    "blue ball": ("IMG_0042.jpg", ["placeholder"]),
    "blue flag": ("Our green thing", ["does not fit", "fits a rival"]),
    "green ball": ("Green", ["same caption"]),
    "green flag": ("green.", ["same caption"]),
}
TABLE = ["--groups", "shop.csv", "--image-column", "photo", "--image-root", "photos"]


class Checker:
    """Its logit is 0, with 5 for each true word of a drawing and -10 for each false one."""

    bias = 0.0
    blanks = torch.zeros(1, len(PHOTOS))

    def encode(self, images):
        known = [drawing(*name.split()).tobytes() for name in PHOTOS]
        return torch.eye(len(PHOTOS))[[known.index(load_picture(n).tobytes()) for n in images]]

    def score(self, features, images, captions):
        def fit(name, text):
            said = [word for word in {*" ".join(PHOTOS).split()} if word in text.lower()]
            return sum(5.0 if word in name else -10.0 for word in said)

        by_photo = [torch.tensor([float(fit(name, text)) for name in PHOTOS]) for text in captions]
        return [features[list(some)] @ fits for some, fits in zip(images, by_photo, strict=True)]


@pytest.fixture
def check(cli, monkeypatch):
    Path("photos").mkdir()
    for name in PHOTOS:
        drawing(*name.split()).save(f"photos/{name}.png")
    save("shop.csv", [{"photo": f"{name}.png", "alt": text} for name, (text, _) in TEXTS.items()])
    import_module("rsa_caption.pipeline.captioner")  # now, or it would keep the stand-in for good
    monkeypatch.setattr("rsa_caption.listeners.loading.load_listener", lambda *_: Checker())
    return lambda *flags: cli("check", *flags, "--cache-dir", "cache")


@pytest.fixture
def check_table(check):
    return lambda output="out.csv": check(*TABLE, "--text-column", "alt", "--output", output)


def findings(path="out.jsonl"):
    return {Path(row["image"]).stem: (row["caption"], row["review"]) for row in load(path)}


def alt_texts(path):
    return {Path(row["photo"]).stem: row["alt"] for row in load(path)}


def test_each_fault_is_found_counted_and_shown(check_table):
    result = check_table("out.jsonl")
    assert (result.status, findings()) == (1, TEXTS)
    assert "placeholder: 1\n  blue ball.png: IMG_0042.jpg\nsame caption: 2\n" in result.out
    assert "green ball.png: Green (green flag.png)" in result.out
    assert result.out.endswith("6 checked, 1 passed, 5 failed\n")
    before = Path("out.jsonl").read_bytes()
    assert (check_table("out.jsonl").out, Path("out.jsonl").read_bytes()) == (result.out, before)


def test_copies_repeated_rows_and_a_better_rival_are_no_faults(check):
    shutil.copy("photos/red ball.png", "photos/copy.png")
    rows = ["red ball.png,S,A red ball", "red ball.png,M,A red ball", "copy.png,L,A red ball"]
    rows += ["red flag.png,S,Red flag in S", "red flag.png,M,Red ball in M"]
    Path("shop.csv").write_text("\n".join(["photo,size,alt", *rows]))
    result = check(*TABLE, "--text-column", "alt")
    assert result.status == 0
    assert "fits a rival: 1\n  red flag.png: Red ball in M" in result.out


def test_a_photo_that_cannot_be_read_fails_alone(check, check_table):
    Path("photos/red flag.png").write_text("no picture")
    assert "cannot be read: 1\n  red flag.png" in check_table().out
    assert check("photos/gone.png").status == 1


@pytest.mark.parametrize("flags", [[], ["--text-column", "alt"], ["--overwrite"]])
@pytest.mark.parametrize("has_store", [True, False])
def test_caption_and_export_replace_the_faulty_texts_and_no_others(
    check_table, cli, model_flags, flags, has_store
):
    check_table()
    export = ["export", "out.csv", "--table", "new.csv", "--include-doubtful"]
    if not has_store:
        Path("out.csv.db").unlink()
        export += ["--column", "alt"]
    assert (
        "searched for 5" in cli("caption", *TABLE, *model_flags, "--output", "out.csv", *flags).err
    )
    written = {Path(row["image"]).stem: row["caption"] for row in load("out.csv")}
    assert [name for name in PHOTOS if written[name] == TEXTS[name][0]] == ["red ball"]
    assert list(written.values()).count("a red ball") == 1

    correct("out.csv", "red ball", "A new red ball", "edited")
    rows = load("shop.csv")
    save("shop.csv", [*rows[:5], rows[5] | {"alt": "Mended by hand"}])
    assert "your table's text stays, without --replace: green flag.png\n" in cli(*export).err
    by_hand = {"red ball": "A new red ball", "green flag": "Mended by hand"}
    assert alt_texts("new.csv") == written | by_hand


@pytest.mark.parametrize(
    ("text", "status"), [("Ours", "edited"), ("", "decorative"), (None, "rejected")]
)
def test_a_decision_on_a_sound_text_reaches_the_table(check_table, cli, text, status):
    check_table()
    correct("out.csv", "red ball", text, status)
    assert cli("export", "out.csv", "--table", "new.csv", "--reviewed").status == 0
    assert alt_texts("new.csv") == alt_texts("shop.csv") | {"red ball": text or ""}


def test_swapped_texts_are_mended_by_rejecting_them(check_table, cli, model_flags):
    Path("shop.csv").write_text("photo,alt\nred ball.png,Red flag\nred flag.png,Red ball")
    assert "does not fit: 0\nfits a rival: 2\n" in check_table().out
    correct("out.csv", "", None, "rejected")
    cli("caption", *TABLE, *model_flags, "--output", "out.csv")
    correct("out.csv", "ball", None, "approved")
    cli("export", "out.csv", "--table", "new.csv", "--reviewed")
    assert alt_texts("new.csv") == {"red ball": "a ball", "red flag": ""}


def test_a_false_text_goes_and_a_duplicate_stays_if_its_replacement_is_rejected(
    check_table, cli, model_flags
):
    check_table()
    cli("caption", *TABLE, *model_flags, "--output", "out.csv")
    for image in ("blue", "green ball"):
        correct("out.csv", image, None, "rejected")
    notes = cli("export", "out.csv", "--table", "new.csv", "--reviewed").err
    assert alt_texts("new.csv") == alt_texts("shop.csv") | {"blue ball": "", "blue flag": ""}
    assert "is removed, and kept in the store: blue ball.png, blue flag.png\n" in notes
    assert "stays, since it is not the one that you rejected: green ball.png\n" in notes
    assert "held back 1 row(s) that have no new caption, such as red ball.png" in notes
    assert "held back 2 row(s) that nobody has reviewed, such as red flag.png" in notes


def test_a_rejected_text_that_check_finds_again_stays_rejected(check_table, cli, model_flags):
    check_table()
    correct("out.csv", "red ball", None, "rejected")
    change("out.csv", "red ball", caption="", status="")
    check_table()
    cli("export", "out.csv", "--table", "new.csv")
    assert alt_texts("new.csv") == alt_texts("shop.csv") | {"red ball": ""}


@needs_exiftool
def test_a_photo_loses_its_owners_text_only_if_that_text_is_rejected(check, cli, model_flags):
    red, blue = Path("photos/red ball.png"), Path("photos/blue flag.png")
    embed({red: "Our red ball", blue: "On the green"}, lambda *_: True, dry_run=False)
    assert "does not fit: 1" in check("photos", "--output", "out.csv").out
    cli("caption", "photos", *model_flags, "--output", "out.csv")
    correct("out.csv", "", None, "rejected")
    assert "would be removed from 1" in cli("export", "out.csv", "--xmp", "--dry-run").err
    assert "is removed from 1 photo" in cli("export", "out.csv", "--xmp").err
    assert [tags_of(path).get("Description") for path in (red, blue)] == [None, "On the green"]


def test_only_the_faulty_or_rejected_row_of_a_photo_gets_a_caption(check_table, cli, model_flags):
    rows = ["red ball.png,Our red ball", "red ball.png,image", "blue ball.png,Our blue ball"]
    Path("shop.csv").write_text("\n".join(["photo,alt", *rows]))
    check_table()
    for last in ["Our blue ball", "a blue ball"]:
        cli("caption", *TABLE, *model_flags, "--output", "out.csv")
        assert [row["caption"] for row in load("out.csv")] == ["Our red ball", "a red ball", last]
        change("out.csv", "blue", status="rejected")


def test_a_reviewers_decisions_count_once_the_table_has_them(check_table, cli):
    check_table()
    change("out.csv", "red flag", decorative="true")
    change("out.csv", "blue ball", decorative="true")
    change("out.csv", "blue flag", status="approved")
    change("out.csv", "green ball", caption="A green ball")
    assert check_table().out.endswith("3 passed, 3 failed\n")
    assert cli("export", "out.csv", "--table", "new.csv").status == 0
    assert (alt_texts("new.csv")["blue ball"], alt_texts("new.csv")["green flag"]) == ("", "green.")
    shutil.copy("new.csv", "shop.csv")
    assert check_table().status == 0
    assert [row["review"] for row in load("out.csv")] == ["[]"] * 3 + [
        '["fits a rival"]',
        "[]",
        "[]",
    ]
    assert not list(Path().glob("*.old*"))


@pytest.mark.parametrize("has_store", [True, False])
def test_a_runs_captions_are_set_aside_and_its_corrections_stay(
    check_table, cli, model_flags, has_store
):
    cli("caption", *TABLE, *model_flags, "--output", "out.csv")
    correct("out.csv", "red flag", "Ours", "edited")
    if not has_store:
        Path("out.csv.db").unlink()
    theirs = Path("out.csv").read_bytes()
    assert "missing: 1" in check_table().out
    assert (Path("out.csv.old").read_bytes(), load("out.csv")[1]["caption"]) == (theirs, "Ours")


def test_a_shared_correction_outlasts_the_row_that_it_was_made_on(check_table):
    Path("shop.csv").write_text("photo,size,alt\nred ball.png,S,\nred ball.png,M,")
    check_table()
    first, second = load("out.csv")
    save("out.csv", [first | {"caption": "Ours"}, second])
    Path("shop.csv").write_text("photo,size,alt\nred ball.png,M,")
    check_table()
    save("out.csv", load("out.csv")[:1])
    check_table()
    assert [(row["size"], row["caption"]) for row in load("out.csv")] == [("M", "Ours")]


@pytest.mark.parametrize("is_checked", [True, False])
def test_faulty_sidecars_are_replaced(check, cli, model_flags, is_checked):
    for name, (text, _) in TEXTS.items():
        Path(f"photos/{name}.txt").write_text(text + "\n", "utf-8-sig")
    if is_checked:
        check("photos", "--output", "out.jsonl")
        assert findings() == TEXTS
    flags = ["--output", "out.jsonl", "--sidecars", *([] if is_checked else ["--only-missing"])]
    cli("caption", "photos", *model_flags, *flags)
    texts = {name: Path(f"photos/{name}.txt").read_text("utf-8-sig").strip() for name in PHOTOS}
    changed = [name for name in PHOTOS if texts[name] != TEXTS[name][0]]
    assert changed == (PHOTOS[1:] if is_checked else PHOTOS[1:3])


def test_a_correction_of_a_sound_text_reaches_its_sidecar(check, cli, model_flags):
    Path("photos/red ball.txt").write_text("a red ball")
    check("photos", "--output", "out.jsonl")
    cli("caption", "photos", *model_flags, "--output", "out.jsonl", "--sidecars")
    correct("out.jsonl", "red ball", "Ours", "edited")
    assert Path("photos/red ball.txt").read_text() == "Ours\n"


@needs_exiftool
def test_texts_in_metadata_are_checked_and_an_empty_alt_text_is_accepted(check, cli):
    texts = {Path(f"photos/{name}.png"): text for name, (text, _) in TEXTS.items() if text}
    embed(texts, lambda *_: True, False)
    check("photos", "--output", "out.jsonl")
    assert findings() == TEXTS
    change("out.jsonl", "blue ball", decorative=True)
    change("out.jsonl", "blue flag", caption="A blue flag")
    change("out.jsonl", "red ball", caption="Our red ball")
    assert "wrote to 3 of 3" in cli("export", "out.jsonl", "--xmp").err
    assert tags_of("photos/blue flag.png")["Description"] == "A blue flag"
    assert check("photos", "--exclude", "green*", "--exclude", "red flag.png").status == 0
