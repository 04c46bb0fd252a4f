"""Outputs that earlier releases wrote, each with edits in the file and in `review`.

In tests/frozen/outputs, each folder is named for the release whose real commands wrote it.
"""

import itertools
import json
import shutil
import sys
from pathlib import Path

import pytest

from rsa_caption.io.database import Database
from rsa_caption.pipeline import captioner
from tests.cli.test_new_release import release  # noqa: F401
from tests.reviewer import correct, shown_rows
from tests.served.stand_ins import Checker, Server
from tests.spreadsheet import load, save

FROZEN = Path(__file__).parents[1] / "frozen"
TEMPLATE = ["--template", "{name}: {caption}"]
SAMPLES = {  # the output, its command's flags, and its rows' statuses
    "38e9e14": ("alt.csv", [], ["machine", "edited", "machine", "machine"]),
    "f20ae98": ("alt.xlsx", TEMPLATE, ["approved", "machine", "edited", "edited", "machine"]),
    "store-v1": ("alt.csv", TEMPLATE, ["approved", "approved", "edited", "rejected", "machine"]),
}


def unpack(sample):
    shutil.rmtree("photos", ignore_errors=True)
    for path in Path().glob("alt.*"):
        path.unlink()
    shutil.copytree(FROZEN / "outputs" / sample, ".", dirs_exist_ok=True)


def work_in(rows):
    return [(row["image"], row["caption"], row.get("notes") or "") for row in rows]


def opened(name):
    rows = shown_rows(name)
    return [(row.fields, row.cells, sorted(filter(all, row.added.items()))) for row in rows]


@pytest.mark.parametrize("sample", SAMPLES)
def test_the_same_command_keeps_every_text_status_and_added_column(release, sample):  # noqa: F811
    name, flags, statuses = SAMPLES[sample]
    unpack(sample)
    before = load(name)
    result = release(*flags, "--output", name, "--sidecars", inputs=["--groups", "shop.csv"])
    assert (result.status, "searched for 0" in result.err) == (0, True)
    after = load(name)
    assert (work_in(after), [row["status"] for row in after]) == (work_in(before), statuses)
    assert [row["literal"] for row in after] == [row["literal"] for row in before]
    assert not any("replaced" in row["review"] or "conflict" in row["review"] for row in after)
    assert {path.name for path in Path().glob(f"*{name}*")} == {name, f"{name}.db"}
    blue = next(row["caption"] for row in before if "blue" in row["image"])
    assert Path("photos/blue.txt").read_text("utf-8") == f"{blue}\n"


@pytest.mark.parametrize("sample", ["38e9e14", "f20ae98"])
def test_an_import_that_is_stopped_at_any_step_is_done_again_whole(cli, monkeypatch, sample):
    name = SAMPLES[sample][0]
    unpack(sample)
    expected = opened(name)
    for at in itertools.count(1, 3):
        unpack(sample)
        steps = itertools.count(1)

        def stopping(function, at=at, steps=steps):
            return lambda *a, **k: sys.exit(9) if next(steps) == at else function(*a, **k)

        with monkeypatch.context() as patch:
            for owner, function in [(Database, "run"), (Path, "unlink"), (Path, "replace")]:
                patch.setattr(owner, function, stopping(getattr(owner, function)))
            status = cli("export", name, "--plain", "-", "--include-doubtful").status
        assert opened(name) == expected
        if status != 9:
            break
    assert at > 30


def test_no_paid_answer_is_asked_for_again_even_for_photos_that_were_tagged(cli, monkeypatch):
    unpack("f20ae98-served")
    monkeypatch.setattr(captioner, "load_listener", lambda *_: Checker())
    save("alt.csv", [row for row in load("alt.csv") if row["status"] != "machine"])
    server = Server()
    flags = ["--server", server.url, "--model", "big", "--cache-dir", "cache", "--device", "cpu"]
    try:
        status = cli("caption", "photos", *flags, "--output", "alt.csv").status
    finally:
        server.stop()
    assert (status, server.requests) == (0, [])
    assert [(row["caption"], row["status"], row["review"]) for row in load("alt.csv")] == [
        ("A black ball.", "machine", "[]"),
        ("Our blue ball.", "edited", "[]"),
        ("A green ball.", "machine", "[]"),
        ("A red ball.", "approved", "[]"),
    ]


def test_a_copy_from_before_the_import_undoes_nothing(cli):
    unpack("f20ae98")
    correct("alt.xlsx", "blue", "Newest", "edited")
    correct("alt.xlsx", "black", None, "approved")
    expected = opened("alt.xlsx")
    shutil.copy(FROZEN / "outputs/f20ae98/alt.xlsx", ".")
    assert opened("alt.xlsx") == expected


def test_a_table_for_people_keeps_its_captions_and_gets_a_backup(release):  # noqa: F811
    unpack("38e9e14")
    before = Path("alt.txt").read_bytes()
    captions = json.loads(Path("alt.txt.settings.json").read_text())["captions"].values()
    assert release("--output", "alt.txt").status == 0
    assert all(caption in Path("alt.txt").read_text("utf-8") for caption in captions)
    assert Path("alt.txt.old").read_bytes() == before


@pytest.mark.parametrize("version", [1, 2])
def test_stored_settings_still_refuse_another_flag(caption, version):
    shutil.copy(FROZEN / "captions-v1.jsonl", "out")
    shutil.copy(FROZEN / f"output-v{version}.settings.json", "out.settings.json")
    assert "alpha (1, now 2" in caption("photos", "--output", "out", "--alpha", 2).err


def test_rows_with_no_settings_still_tell_edits_from_the_machines_text(cli):
    for name in ("corrected-v1.csv", "corrected-v1.csv.rows"):
        shutil.copy(FROZEN / name, ".")
    rows = shown_rows("corrected-v1.csv")
    assert [row.status for row in rows] == ["edited", "approved", "machine"]
    assert rows[0].frame == ("Cat: ", "")


@pytest.mark.parametrize("name", ["o.tsv", "o.xlsx"])
def test_the_first_releases_json_lines_under_a_tables_name_become_that_table(cli, name):
    shutil.copy(FROZEN / "shipped-v1.jsonl", name)
    shutil.copy(FROZEN / "shipped-v1.jsonl.settings.json", f"{name}.settings.json")
    assert [row.caption for row in shown_rows(name)] == [row["caption"] for row in load(name)]


@pytest.mark.parametrize(
    "damage", [b"", b'{"version": 2, "sett', b'{"version": 1}', b'{"theirs": 1}', b"[" * 9_999]
)
def test_damaged_or_foreign_files_under_the_old_names_are_left_alone(caption, damage):
    names = [f"out.jsonl.{ending}" for ending in ("settings.json", "rows", "journal")]
    for name in names:
        Path(name).write_bytes(damage)
    result = caption("photos", "--output", "out.jsonl")
    assert (result.status, "note: out.jsonl.settings.json is damaged" in result.err) == (0, True)
    assert [Path(name).read_bytes() for name in names] == [damage] * 3
