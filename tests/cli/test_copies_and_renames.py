"""People's work follows the photo, and survives copies of the output that come back."""

import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import openpyxl
import pytest
from openpyxl.styles import Font, PatternFill
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from rsa_caption.collection.output import Output
from tests.reviewer import correct, shown_rows
from tests.spreadsheet import change, load, row_of, save
from tests.toys import drawing


@pytest.fixture
def run(caption):
    """Captions `photos` into out.csv, which it has done once."""
    caption("photos", "--output", "out.csv")
    return lambda *flags, photos="photos": caption(photos, "--output", "out.csv", *flags)


def states(path="out.csv"):
    return [(row["caption"], row["status"]) for row in load(path)]


def backups():
    return [path.read_bytes() for path in sorted(Path().glob("*.old*"))]


def tag(path):
    """As another program does: the same pixels in other bytes."""
    tags = PngInfo()
    tags.add_text("Author", "Ann")
    Image.open(path).copy().save(path, pnginfo=tags, compress_level=1)


def test_an_old_copy_undoes_nothing(run):
    correct("out.csv", "red", "First", "edited")
    mailed = load("out.csv")
    correct("out.csv", "blue ball", "Ours", "edited")
    correct("out.csv", "flag", None, "approved")
    correct("out.csv", "red", "Second", "edited")
    change("out.csv", "red", notes="ask Ann")
    drawing("red", "flag").save("photos/z.png")
    run()
    correct("out.csv", "z.png", "New", "edited")
    expected = Path("out.csv").read_bytes()
    save("out.csv", mailed)
    correct("out.csv", "no photo", None, "approved")  # which only opens it
    assert (Path("out.csv").read_bytes(), backups()) == (expected, [])


@pytest.mark.parametrize("is_deleted", [False, True])
def test_a_copy_from_before_a_row_was_added_is_told_from_its_deletion(run, is_deleted):
    correct("out.csv", "", None, "approved")  # so the next run changes none of these rows
    mailed = load("out.csv")
    drawing("red", "flag").save("photos/z.png")
    run()
    correct("out.csv", "z.png", "New", "edited")
    save("out.csv", load("out.csv")[:3] if is_deleted else mailed)
    assert len(shown_rows("out.csv")) == len(load("out.csv")) == (3 if is_deleted else 4)


@pytest.mark.parametrize(
    ("returning", "is_back"),
    [
        pytest.param(lambda old, now: old, False, id="an old copy"),
        pytest.param(lambda old, now: [*old[:2], old[2] | {"notes": "x"}], True, id="edited there"),
        pytest.param(lambda old, now: [*now, old[2]], True, id="pasted back"),
    ],
)
def test_a_deleted_row_returns_only_if_someone_wants_it(run, returning, is_back):
    correct("out.csv", "red", "Ours", "edited")
    mailed = load("out.csv")
    save("out.csv", mailed[:2])
    shown_rows("out.csv")
    for _ in range(2):
        save("out.csv", returning(mailed, load("out.csv")[:2]))
        assert len(shown_rows("out.csv")) == len(load("out.csv")) == 2 + is_back
    run()
    assert states()[2] == ("Ours", "edited")


def test_the_backup_of_a_narrower_run_can_be_put_back(run):
    run("--target", "photos/red ball.png")
    Path("out.csv.old").replace("out.csv")
    assert len(shown_rows("out.csv")) == 3


@pytest.mark.parametrize(
    ("typed", "other"), [({"caption": "Theirs"}, "Theirs"), ({"status": "approved"}, "a flag")]
)
def test_a_conflict_keeps_both_texts_until_someone_chooses(run, typed, other):
    shutil.copy("out.csv", "mailed.csv")
    correct("out.csv", "flag", "Ours", "edited")
    change("mailed.csv", "flag", **typed)
    change("mailed.csv", "red", caption="No conflict")
    shutil.copy("mailed.csv", "out.csv")
    assert "1 row(s) were changed in two places" in run().err
    flag = row_of("out.csv", "flag")
    assert (flag["caption"], flag["conflicting_texts"]) == ("Ours", f'["{other}"]')
    assert ("conflict" in flag["review"], states()[2]) == (True, ("No conflict", "edited"))

    change("out.csv", "flag", status="approved")
    run()
    shutil.copy("mailed.csv", "out.csv")  # its text has been seen, so there is no new conflict
    run()
    flag = row_of("out.csv", "flag")
    assert (flag["caption"], flag["review"], flag["conflicting_texts"]) == ("Ours", "[]", "")


def test_two_copies_of_one_revision_keep_both_captions_and_both_remarks(run):
    mailed = Path("out.csv").read_bytes()
    for name in ("Ann", "Bo"):
        Path("out.csv").write_bytes(mailed)
        change("out.csv", "flag", caption=f"By {name}", notes=name)
        run()
    flag = row_of("out.csv", "flag")
    assert (flag["caption"], flag["conflicting_texts"]) == ("By Bo", '["By Ann"]')
    assert flag["notes"] == "Ann / Bo"


def test_an_approval_in_an_old_copy_does_not_cover_a_photo_that_was_replaced_since(run):
    mailed = load("out.csv")
    drawing("red", "flag", 2).save("photos/blue ball.png")
    run()
    mailed[0]["status"] = "approved"
    save("out.csv", mailed)
    run()
    assert states()[0] == ("a ball", "approved")
    assert "photo replaced" in load("out.csv")[0]["review"]


def test_a_bare_copy_is_reviewed_elsewhere_and_comes_back(run):
    correct("out.csv", "red", "First", "edited")
    Path("away").mkdir()
    shutil.copy("out.csv", "away")
    correct("away/out.csv", "flag", "Theirs", "edited")
    correct("out.csv", "red", "Second", "edited")
    shutil.copy("away/out.csv", "out.csv")
    assert "two places" not in run().err
    assert states() == [("a ball", "machine"), ("Theirs", "edited"), ("Second", "edited")]


def test_a_caption_that_is_pasted_back_from_an_earlier_run_is_an_edit(run):
    run("--overwrite", "--method", "literal")
    change("out.csv", "red", caption="a red ball")
    run("--overwrite", "--method", "literal")
    assert states()[2] == ("a red ball", "edited")


@pytest.mark.parametrize(
    "column",
    ["reason", "literal", "error", "alternatives", "image", "group", "found_text", "row_revision"],
)
def test_a_remark_in_a_column_of_ours_is_in_some_file(run, column):
    first, *others = load("out.csv")
    save("out.csv", [first | {column: "ask Ann"}, *others])
    run()
    assert any(b"ask Ann" in each for each in [Path("out.csv").read_bytes(), *backups()])


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("fill", PatternFill("solid", fgColor="FFFF00")),
        ("font", Font(strike=True)),
        ("hyperlink", "notes.txt"),
    ],
)
def test_a_workbook_that_someone_marked_up_gets_a_backup(caption, name, value):
    caption("photos", "--output", "out.xlsx")
    book = openpyxl.load_workbook("out.xlsx")
    setattr(book.active["C2"], name, value)
    book.save("out.xlsx")
    theirs = Path("out.xlsx").read_bytes()
    caption("photos", "--output", "out.xlsx")
    assert backups() == [theirs]


def test_an_edit_stays_with_its_row_when_a_spreadsheet_rounds_the_ids(caption):
    rows = [f"a,photos/red ball.png,400638133393{last}" for last in (1, 2)]
    Path("g.csv").write_text("\n".join(["group,image,ean", *rows]))
    caption("--groups", "g.csv", "--output", "out.csv")
    first, second = (row | {"ean": "4,00638E+12"} for row in load("out.csv"))
    save("out.csv", [second | {"caption": "Ours"}, first], ";")
    caption("--groups", "g.csv", "--output", "out.csv")
    found = [(row.cells["ean"][-1], row.has_own_decision) for row in shown_rows("out.csv")]
    assert (found, backups()) == ([("1", False), ("2", True)], [])


def test_retyped_headings_and_revisions_that_were_sorted_apart_are_no_edits(run):
    before = Path("out.csv").read_bytes()
    rows = load("out.csv")
    pairs = zip(rows, rows[::-1], strict=True)
    mixed = [row | {"row_revision": other["row_revision"]} for row, other in pairs]
    save("out.csv", [{name.title().replace("_", " "): row[name] for name in row} for row in mixed])
    run()
    assert (Path("out.csv").read_bytes(), backups()) == (before, [])


def test_revisions_that_were_sorted_apart_move_no_text_between_names_in_another_script(run):
    Path("photos/red ball.png").rename("photos/球.png")
    Path("photos/blue flag.png").rename("photos/旗.png")
    run()
    first, second, third = load("out.csv")
    before = states()
    second["row_revision"], third["row_revision"] = third["row_revision"], second["row_revision"]
    save("out.csv", [first, second, third])
    run()
    assert states() == before


def test_work_follows_a_renamed_folder_a_swap_and_a_tagging(run):
    correct("out.csv", "flag", "Our flag", "edited")
    correct("out.csv", "red", None, "approved")
    Path("photos").rename("images")
    for old, new in [("blue flag", "x"), ("red ball", "blue flag"), ("x", "red ball")]:
        Path(f"images/{old}.png").rename(f"images/{new}.png")
    for path in Path("images").iterdir():
        tag(path)
    assert "searched for 0" in run(photos="images").err
    assert states() == [("a ball", "machine"), ("a red ball", "approved"), ("Our flag", "edited")]
    assert {row["review"] for row in load("out.csv")[1:]} == {"[]"}
    assert (load("out.csv")[1]["rival"], backups()) == ("images/blue ball.png", [])


def test_photos_that_swap_names_do_not_keep_each_others_sidecars(run):
    correct("out.csv", "flag", "Our flag", "edited")
    run("--sidecars")
    for old, new in [("blue flag", "x"), ("red ball", "blue flag"), ("x", "red ball")]:
        Path(f"photos/{old}.png").rename(f"photos/{new}.png")
    run("--sidecars")
    texts = [Path(f"photos/{name}.txt").read_text() for name in ("red ball", "blue flag")]
    assert texts == ["Our flag\n", "a red ball\n"]


def test_identical_files_keep_their_own_texts(run):
    shutil.copy("photos/red ball.png", "photos/same.png")
    run()
    correct("out.csv", "red", "One", "edited")
    correct("out.csv", "same", "Two", "edited")
    Path("photos").rename("images")
    Path("images/red ball.png").rename("images/z.png")
    run(photos="images")
    assert [row_of("out.csv", name)["caption"] for name in ("z.png", "same")] == ["One", "Two"]


@pytest.mark.parametrize("has_revisions", [True, False])
def test_an_output_without_its_store_keeps_its_texts_and_its_warnings(run, has_revisions):
    correct("out.csv", "red", None, "approved")
    drawing("red", "flag", 2).save("photos/red ball.png")
    run()
    change("out.csv", "flag", caption="Ours")
    if not has_revisions:
        save("out.csv", [row | {"row_revision": ""} for row in load("out.csv")])
    Path("out.csv.db").unlink()
    assert run("--prefix", "a red").status == 0
    status = "edited" if has_revisions else "machine"
    assert states() == [("a ball", "machine"), ("Ours", status), ("a red ball", "approved")]
    assert "photo replaced" in load("out.csv")[2]["review"]
    run("--overwrite")
    assert any(b"Ours" in each for each in [Path("out.csv").read_bytes(), *backups()])


@pytest.mark.parametrize("has_store", [True, False])
def test_the_decorative_mark_and_a_caption_exclude_each_other(run, has_store):
    change("out.csv", "flag", decorative="true")
    run()
    change("out.csv", "flag", caption="Ours")
    change("out.csv", "red", decorative="true")
    if not has_store:
        Path("out.csv.db").unlink()
    found = [(row.caption, row.status, row.is_decorative) for row in shown_rows("out.csv")]
    assert found[1:] == [("Ours", "edited", False), ("", "edited", True)]


def test_a_caption_that_is_typed_with_the_decorative_mark_is_in_some_file(run):
    change("out.csv", "flag", caption="Only a border", decorative="true")
    run()
    assert any(b"Only a border" in each for each in backups())


@contextmanager
def locked():
    """As a spreadsheet holds out.csv on Windows."""
    replace = Path.replace

    def unless_open(self, target):
        if Path(target).name == "out.csv":
            raise PermissionError(13, "Permission denied")
        return replace(self, target)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Path, "replace", unless_open)
        yield


def test_a_locked_output_stops_no_run_and_catches_up_later(run, cli):
    drawing("red", "flag").save("photos/z.png")
    with locked():
        for text in ("Typed", "Typed again"):  # in the spreadsheet that holds the lock
            change("out.csv", "blue flag", caption=text)
            result = run()
            assert (result.status, result.err.count("out.csv is locked")) == (0, 1)
    assert len(load("out.csv")) == 3
    cli("export", "out.csv", "--plain", "plain.csv")
    assert (len(load("out.csv")), states()[1]) == (4, ("Typed again", "edited"))
    assert "conflict" not in row_of("out.csv", "blue flag")["review"]


@pytest.mark.parametrize(
    ("column", "typed", "status"),
    [
        ("caption", ["A", "B", "A"], "edited"),
        ("caption", ["B", "a flag"], "machine"),
        ("caption", ["B", "a flag", "B"], "edited"),
        ("status", ["approved", "machine"], "machine"),
        ("status", ["approved", "rejected", "approved"], "approved"),
        ("decorative", ["true", ""], "machine"),
        ("notes", ["A", "B", "A"], "machine"),
        ("notes", ["A", ""], "machine"),
    ],
)
def test_what_was_typed_last_in_a_locked_output_counts(run, column, typed, status):
    with locked():
        for cell in typed:
            change("out.csv", "flag", **{column: cell})
            shown_rows("out.csv")
    run()
    flag = row_of("out.csv", "flag")
    expected = {"caption": "a flag", "status": status, "conflicting_texts": "", column: typed[-1]}
    assert {name: flag[name] for name in expected} == expected


def test_a_persons_text_that_is_typed_back_into_a_locked_output_returns(run):
    correct("out.csv", "flag", "A", "edited")
    with locked():
        change("out.csv", "flag", caption="B")
        run()
        change("out.csv", "flag", caption="A")
    assert "1 row(s) are again as before your edits" in run().err
    assert states()[1] == ("A", "edited")


def test_saving_a_locked_output_undoes_no_review_and_can_undo_a_deletion(run):
    with locked():
        change("out.csv", "flag", caption="Typed")
        correct("out.csv", "flag", "Reviewed", "edited")
        change("out.csv", "flag", caption="a flag")
        rows = load("out.csv")
        for saved in (rows[1:], rows):
            save("out.csv", saved)
            assert len(shown_rows("out.csv")) == len(saved)
    assert shown_rows("out.csv")[1].caption == "Reviewed"


def test_an_old_copy_undoes_no_edit_that_only_a_stopped_run_has_seen(run):
    mailed = load("out.csv")
    change("out.csv", "flag", caption="Ours", notes="ask Ann")
    Output(Path("out.csv")).close()  # which merges the file, and does not write it
    save("out.csv", mailed)
    flag = shown_rows("out.csv")[1]
    assert (flag.caption, flag.added) == ("Ours", {"notes": "ask Ann"})


def test_every_text_that_a_person_wrote_stays_in_the_store(run):
    for text in ("First", "Second"):
        correct("out.csv", "flag", text, "edited")
    change("out.csv", "flag", caption="", status="")
    run()
    with closing(sqlite3.connect("out.csv.db")) as store:
        query = "SELECT json_extract(data, '$.fields.caption') FROM revisions"
        assert {("First",), ("Second",)} <= set(store.execute(query))


def test_a_rejected_caption_stays_rejected_and_leaves_its_sidecar(run):
    run("--sidecars")
    change("out.csv", "flag", status="Rejected")
    run("--sidecars", "--overwrite")
    assert (states()[1], Path("photos/blue flag.txt").read_text()) == (("a flag", "rejected"), "\n")


def test_a_rerun_with_nothing_to_do_loads_no_model_and_any_change_is_noticed(run, model_flags):
    code = "import sys, atexit; atexit.register(lambda: print('torch' in sys.modules))\n"
    code += "from rsa_caption.cli import main; main()"
    command = [sys.executable, "-c", code, "caption", *model_flags, "photos", "--output", "out.csv"]
    idle = subprocess.run(command, capture_output=True, text=True)
    assert (idle.returncode, idle.stdout, "3 kept" in idle.stderr) == (0, "False\n", True)

    for step in [
        lambda: tag("photos/red ball.png"),
        lambda: change("out.csv", "flag", caption="Ours"),
        lambda: correct("out.csv", "red", None, "approved"),
        lambda: Path("photos/blue ball.png").unlink(),
        Path("out.csv").unlink,
    ]:
        step()
        assert ["nothing has changed" in run().err for _ in range(2)] == [False, True]


@pytest.mark.skipif(os.name == "nt", reason="POSIX permissions")
def test_the_store_is_as_private_as_the_output_and_is_the_only_file_beside_it(run):
    Path("out.csv").chmod(0o600)
    run()
    beside = {path.name: path.stat().st_mode & 0o777 for path in Path().glob("*out.csv*")}
    assert beside == {"out.csv": 0o600, "out.csv.db": 0o600}


@pytest.mark.parametrize(
    ("statement", "message"),
    [("PRAGMA user_version = 2", "newer format"), ("PRAGMA application_id = 0", "not a store of")],
)
def test_another_programs_or_a_newer_releases_database_is_left_alone(run, statement, message):
    with closing(sqlite3.connect("out.csv.db")) as store:
        store.execute(statement)
    before = Path("out.csv.db").read_bytes()
    result = run()
    assert (result.status, message in result.err) == (2, True)
    assert Path("out.csv.db").read_bytes() == before


def test_a_damaged_store_is_named(run):
    Path("out.csv.db").write_text("Dear diary, " * 100)
    result = run()
    assert (result.status, result.err.count("\n"), "is damaged" in result.err) == (2, 1, True)


def test_a_huge_file_is_refused_unread(cli):
    with Path("huge.csv").open("wb") as file:
        file.truncate(3 * 10**9)
    result = cli("export", "huge.csv", "--plain", "plain.csv")
    assert (result.status, "larger than the limit" in result.err) == (2, True)
    assert not Path("huge.csv.db").exists()


def test_a_rerun_removes_what_a_kill_left_half_written(run, monkeypatch):
    with monkeypatch.context() as patch:  # as in a kill, nothing is cleaned up
        patch.setattr(Path, "replace", lambda *_: sys.exit(9))
        patch.setattr(Path, "unlink", lambda *_, **__: None)
        run("--overwrite")
    assert len(list(Path().glob(".*.partial"))) == 1
    run()
    assert not list(Path().glob(".*.partial"))
