import csv
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.helpers import records
from tests.reviewer import correct
from tests.toys import drawing


def test_a_folder_as_json_lines(caption):
    result = caption("photos", "--format", "jsonl")
    assert result.status == 0
    blue, flag, red = records(result.out)
    assert sorted(red.pop("distractors")) == ["photos/blue ball.png", "photos/blue flag.png"]
    assert red.pop("probability") > 0.5
    assert red.pop("chance_true") > 0.5
    assert set(red.pop("doubtful_words")) <= {"red"}
    assert red.pop("rival") == "photos/blue ball.png"
    assert red == {
        **{"image": "photos/red ball.png", "group": "1", "caption": "a red ball"},
        **{"literal": "a ball", "distinct": True, "reason": None, "truncated": False, "version": 1},
        **{"review": [], "status": "machine"},
    }
    assert (blue["literal"], flag["caption"]) == ("a ball", "a flag")


def test_the_table_shows_both_captions(caption):
    heading, _, red, _ = caption("photos/red ball.png", "photos/blue ball.png").out.splitlines()
    assert heading.split() == ["image", "literal", "caption"]
    assert re.split(r"\s\s+", red) == ["photos/red ball.png", "a ball", "a red ball"]


def test_targets_distractors_and_n_best(caption):
    options = ["--distractors", 1, "--n-best", 2, "--format", "jsonl"]
    (found,) = records(caption("photos", "--target", "./photos/red ball.png", *options).out)
    assert found["image"] == "photos/red ball.png"
    assert len(found["distractors"]) == len(found["alternatives"]) == 1


def test_groups_are_captioned_apart_with_paths_from_the_files_folder(caption):
    rows = ["group;image", "x;red ball.png", "x;blue ball.png", "y;red ball.png", "y;blue flag.png"]
    Path("photos/groups.csv").write_text("\n".join(rows))
    result = caption("--groups", "photos/groups.csv", "--output", "out/captions.jsonl")
    assert (result.status, result.out) == (0, "")
    found = [(r["group"], r["caption"]) for r in records(Path("out/captions.jsonl").read_text())]
    assert found == [("x", "a red ball"), ("x", "a blue ball"), ("y", "a ball"), ("y", "a flag")]


def test_one_image_gets_a_plain_caption_and_a_note(caption):
    result = caption("photos/red ball.png", "./photos/red ball.png", "--format", "jsonl")
    (found,) = records(result.out)
    assert (found["caption"], found["distractors"]) == ("a ball", [])
    assert "nothing to contrast with" in result.err


def test_a_broken_file_does_not_stop_the_others(caption):
    Path("photos/empty.jpg").touch()
    result = caption("photos", "--format", "jsonl")
    assert result.status == 1
    assert [("error" in r, "caption" in r) for r in records(result.out)].count((False, True)) == 3
    *_, error, last = result.err.splitlines()
    assert error == "error: 1 of 4 failed, first: cannot read photos/empty.jpg: the file is empty"
    false = round(sum(1 - record.get("chance_true", 1) for record in records(result.out)))
    counts = "3 captioned, 1 not distinct, 1 failed"  # "a ball", of the blue one
    assert last == f"{counts}; expect about {false} to hold a false detail"
    assert "the file is empty" in caption("photos/empty.jpg").out


def test_the_summary_tells_new_captions_from_kept_ones(caption):
    def counts(*flags):
        return caption("photos", "--output", "out.csv", *flags).err.splitlines()[-1]

    assert counts("--exclude", "*flag*").startswith("2 captioned, 0 not distinct")
    assert counts().startswith("1 captioned, 2 kept, ")
    assert counts().startswith("0 captioned, 3 kept, ")
    correct("out.csv", "flag", None, "approved")
    assert counts("--overwrite").startswith("2 captioned, 1 kept, ")


def test_users_text_stays_text(caption):
    name = "=1+1, [red]é#.png"
    drawing("red", "ball").save(name)
    Path("g.jsonl").write_text(json.dumps({"id": "@x", "images": [name, "photos/blue ball.png"]}))
    caption("--groups", "g.jsonl", "--output", "out.csv")
    first, second = csv.DictReader(Path("out.csv").read_text("utf-8-sig").splitlines())
    assert (first["image"], first["group"]) == (f"'{name}", "'@x")
    assert json.loads(second["distractors"]) == [name]
    assert name in caption("--groups", "g.jsonl").out


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ([], "either images and folders, or --groups"),
        (["photos", "--alpha", "-1"], "alpha"),
        (["photos", "--alpha", "nan"], "alpha"),
        (["photos", "--alpha", "high"], "--alpha"),
        (["photos", "--beam", "0"], "beam"),
        (["photos", "--prefix", "a zebra"], "prefix holds 'zebra'"),
        (["photos", "--method", "best"], "method"),
        (["photos", "--distractors", "-1"], "distractors"),
        (["photos", "--format", "xml"], "--format"),
        (["photos", "--device", "abacus"], "device 'abacus'"),
        (["photos", "--model", "nope"], "model 'nope'"),
        (["photos", "--encoder", "photos"], "has no model.safetensors"),
        (["photos", "--output", "photos"], "is a folder"),
        (["photos", "--output", "photos/red ball.png"], "names a picture or an input"),
        (["photos", "--report", "page.txt"], "--report must end in .html"),
        (["photos", "--report", "a.html", "--output", "a.html", "--format", "csv"], "an input"),
        (["photos", "-o", "a.HTML"], "use --report a.HTML"),
        (["photos", "--model", "Alt_text"], "use --preset alt-text"),
        (["photos", "nope/"], "no file or folder nope/"),
        (["photos.2024"], "no file or folder photos.2024"),
        (["photos", "--max-characters", "5"], "max_characters"),
        (["photos", "--max-length", "1001"], "max_length"),
        (["--groups", "g.csv", "--recursive"], "not a --groups file"),
        (["--groups", "nope.csv"], "nope.csv: No such file"),
        (["."], "holds no pictures"),
    ],
)
def test_bad_input_gets_one_line(caption, args, message):
    result = caption(*args)
    assert (result.status, result.out, result.err.count("\n")) == (2, "", 1)
    assert message in result.err


@pytest.mark.parametrize("args", [[], ["caption"], ["train"], ["demo"]])
def test_help_does_not_import_torch(args):
    command = [sys.executable, "-X", "importtime", "-m", "rsa_caption", *args, "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "Usage: rsa-caption" in result.stdout
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "typer" in imported
    assert "torch" not in imported


def test_cached_features_need_none_of_the_slow_imports(caption, model_flags):
    caption("photos")
    command = [sys.executable, "-X", "importtime", "-m", "rsa_caption", "caption", "photos"]
    result = subprocess.run([*command, *model_flags], capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "torch" in imported
    slow = ["rsa_caption.speakers.hub", "markdown_it", "transformers", "openpyxl", "matplotlib"]
    assert imported.isdisjoint(slow)
