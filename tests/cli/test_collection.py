"""The `caption` command on folders and tables, and its outputs."""

import csv
import json
import shutil
from pathlib import Path

import pytest
from PIL import Image
from pycocotools.coco import COCO

from rsa_caption.datasets import groups
from rsa_caption.datasets.captions import read_examples
from tests.helpers import records
from tests.toys import drawing


def test_subfolders_as_one_group_or_one_each(caption):
    for folder in ("photos/more/deep", "photos/.hidden"):
        Path(folder).mkdir(parents=True)
        drawing("red", "flag").save(f"{folder}/a.PNG")
    Path("photos/more/loop").symlink_to("..")
    for litter in (".DS_Store", "._a.jpg", "Thumbs.db", "notes.txt"):
        Path("photos/more", litter).touch()

    def found(*flags):
        listed = records(caption("photos", "--format", "jsonl", *flags).out)
        return [(r["group"], len(r["distractors"])) for r in listed]

    assert found() == [("1", 2)] * 3
    assert found("--recursive") == [("1", 3)] * 4
    assert found("--group-by-folder") == [("photos", 2)] * 3 + [("photos/more/deep", 0)]


def test_other_columns_pass_through_as_text(caption):
    rows = ["SKU;group;image;Caption;=cmd", "007;x;red ball.png;old;=1+1", "8;x;gone.png;;"]
    Path("photos/g.csv").write_text("\n".join(rows))
    good, failed = records(caption("--groups", "photos/g.csv", "--format", "jsonl").out)
    assert (good["SKU"], good["input_Caption"], good["caption"]) == ("007", "old", "a ball")
    assert (failed["SKU"], "error" in failed) == ("8", True)
    caption("--groups", "photos/g.csv", "--output", "out.csv")
    first, _ = csv.DictReader(Path("out.csv").read_text("utf-8-sig").splitlines())
    assert (first["SKU"], first["'=cmd"]) == ("007", "'=1+1")
    assert "007" in caption("--groups", "photos/g.csv").out


def test_copies_share_a_caption_and_leave_room_for_look_alikes(caption):
    (large := drawing("red", "ball").resize((400, 400))).save("photos/red ball.png")
    for n in range(3):
        large.resize((100 + 50 * n,) * 2).save(f"photos/small {n}.jpg")
    shutil.copy("photos/red ball.png", "photos/same.png")
    blue, _, *reds = records(caption("photos", "--distractors", 2, "--format", "jsonl").out)
    assert "photos/blue flag.png" in blue["distractors"]
    assert len(reds) == 5
    for red in reds:
        assert (red["caption"], red["distinct"], red["reason"]) == ("a red ball", False, "copy")
        assert sorted(red["distractors"]) == ["photos/blue ball.png", "photos/blue flag.png"]
        assert red["rival"] in {other["image"] for other in reds} - {red["image"]}


def test_the_order_of_the_images_does_not_matter(caption, world):
    paths = sorted(world.glob("*.png"))
    flags = ["--distractors", 3, "--format", "jsonl"]
    assert records(caption(*paths, *flags).out) == records(caption(*paths[::-1], *flags).out)[::-1]


def test_regions_of_one_photo(caption):
    scene = Image.new("RGB", (96, 48))
    scene.paste(drawing("red", "ball"))
    scene.paste(drawing("blue", "ball"), (48, 0))
    scene.save("scene.png")
    left, right = "scene.png#xywh=0,0,48,48", "scene.png#xywh=48,0,48,48"
    for _ in range(2):  # the second from the cache
        found = records(caption(left, right, "--format", "jsonl").out)
        assert [(r["image"], r["caption"]) for r in found] == [
            (left, "a red ball"),
            (right, "a blue ball"),
        ]
    Path("g.csv").write_text(f'group,image\nx,"{left}"\nx,"{right}"\n')
    (found,) = records(caption("--groups", "g.csv", "--target", right, "--format", "jsonl").out)
    assert found["caption"] == "a blue ball"


def test_coco_results_open_in_cocos_own_library(caption):
    Path("photos/red ball.png").rename("photos/COCO_val2014_000000000042.png")
    Path("photos/blue ball.png").rename("photos/000007.png")
    Path("photos/blue flag.png").write_text("")
    caption("photos", "--format", "coco", "--output", "results.json")
    Path("truth.json").write_text(json.dumps({"info": {}, "images": [{"id": 42}, {"id": 7}]}))
    results = COCO("truth.json").loadRes("results.json")
    assert [results.imgToAnns[n][0]["caption"] for n in (42, 7)] == ["a red ball", "a blue ball"]


def test_sidecars_replace_our_own_but_not_the_users(caption):
    def texts():
        return [example.caption.strip() for example in read_examples(Path("photos"))]

    Path("photos/blue flag.txt").write_text("Mine")
    flags = ["photos", "--sidecars", "--output", "out.jsonl", "--overwrite"]
    assert "kept 1 text file" in caption(*flags).err
    assert texts() == ["a ball", "Mine", "a red ball"]
    caption(*flags, "--method", "literal")
    assert texts() == ["a ball", "Mine", "a ball"]
    caption("photos", "--replace-sidecars")
    assert texts() == ["a ball", "a flag", "a red ball"]


def test_photos_with_one_stem_get_a_sidecar_each(caption):
    Path("photos/blue ball.png").rename("photos/red ball.jpg")
    caption("photos/red ball.jpg", "photos/red ball.png", "--sidecars")
    assert Path("photos/red ball.jpg.txt").read_text() == "a blue ball\n"
    assert Path("photos/red ball.png.txt").read_text() == "a red ball\n"


@pytest.mark.parametrize("size", [(1, 1), (9000, 30), (1, 5000)])
def test_odd_shapes_are_captioned_and_shown(caption, size):
    Image.new("RGB", size, "red").save("photos/odd.png")
    assert caption("photos", "--report", "page.html").status == 0


def test_a_group_past_the_limit_is_refused(caption, monkeypatch):
    monkeypatch.setattr(groups, "MAX_GROUP", 2)
    assert caption("photos").err == "error: the group '1' has more than 2 images: split it\n"


def test_a_group_with_no_readable_file_fails_alone(caption):
    Path("g.csv").write_text(
        "group,image\na,photos/red ball.png\na,photos/blue ball.png\nb,gone.png"
    )
    result = caption("--groups", "g.csv", "--format", "jsonl")
    assert (result.status, ["error" in r for r in records(result.out)]) == (1, [False, False, True])


def test_coco_ids_are_not_shared_between_folders(caption):
    for folder, name in zip("ab", ["red ball", "blue ball"], strict=True):
        Path(folder).mkdir()
        shutil.copy(f"photos/{name}.png", f"{folder}/1.png")
    results = json.loads(caption("a", "b", "--format", "coco").out)
    assert [result["image_id"] for result in results] == [1, "b/1.png"]


def test_our_sidecars_stay_ours_over_a_run_that_wrote_none(caption):
    flags = ["photos", "--output", "out.jsonl", "--overwrite"]
    caption(*flags, "--sidecars")
    caption(*flags, "--method", "literal")
    caption(*flags, "--method", "literal", "--sidecars")
    assert Path("photos/red ball.txt").read_text() == "a ball\n"
