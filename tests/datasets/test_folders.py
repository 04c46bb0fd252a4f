import os
from pathlib import Path

import pytest

from rsa_caption import InputError
from rsa_caption.datasets.folders import group_of_inputs, groups_of_folders
from rsa_caption.images.paths import list_images


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def make(*names):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()


def names_in(folder):
    return [member.name for member in group_of_inputs([folder], recursive=True).members]


def test_a_folders_other_files_are_ignored(caplog):
    make(".DS_Store", "._a.jpg", "Thumbs.db", "a.txt", "b.JPG", "a.png", "c.HIF")
    assert [path.name for path in list_images(Path())] == ["a.png", "b.JPG", "c.HIF"]
    assert names_in(".") == ["./a.png", "./b.JPG", "./c.HIF"]
    assert not caplog.messages


def test_a_folder_comes_before_its_subfolders_and_those_by_name():
    make("p/b/1.jpg", "p/a/z/1.jpg", "p/a/1.jpg", "p/z.jpg", "p/#1 best/1.jpg")
    expected = ["p/z.jpg", "p/#1 best/1.jpg", "p/a/1.jpg", "p/a/z/1.jpg", "p/b/1.jpg"]
    assert names_in("p") == expected


@pytest.mark.parametrize(
    "folder",
    ["@eaDir/a.jpg", "#recycle", "@Recycle", ".@__thumb", "$RECYCLE.BIN", "__MACOSX", ".Trash-1"],
)
def test_thumbnails_and_bins_are_skipped_unless_they_are_named(folder):
    make("p/a.jpg", f"p/{folder}/b.jpg")
    assert names_in("p") == ["p/a.jpg"]
    assert [group.id for group in groups_of_folders(["p"])] == ["p"]
    assert names_in(f"p/{folder}") == [f"p/{folder}/b.jpg"]


def test_formats_that_we_do_not_read_are_counted_in_one_note(caplog):
    make("p/a.jpg", "p/b.jxl", "p/c.CR3", "p/raw/d.cr3")
    assert names_in("p") == ["p/a.jpg"]
    assert caplog.messages == ["note: p: skipped formats that we do not read: 2 .cr3, 1 .jxl"]
    with pytest.raises(InputError, match=r"no pictures in a format we read, only 1 \.cr3"):
        names_in("p/raw")


def test_link_loops_and_pipes_are_skipped_with_a_note(caplog):
    make("p/a.jpg")
    os.mkfifo("p/pipe.jpg")
    links = {"self.jpg": "self.jpg", "x": "y", "y": "x", "up": ".", "to pipe.png": "pipe.jpg"}
    for link, target in links.items():
        Path("p", link).symlink_to(target)
    assert names_in("p") == ["p/a.jpg"]
    for name in ("pipe.jpg", *links):
        assert caplog.text.count(f"skipped p/{name},") == 1


def test_a_link_to_a_missing_photo_is_kept_so_that_it_fails():
    Path("gone.jpg").symlink_to("elsewhere.jpg")
    assert names_in(".") == ["./gone.jpg"]


def test_trainers_masks_and_excluded_names_are_left_out(caplog):
    masks = ["p/a-masklabel.png", "p/a-condlabel.png", "p/_controls/a.depth.jpg"]
    make("p/a.jpg", "p/face-mask.jpg", "p/Masks/a.png", "p/b/a_seg.PNG", *masks)
    group = group_of_inputs(["p", "p/b/a_seg.PNG"], True, exclude=["masks/", "*_seg.png"])
    assert [member.path.name for member in group.members] == ["a.jpg", "face-mask.jpg"]
    assert "left out 3 mask(s) or conditioning image(s)" in caplog.text
    assert len(group_of_inputs(masks).members) == 3  # they were asked for by name
    for pattern, cause in [("*", "leaves no pictures"), ("", "takes a name")]:
        with pytest.raises(InputError, match=cause):
            groups_of_folders(["p"], [pattern])
