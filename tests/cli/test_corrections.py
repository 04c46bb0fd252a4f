"""What people change in an output stays, and what they leave alone changes as little as it can."""

from pathlib import Path

import openpyxl
import pytest

from rsa_caption import InputError
from rsa_caption.collection import records
from tests import reviewer
from tests.reviewer import shown_rows
from tests.spreadsheet import change, load, row_of, save
from tests.toys import drawing


@pytest.fixture
def run(caption):
    """Captions `photos` into out.csv, which it has done once."""
    caption("photos", "--output", "out.csv")
    return lambda *flags: caption("photos", "--output", "out.csv", *flags)


def state(image, path="out.csv"):
    row = row_of(path, image)
    return row["caption"], row["status"]


def set_aside():
    return list(Path().glob("*.old*"))


def correct(image, text, status, path="out.csv"):
    reviewer.correct(path, image, text, status)


@pytest.mark.parametrize("name", ["o.csv", "o.tsv", "o.xlsx", "o.jsonl"])
def test_edits_outlast_a_new_model_and_reach_sidecars_and_report(caption, trained, name):
    caption("photos", "--output", name, "--sidecars")
    change(name, "flag", caption='Un drapeau, "bleu" été', notes="ask Ann")
    change(name, "red", status="Approved")
    save(name, load(name)[::-1], separator=";", encoding="cp1252", retype=True)
    flags = ["--model", trained["char"], "--prefix", "a blue", "--report", "page.html"]
    assert caption("photos", "--output", name, "--sidecars", "--overwrite", *flags).status == 0
    assert state("flag", name) == ('Un drapeau, "bleu" été', "edited")
    assert row_of(name, "flag")["notes"] == "ask Ann"
    assert state("red", name) == ("a red ball", "approved")
    assert state("blue ball", name)[0].startswith("a blue")
    assert Path("photos/blue flag.txt").read_text("utf-8") == 'Un drapeau, "bleu" été\n'
    assert ("drapeau" in Path("page.html").read_text("utf-8"), set_aside()) == (True, [])


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "ascii"])
def test_saving_again_is_no_edit(caption, encoding):
    Path("photos/red ball.png").rename("photos/球 é.png")
    rows = ["007,photos/球 é.png,0012,19.90", "007,photos/球 é.png,0013,5", "007,photos/x.png,1,"]
    Path("g.csv").write_text("\n".join(["group,image,sku,price", *rows]), "utf-8")
    flags = ["--groups", "g.csv", "--output", "out.csv", "--template", "={sku} 球 {caption}"]
    caption(*flags)
    before = Path("out.csv").read_bytes()
    ids = [row.id for row in shown_rows("out.csv")]
    save("out.csv", load("out.csv")[::-1], "\t", encoding, retype=True)
    assert [row.id for row in shown_rows("out.csv")] == ids[::-1]
    caption(*flags)
    assert (Path("out.csv").read_bytes(), set_aside()) == (before, [])


@pytest.mark.parametrize("text", ["", "球 \U0001f600", "word " * 200, "=1+1", "two\nlines"])
@pytest.mark.parametrize("level", ["char", "word"])
def test_any_text_may_be_a_correction(run, trained, text, level):
    correct("flag", text, "edited")
    assert run("--overwrite", "--model", trained[level]).status == 0
    assert shown_rows("out.csv")[1].caption == text.strip()


def test_a_removed_photos_edit_stays_and_comes_back_with_it(run):
    change("out.csv", "flag", caption="Ours")
    Path("photos/blue flag.png").rename("away.png")
    assert "no longer listed" in run("--sidecars", "--report", "page.html").err
    assert "no longer listed" in row_of("out.csv", "flag")["review"]
    save("out.csv", load("out.csv")[:-1])
    assert "1 row(s) with your work were deleted" in run().err
    assert len(load("out.csv")) == 2
    Path("away.png").rename("photos/blue flag.png")
    run()
    assert state("flag") == ("Ours", "edited")
    assert "listed" not in row_of("out.csv", "flag")["review"]


def test_edits_follow_a_folder_that_moves(run, caption, monkeypatch):
    change("out.csv", "flag", caption="Ours")
    Path("moved").mkdir()
    Path("photos").rename("moved/photos")
    monkeypatch.chdir("moved")
    caption("photos", "--output", "../out.csv")
    assert state("flag", "../out.csv") == ("Ours", "edited")


def test_a_replaced_photo_is_marked_until_someone_looks(run):
    change("out.csv", "flag", caption="Ours")
    drawing("red", "flag", 2).save("photos/blue flag.png")
    drawing("blue", "flag", 4).save("photos/blue ball.png")
    for _ in range(2):
        run()
        assert ["photo replaced" in row["review"] for row in load("out.csv")] == [True, True, False]
    assert (state("blue flag")[0], "flag" in state("blue ball")[0]) == ("Ours", True)
    correct("blue flag", "Ours", "approved")
    assert "photo replaced" not in row_of("out.csv", "blue flag")["review"]


def test_a_decorative_photo_that_is_replaced_is_marked(run):
    change("out.csv", "flag", decorative="true")
    drawing("red", "flag", 2).save("photos/blue flag.png")
    run()
    assert "photo replaced" in row_of("out.csv", "flag")["review"]


def after_captioning(patch, event):
    """Have the event happen once a run has its results, and before it saves them."""
    caption_photos = records.caption_photos

    def with_event(*args, **kwargs):
        done = caption_photos(*args, **kwargs)
        event(done.results)
        return done

    patch.setattr(records, "caption_photos", with_event)


def test_a_new_picture_that_failed_once_does_not_get_the_old_ones_caption(run, monkeypatch):
    def fail(results):
        (photo,) = [photo for photo in results if "flag" in photo[1]]
        results[photo] = {"error": "the server is busy"}

    drawing("red", "ball", 2).save("photos/blue flag.png")
    with monkeypatch.context() as patch:
        after_captioning(patch, fail)
        run()
    run()
    assert "ball" in state("flag")[0]


@pytest.mark.parametrize("status", ["edited", "rejected"])
def test_a_decision_that_is_withdrawn_during_a_run_stays_withdrawn(run, monkeypatch, status):
    correct("flag", "Ours", status)
    with monkeypatch.context() as patch:
        after_captioning(patch, lambda _: change("out.csv", "flag", caption="", status=""))
        run()
    assert state("flag") == ("", "machine")
    run()
    assert state("flag") == ("a flag", "machine")


def test_an_old_caption_changes_only_if_a_new_photo_makes_it_ambiguous(run):
    Path("photos/blue ball.png").rename("away.png")
    run()
    assert state("red")[0] == "a red ball"
    run("--overwrite")
    assert state("red")[0] == "a ball"
    Path("away.png").rename("photos/blue ball.png")
    run()
    assert (state("red")[0], state("flag")[0]) == ("a red ball", "a flag")


def test_a_spreadsheet_that_stayed_open_undoes_no_edit(run):
    still_open = load("out.csv")
    correct("flag", "Ours", "edited")
    run("--overwrite", "--method", "literal")
    still_open[0]["caption"] = "Typed"
    save("out.csv", still_open)
    run("--method", "literal")
    assert [state(image) for image in ("blue ball", "flag", "red")] == [
        ("Typed", "edited"),
        ("Ours", "edited"),
        ("a ball", "machine"),
    ]


def test_a_changed_caption_counts_as_edited_whatever_its_status_says(run):
    correct("flag", "a flag", "approved")
    change("out.csv", "flag", caption="Ours")
    run()
    assert state("flag") == ("Ours", "edited")


def test_a_correction_reaches_our_sidecar_at_once_and_leaves_the_users_alone(run):
    run("--sidecar-extension", ".cap")
    Path("photos/red ball.cap").write_text("Mine")
    for text in ("First", "Second"):
        correct("flag", text, "edited")
        correct("red", text, "edited")
        assert Path("photos/blue flag.cap").read_text() == f"{text}\n"
    change("out.csv", "flag", caption="Third")
    run("--sidecar-extension", ".cap")
    assert Path("photos/blue flag.cap").read_text() == "Third\n"
    assert Path("photos/red ball.cap").read_text() == "Mine"


def test_a_row_is_handed_back(run):
    correct("flag", "Ours", "edited")
    correct("red", "a red ball", "approved")
    change("out.csv", "flag", caption="", status="")
    change("out.csv", "red", status="machine")
    run()
    assert [state("flag"), state("red")] == [("a flag", "machine"), ("a red ball", "machine")]


def test_remarks_under_status_and_review_get_columns_of_their_own(run):
    change("out.csv", "flag", status="todo", review="too short")
    for _ in range(2):
        run()
        row = row_of("out.csv", "flag")
        assert (row["input_status"], row["input_review"]) == ("todo", "too short")


def test_what_rows_cannot_carry_is_set_aside(caption):
    caption("photos", "--output", "out.xlsx")
    book = openpyxl.load_workbook("out.xlsx")
    book.active["C2"], book.active["R1"], book.active["R2"] = "Ours", "length", "=LEN(C2)"
    book.save("out.xlsx")
    theirs = Path("out.xlsx").read_bytes()
    caption("photos", "--output", "out.xlsx")
    assert [path.read_bytes() for path in set_aside()] == [theirs]
    assert state("blue ball", "out.xlsx") == ("Ours", "edited")


@pytest.mark.parametrize(
    ("old", "new"),
    [(b"image,", b"Checked by Ann\nimage,"), (b",S-1", b",S-2"), (b"\r\n", b",,mine\r\n")],
)
def test_a_title_a_retyped_input_and_a_cell_with_no_heading_are_set_aside(caption, old, new):
    Path("g.csv").write_text("group,image,sku\na,photos/red ball.png,S-1")
    caption("--groups", "g.csv", "--output", "out.csv")
    theirs = Path("out.csv").read_bytes().replace(old, new).replace(b"sku,,mine", b"sku,,")
    Path("out.csv").write_bytes(theirs)
    caption("--groups", "g.csv", "--output", "out.csv")
    assert [path.read_bytes() for path in set_aside()] == [theirs]


def test_a_broken_output_is_refused_until_it_is_mended(run):
    broken = Path("out.csv").read_bytes().replace(b",a flag,", b",our, flag,", 1)
    Path("out.csv").write_bytes(broken)
    result = run()
    assert (result.status, "out.csv, line 3 has more cells" in result.err) == (2, True)
    with pytest.raises(InputError, match="line 3"):
        shown_rows("out.csv")
    assert Path("out.csv").read_bytes() == broken


def test_the_table_for_people_shows_status_and_reasons(run):
    correct("flag", "Ours", "edited")
    drawing("red", "flag").save("photos/blue flag.png")
    run("--overwrite", "--format", "table")
    (line,) = [line for line in Path("out.csv").read_text().splitlines() if "Ours" in line]
    assert line.split()[-3:] == ["photo", "replaced", "edited"]


@pytest.mark.parametrize("name", ["o.csv", "o.jsonl"])
def test_a_last_line_that_was_cut_short_is_no_edit(caption, name):
    caption("photos", "--output", name)
    whole = Path(name).read_bytes()
    Path(name).write_bytes(whole[: whole.rindex(b"a red ball") + 5])
    Path(f"{name}.db").unlink()
    assert caption("photos", "--output", name).status == 0
    assert state("red", name) == ("a red ball", "machine")
