"""The user's names and rows, on their way through `caption`."""

import csv
import json
import os
import sys
from pathlib import Path
from types import SimpleNamespace

import openpyxl
import pytest
import typer.core

from rsa_caption.cli import main
from tests.helpers import records
from tests.toys import drawing

SKUS = "group,image,sku\na,red ball.png,S-1\na,blue ball.png,S-3\na,red ball.png,M-2\n"


def test_two_rows_for_one_photo_get_a_record_each(caption):
    Path("photos/g.csv").write_text(SKUS)
    flags = ["--groups", "photos/g.csv", "--output", "out.jsonl", "--report", "page.html"]
    assert "searched for 2" in caption(*flags).err
    found = records(Path("out.jsonl").read_text())
    assert [(r["sku"], r["caption"], r["distinct"]) for r in found[:2]] == [
        ("S-1", "a red ball", True),
        ("M-2", "a red ball", True),
    ]
    assert found[2]["distractors"] == ["red ball.png"]


def test_a_workbook_in_and_out(caption):
    book = openpyxl.Workbook()
    for row in csv.reader(SKUS.replace("S-1", "007").splitlines()):
        book.active.append(row)
    book.save("photos/g.xlsx")
    caption("--groups", "photos/g.xlsx", "--output", "out.xlsx")
    heading, first, *_ = openpyxl.load_workbook("out.xlsx").active.values
    found = dict(zip(heading, first, strict=True))
    assert (found["sku"], found["caption"], found["distinct"]) == ("007", "a red ball", True)
    assert "needs a file" in caption("photos", "--format", "xlsx").err


@pytest.mark.parametrize("name", ["out.csv", "out.tsv", "out.xlsx"])
def test_our_own_table_serves_as_a_groups_file(caption, name):
    Path("photos/red ball.png").rename("@home.png")
    Path("photos/blue ball.png").rename("=1.png")
    caption("@home.png", "=1.png", "--output", name)
    found = records(caption("--groups", name, "--format", "jsonl").out)
    assert [(r["image"], r["caption"]) for r in found] == [
        ("@home.png", "a red ball"),
        ("=1.png", "a blue ball"),
    ]


def test_coco_ids_stay_apart(caption):
    rows = ["007,red ball.png", "7,blue ball.png", "000000000042,blue flag.png", "8,red ball.png"]
    Path("photos/g.csv").write_text("\n".join(["id,image,group", *(f"{row},a" for row in rows)]))
    results = json.loads(caption("--groups", "photos/g.csv", "--format", "coco").out)
    assert [result["image_id"] for result in results] == ["007", 8, 7, 42]


@pytest.mark.parametrize("character", ["\x1b", "\n", "\x9b", "\u202e"])
def test_control_characters_never_reach_the_terminal(caption, character):
    name = f"a{character}b.png"
    Path("photos/red ball.png").rename(name)
    shown = ascii(name)[1:-1]
    noted = caption(name)
    refused = caption("--groups", name.replace("a", "gone"))
    failed = caption(f"gone{name}")
    assert (shown in noted.err, shown in noted.out, shown in failed.err) == (True, True, True)
    assert (shown[1:] in refused.err, refused.err.count("\n")) == (True, 1)
    as_json = caption(name, "--format", "jsonl").out
    assert (name in as_json, records(as_json)[0]["image"]) == (False, name)


def test_only_the_wildcards_of_inputs_are_expanded_on_windows(
    caption, model_flags, monkeypatch, capsys
):
    monkeypatch.setattr(typer.core, "os", SimpleNamespace(**vars(os) | {"name": "nt"}))
    monkeypatch.setattr("rsa_caption.cli.common.sys", SimpleNamespace(platform="win32"))
    monkeypatch.setenv("PRICE", "5")
    for name in ("shoe [1].png", "shoe 1.png", "flag [2]a.png"):
        drawing("red", "flag").save(name)
    inputs = ["photos/*ball.png", "shoe [1].png", "flag [2]?.png"]
    flags = ["--template", "$PRICE {caption}", "--exclude", "shoe ?.png", "--format", "jsonl"]
    monkeypatch.setattr(sys, "argv", ["rsa-caption", "caption", *inputs, *model_flags, *flags])
    with pytest.raises(SystemExit, match=r"^0$"):
        main()
    found = records(capsys.readouterr().out)
    balls = ["photos/blue ball.png", "photos/red ball.png"]
    assert [each["image"] for each in found] == [*balls, "shoe [1].png", "flag [2]a.png"]
    assert all(each["caption"].startswith("$PRICE ") for each in found)
