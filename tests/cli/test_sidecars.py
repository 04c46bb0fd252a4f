"""Text files beside photos, where something is in their way."""

import os
from pathlib import Path

import pytest

from tests.toys import drawing

OURS = {"blue ball.txt": "a ball\n", "blue flag.txt": "a flag\n"}


def texts():
    paths = (path for path in Path("photos").glob("*.txt") if path.is_file())
    return {path.name: path.read_text() for path in paths}


def read_only(path):
    path.touch()
    path.chmod(0o444)


def too_long(path):
    """Two pictures with one stem need the longer name."""
    path.with_suffix(".png").rename(path.with_name("x" * 251 + ".png"))
    path.with_name("x" * 251 + ".gif").touch()


@pytest.mark.parametrize("obstacle", [read_only, Path.mkdir, too_long])
def test_one_that_cannot_be_written_fails_alone(caption, obstacle):
    obstacle(Path("photos/red ball.txt"))
    photos = sorted(Path("photos").glob("*.png"), reverse=True)
    result = caption(*photos, "--sidecars", "--output", "out.csv", "--report", "page.html")
    assert (result.status, " 1 failed" in result.err.splitlines()[-1]) == (1, True)
    assert "first: cannot write photos" in result.err
    assert OURS.items() <= texts().items()
    assert Path("page.html").exists()


@pytest.mark.parametrize("flag", ["--sidecars", "--replace-sidecars"])
@pytest.mark.parametrize("target_exists", [True, False])
def test_a_link_is_not_written_through(caption, flag, target_exists):
    if target_exists:
        Path("elsewhere").touch()
    Path("photos/red ball.txt").symlink_to("../elsewhere")
    result = caption("photos", flag)
    assert (result.status, "1 text file(s) that are links" in result.err) == (0, True)
    assert Path("photos/red ball.txt").is_symlink()
    assert not Path("elsewhere").exists() or Path("elsewhere").read_text() == ""


def test_the_runs_own_files_are_no_sidecars(caption):
    table = "group,image\nx,red ball.png\nx,blue ball.png\nx,blue flag.png\n"
    Path("photos/red ball.txt").write_text(table)
    files = ["--groups", "photos/red ball.txt", "--output", "./photos/blue ball.txt"]
    result = caption(*files, "--replace-sidecars")
    assert "2 text file(s) that this run uses for something else" in result.err
    assert texts()["red ball.txt"] == table
    assert Path("photos/blue ball.txt").read_text("utf-8").startswith("image")


def test_a_second_picture_of_one_name_does_not_hide_the_users_text(caption):
    Path("photos/red ball.txt").write_text("Mine")
    drawing("red", "flag").save("photos/red ball.jpg")
    assert "kept 1 text file" in caption("photos", "--sidecars").err
    assert {name for name in texts() if "red" in name} == {"red ball.txt"}


def test_a_second_picture_of_one_name_may_hide_ours(caption):
    caption("photos", "--sidecars", "--output", "out.jsonl")
    drawing("red", "flag").save("photos/red ball.jpg")
    assert "note: kept" not in caption("photos", "--sidecars", "--output", "out.jsonl").err
    assert {"red ball.jpg.txt", "red ball.png.txt"} <= texts().keys()


def test_the_users_text_in_capitals_is_not_hidden(caption):
    Path("photos/red ball.TXT").write_text("Mine")
    caption("photos", "--sidecars")
    assert "red ball.txt" not in os.listdir("photos")  # noqa: PTH208
