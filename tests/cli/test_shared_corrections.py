"""The rows of one photo share a decision, each within its own template text."""

from pathlib import Path

import pytest

from rsa_caption.collection.output import Output
from rsa_caption.collection.review.desk import ChangedElsewhereError, Correction, Desk
from tests.reviewer import shown_rows
from tests.spreadsheet import load, save
from tests.toys import drawing

SHOP = "sku,image\nS,blue flag.png\nM,blue flag.png\nL,blue flag.png\nB,red ball.png\n"
UNDECIDED = [(f"{sku}: a flag", "machine") for sku in "SML"]


@pytest.fixture
def run(caption):
    Path("shop.csv").write_text(SHOP)
    flags = ["--groups", "shop.csv", "--image-column", "image", "--image-root", "photos"]

    def run(*more):
        return caption(*flags, "--template", "{sku}: {caption}", "--output", "out.csv", *more)

    run()
    return run


def type_into(sku, **cells):
    save("out.csv", [row | cells if row["sku"] == sku else row for row in load("out.csv")])


def decide(sku, text, status):
    with Output.for_reading(Path("out.csv")) as output:
        rows = output.store.rows()
        (row,) = [row for row in rows.values() if row.cells["sku"] == sku]
        correction = Correction(id=row.id, seen=row.caption, caption=text, status=status)
        changed = Desk(output).correct([correction])["items"]
    return "".join(rows[item["id"]].cells["sku"] for item in changed)


@pytest.fixture
def desk(run):
    with Output.for_reading(Path("out.csv")) as output:
        yield Desk(output)


def on_page(desk, text, status):
    """A decision on the row S, as the page shows it now."""
    item = desk.items()["items"][0]
    return [Correction(id=item["id"], seen=item["caption"], caption=text, status=status)]


def flags():
    """Each row of the flag, as the file holds it once it is up to date."""
    shown_rows("out.csv")
    return [(row["caption"], row["status"]) for row in load("out.csv") if "flag" in row["image"]]


def test_a_correction_reaches_the_other_rows_and_later_ones_unless_they_have_their_own(run):
    type_into("S", caption="S: Our flag")
    assert flags() == [(f"{sku}: Our flag", "edited") for sku in "SML"]
    type_into("M", caption="M: A medium flag")
    flags()
    type_into("S", caption="S: Our blue flag")
    Path("shop.csv").write_text(SHOP + "XL,blue flag.png\n")
    run("--overwrite")
    texts = ["S: Our blue flag", "M: A medium flag", "L: Our blue flag", "XL: Our blue flag"]
    assert flags() == [(text, "edited") for text in texts]
    assert [row["status"] for row in load("out.csv") if row["sku"] == "B"] == ["machine"]


@pytest.mark.parametrize(
    ("words", "status"), [("a flag", "approved"), ("a flag", "rejected"), ("Ours", "edited")]
)
def test_a_decision_is_shared_and_withdrawn_as_one(run, words, status):
    assert decide("M", f"M: {words}", status) == "MSL"
    run()
    assert flags() == [(f"{sku}: {words}", status) for sku in "SML"]
    decide("M", "M: a flag", "machine")
    assert flags() == UNDECIDED


def test_a_correction_wins_over_a_shared_approval(run):
    decide("S", "S: a flag", "approved")
    assert decide("M", "M: Ours", "edited") == "ML"


def test_one_rows_template_text_never_reaches_another(run):
    type_into("S", caption="Small: a flag")
    assert flags()[1:] == UNDECIDED[1:]
    type_into("S", caption="S: Ours")
    flags()
    run("--overwrite", "--template", "{caption}")
    assert [text for text, _ in flags()] == ["S: Ours", "Ours", "Ours"]


def test_typing_in_a_file_that_lacks_the_shared_text_is_no_conflict(run):
    decide("S", "S: Ours", "edited")
    type_into("L", caption="L: Theirs")
    assert [text for text, _ in flags()] == ["S: Ours", "M: Ours", "L: Theirs"]
    assert "conflict" not in Path("out.csv").read_text("utf-8").partition("\n")[2]


@pytest.mark.parametrize("is_typed", [False, True])
def test_a_decorative_photo_keeps_its_empty_text_until_a_person_writes_one(run, cli, is_typed):
    if is_typed:
        type_into("S", decorative="TRUE")
    else:
        decide("S", "", "decorative")
    run("--only-missing")
    assert flags() == [("", "edited")] * 3
    assert [row["decorative"] for row in load("out.csv")] == ["true"] * 3 + [""]
    cli("export", "out.csv", "--plain", "plain.csv", "--reviewed")
    assert load("plain.csv") == [{"image": "blue flag.png", "caption": ""}]
    type_into("S", caption="S: Ours")
    assert flags()[2] == ("L: Ours", "edited")
    assert not any(row["decorative"] for row in load("out.csv"))


def test_a_shared_correction_stays_when_its_rows_template_text_is_edited(run):
    decide("S", "S: Ours", "edited")
    decide("S", "Small: Ours", "edited")
    assert flags() == [(text, "edited") for text in ("Small: Ours", "M: Ours", "L: Ours")]


def test_an_approval_in_an_old_copy_conflicts_with_a_shared_correction(run):
    decide("S", "S: Ours", "edited")
    type_into("L", status="approved")
    run()
    row = load("out.csv")[2]
    assert (row["caption"], row["conflicting_texts"]) == ("L: Ours", '["L: a flag"]')


def test_a_text_in_conflict_is_exported_for_none_of_its_rows(run, cli):
    decide("S", "S: Ours", "edited")
    type_into("S", caption="S: Theirs")
    for count in (0, 3):
        cli("export", "out.csv", "--plain", "plain.csv")
        assert sum("Ours" in row["caption"] for row in load("plain.csv")) == count
        type_into("S", status="approved")


def test_an_old_copys_text_for_a_photo_that_was_replaced_is_marked(run):
    mailed = load("out.csv")
    drawing("red", "flag", 2).save("photos/blue flag.png")
    run()
    type_into("S", status="approved")  # which settles it for every row of the new picture
    flags()
    save("out.csv", mailed)
    type_into("L", caption="L: The old picture")
    assert "photo replaced" in shown_rows("out.csv")[2].review


def test_a_row_that_is_added_during_a_review_shares_its_decisions_and_undos(run, desk):
    correction = on_page(desk, "S: Ours", "edited")
    Path("shop.csv").write_text(SHOP + "XL,blue flag.png\n")
    run()
    change = desk.correct(correction)["change"]
    assert flags()[3] == ("XL: Ours", "edited")
    Path("shop.csv").write_text(SHOP + "XL,blue flag.png\nXXL,blue flag.png\n")
    run()
    desk.undo(change)
    assert {status for _, status in flags()} == {"machine"}


def test_an_open_page_approves_no_text_of_a_row_that_has_changed(run, desk):
    approval = on_page(desk, "S: a flag", "approved")
    Path("shop.csv").write_text(SHOP.replace("S,", "Coat,"))
    run()
    with pytest.raises(ChangedElsewhereError, match="Coat"):
        desk.correct(approval)


def test_a_replacement_on_an_open_page_undoes_no_rejection(desk):
    replacement = on_page(desk, "S: a banner", "edited")
    type_into("S", status="rejected")
    with pytest.raises(ChangedElsewhereError):
        desk.correct(replacement, is_unread=True)


def test_a_replaced_text_stays_unreviewed_and_outlasts_a_run(run, desk, cli):
    desk.correct(on_page(desk, "S: a banner", "edited"), is_unread=True)
    run("--overwrite")
    assert flags() == [(f"{size}: a banner", "machine") for size in "SML"]
    type_into("L", status="rejected")
    result = cli("export", "out.csv", "--plain", "plain.csv", "--reviewed")
    assert "row(s) that nobody has reviewed" in result.err
    assert load("plain.csv") == []

    type_into("S", status="approved")
    cli("export", "out.csv", "--plain", "plain.csv", "--reviewed")
    assert [row["caption"] for row in load("plain.csv")] == ["S: a banner", "M: a banner"]


def test_a_new_row_is_warned_that_its_photos_kept_caption_is_of_another_picture(run):
    drawing("red", "flag", 2).save("photos/blue flag.png")
    Path("shop.csv").write_text(SHOP + "XL,blue flag.png\n")
    run("--only-missing")
    marks = ["photo replaced" in row["review"] for row in load("out.csv") if "flag" in row["image"]]
    assert marks == [True] * 4
