"""What a newcomer meets first: the help, the version and the table on a narrow terminal."""

import json
import re
import shlex
from importlib.metadata import version
from pathlib import Path

import pytest
import typer.main
from hypothesis import given
from hypothesis import strategies as st

import rsa_caption
from rsa_caption.cli import app
from rsa_caption.collection import writers
from scripts.write_commands import PAGE, reference
from tests.helpers import records

PROGRAM = typer.main.get_command(app)


@pytest.fixture(autouse=True)
def eighty_columns(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")


def section(text, heading):
    return text.partition(f"\n{heading}:\n")[2].partition("\n\n")[0].splitlines()


@pytest.mark.parametrize("command", ["", *PROGRAM.commands])
def test_help_fits_and_starts_with_examples_that_parse(cli, command):
    shown = cli(*command.split(), "-h")
    assert (shown.status, shown.err) == (0, "")
    assert max(map(len, shown.out.splitlines())) <= 80
    assert shown.out.split("\n\n")[2].startswith("Examples:\n")
    assert len([line for line in section(shown.out, "Common flags") if line[2] == "-"]) <= 12
    for example in section(shown.out, "Examples"):
        program, name, *arguments = shlex.split(example)
        assert (program, name) == ("rsa-caption", command or name)
        PROGRAM.commands[name].make_context(name, arguments)  # raises for what does not parse


@pytest.mark.parametrize("name", PROGRAM.commands)
def test_every_flag_is_described_in_the_help_and_named_in_the_reference(name):
    command = PROGRAM.commands[name]
    shown = command.get_help(typer.Context(command))
    page = PAGE.read_text(encoding="utf-8").partition(f"\n## {name}\n")[2].partition("\n## ")[0]
    for each in command.params:
        assert each.help
        if each.param_type_name == "option":
            assert all(flag in shown for flag in (*each.opts, *each.secondary_opts))
            assert each.opts[0] in page
            assert ("-o" in each.opts) == ("--output" in each.opts)


def test_the_reference_is_current():
    assert PAGE.read_text(encoding="utf-8") == reference(), "run scripts/write_commands.py"


def test_no_command_lists_them_all(cli):
    shown = cli()
    assert (shown.status, shown.out) == (0, cli("--help").out)
    assert all(f"\n  {name} " in shown.out for name in PROGRAM.commands)


def test_the_version(cli):
    assert rsa_caption.__version__ == version("rsa-caption")
    assert cli("--version").out == f"rsa-caption {rsa_caption.__version__}\n"


def test_a_narrow_table_shows_what_a_person_reads():
    shirt = {"image": "shirt-1.jpg", "group": "shirts", "literal": "a shirt", "sku": "A-1"}
    shirt["caption"] = "a white long-sleeved button-up shirt with a striped pattern"
    long_name = "catalogue/spring/women/a very long name for a blouse.jpg"
    blouse = {"image": long_name, "group": "shirts", "caption": "a blouse", "literal": "a blouse"}
    rows = [
        shirt,
        shirt | {"sku": "A-2"},
        blouse | {"reason": "same caption", "status": "approved", "alternatives": ["a top"]},
        {"image": "帽子.jpg", "group": "hats", "error": "the file is empty"},
    ]
    assert writers.render(rows, "table", ["sku"], 60).decode().splitlines() == [
        "Group shirts:",
        "shirt-1.jpg   a white long-sleeved button-up shirt with a",
        "              striped pattern",
        "              (literal: a shirt)",
        long_name,
        "              a blouse",
        "              or: a top",
        "              (note: not distinct: same caption)",
        "              (status: approved)",
        "",
        "Group hats:",
        "帽子.jpg      (note: the file is empty)",
    ]
    assert "A-2" in writers.render(rows, "table", ["sku"]).decode()  # a file or a pipe gets all


@given(
    st.lists(st.from_regex(r"[a-z][a-z /_-]{0,90}\.jpg", fullmatch=True), min_size=1, max_size=4),
    st.lists(st.from_regex(r"[a-z]{1,12}", fullmatch=True), min_size=1, max_size=30),
)
def test_at_80_columns_no_name_is_broken_and_no_word_is_lost(names, words):
    rows = [{"image": name, "group": "1", "caption": " ".join(words)} for name in names]
    table = writers.render(rows, "table", [], 80).decode()
    assert all(re.search(f"^{re.escape(name)}( |$)", table, re.MULTILINE) for name in names)
    assert all(len(line) <= 80 or line in names for line in table.splitlines())
    assert " ".join(words) in " ".join(table.split())


@pytest.mark.parametrize("layout", [{"indent": 2}, {"separators": (",\n", ":")}, {}])
def test_a_json_output_is_json_and_takes_edits(caption, cli, layout):
    assert caption("photos", "-o", "out.json").status == 0
    found = json.loads(Path("out.json").read_text())
    found[2]["caption"] = "ours"
    Path("out.json").write_text(json.dumps(found, **layout))
    assert caption("photos", "-o", "out.json").status == 0
    red = json.loads(Path("out.json").read_text())[2]
    assert (red["caption"], red["status"]) == ("ours", "edited")
    assert cli("export", "out.json", "--plain", "plain.csv", "--reviewed").status == 0
    assert Path("plain.csv").read_text().splitlines()[1:] == ["photos/red ball.png,ours"]
    assert not Path("out.json.old").exists()


@pytest.mark.parametrize(
    ("damage", "cause"), [(('"ours",', '"ours"'), "not valid JSON"), (("[", "[{},"), "item 1")]
)
def test_a_damaged_json_output_is_refused_and_left_alone(caption, damage, cause):
    caption("photos", "-o", "out.json")
    damaged = Path("out.json").read_text().replace('"a red ball"', '"ours"').replace(*damage, 1)
    Path("out.json").write_text(damaged)
    result = caption("photos", "-o", "out.json")
    assert (result.status, cause in result.err) == (2, True)
    assert Path("out.json").read_text() == damaged


def test_an_old_json_output_stays_json_lines(caption, cli):
    caption("photos", "-o", "out.json", "--format", "jsonl")  # as earlier releases wrote it
    Path("out.json").write_text(Path("out.json").read_text().replace("a red ball", "ours"))
    assert caption("photos", "-o", "out.json").status == 0
    assert [each["status"] for each in records(Path("out.json").read_text())][2] == "edited"
    assert cli("export", "out.json", "--plain", "plain.csv").status == 0
    assert "ours" in Path("plain.csv").read_text()
