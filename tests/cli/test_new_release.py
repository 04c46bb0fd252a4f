"""The same command, run on an output that a release with other defaults wrote."""

import csv
import re
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from rsa_caption.collection.output import Output
from rsa_caption.collection.readers import parse_output
from rsa_caption.speakers import checkpoint, loading
from tests.helpers import records
from tests.toys import drawing

FROZEN = Path(__file__).parents[1] / "frozen"


@pytest.fixture
def release(cli, caption, trained, encoder_folder, monkeypatch):
    """Runs `caption` in a release whose shipped `word` is this model, with these defaults."""

    def run(*flags, level="word", inputs=("photos",), **defaults):
        model = checkpoint.load_checkpoint(trained[level])
        options = replace(model.options, length_penalty=0, **defaults)
        monkeypatch.setattr(loading, "load_checkpoint", lambda _: replace(model, options=options))
        monkeypatch.setattr("rsa_caption.cli.caption._digest", lambda *_: None)  # a new install
        common = ["--model", "word", "--encoder", encoder_folder, "--cache-dir", "cache"]
        return cli("caption", *inputs, *common, *flags)

    return run


@pytest.mark.parametrize("format_", ["jsonl", "csv", "coco", "table"])
@pytest.mark.parametrize("change", [{"prefix": "a red"}, {"level": "char", "prefix": "a red"}])
def test_old_captions_stay_and_missing_ones_are_added(release, format_, change):
    flags = ["--output", "out", "--format", format_, "--report", "page.html", "--sidecars"]
    release(*flags)
    before = Path("out").read_text()
    assert "searched for 0" in release(*flags, **change).err
    assert Path("out").read_text() == before

    drawing("red", "flag").save("photos/z.png")
    for searched in (1, 0):
        result = release(*flags, **change)
        assert (result.status, "--overwrite renews" in result.err) == (0, True)
        assert f"searched for {searched}" in result.err
    if format_ == "table":  # whose columns may have widened
        assert Path("out").read_text().count("a flag") == before.count("a flag")
    else:
        roster = re.compile(r"(?<=-[0-9a-f]{12})-[0-9a-f]{6}")  # names the set of rows, which grew
        old_rows = roster.sub("", before).removesuffix("\n]\n")
        assert roster.sub("", Path("out").read_text()).startswith(old_rows)
    assert "z.png" in Path("out").read_text()
    assert Path("photos/z.txt").read_text().startswith("a red")
    assert Path("photos/blue flag.txt").read_text() == "a flag\n"
    assert not list(Path().glob("*.old*"))

    release(*flags, "--overwrite", **change)
    assert "a flag" not in Path("out").read_text()
    assert "--overwrite" not in release(*flags, **change).err


@pytest.mark.parametrize("name", ["out.jsonl", "out.tsv", "out.xlsx"])
def test_old_captions_stay_for_new_rows_and_under_other_names(release, name):
    def run(rows, **defaults):
        Path("g.csv").write_text("\n".join(["group,image,sku", *rows]))
        return release("--output", name, inputs=["--groups", "g.csv"], **defaults)

    run(["a,photos/blue flag.png,S", "a,photos/red ball.png,T"])
    rows = ["a,./photos/blue flag.png,S", "a,./photos/blue flag.png,M", "a,photos/red ball.png,T"]
    assert "searched for 0" in run(rows, prefix="a red").err
    found = parse_output(Path(name).read_bytes(), Path(name)).records
    assert [(r["sku"], r["caption"]) for r in found[:2]] == [("S", "a flag"), ("M", "a flag")]
    assert found[2]["distractors"] == ["./photos/blue flag.png"]
    assert not list(Path().glob("*.old*"))


def test_a_flag_that_the_user_adds_or_drops_is_still_refused(release):
    release("--output", "a.jsonl", "--beam", 2)
    assert "different beam (2, now 5)" in release("--output", "a.jsonl").err
    release("--output", "b.jsonl")
    assert "different beam (5, now 2)" in release("--output", "b.jsonl", "--beam", 2, alpha=1).err


def test_a_refusal_names_one_setting_and_no_digest(release):
    def refusal(*flags):
        message = release("--output", "out.csv", *flags).err
        advice = ": choose another output, or add --overwrite\n"
        return message.removeprefix("error: out.csv was written with ").removesuffix(advice)

    release("--output", "out.csv")
    assert refusal("--max-characters", 80) == "a different max characters (none, now 80)"
    assert refusal("--template", "Our shop " * 9 + "{caption}") == "a different template"
    assert refusal("--checker", "word") == "a different checker (none, now word)"
    with Output(Path("out.csv")) as output:  # as the first release left it
        run = output.last_run
        settings = run.settings | {"model": "580be0000000"}
        output.last_run = replace(run, settings=settings, names={}, model_alias=None)
    assert refusal("--alpha", 0) == "another model"


def test_a_setting_that_the_output_lacks_counts_at_its_old_default(release):
    release("--output", "out.jsonl")
    with Output(Path("out.jsonl")) as output:
        run = output.last_run
        del run.settings["search"]
        output.last_run = run
    refused = release("--output", "out.jsonl", "--search", "sample")
    assert "different search ('beam', now 'sample')" in refused.err
    assert "--overwrite renews" in release("--output", "out.jsonl", search="sample").err
    assert "--overwrite" not in release("--output", "out.jsonl").err


@pytest.mark.parametrize("format_", ["jsonl", "csv"])
def test_an_output_of_the_first_release_whose_word_model_is_gone(release, format_):
    """It was written by `caption photos --model word --alpha 2`."""
    output = Path(shutil.copy(FROZEN / f"shipped-v1.{format_}", f"out.{format_}"))
    stored = (FROZEN / "shipped-v1.jsonl.settings.json").read_text()
    Path(f"{output}.settings.json").write_text(stored.replace('"jsonl"', f'"{format_}"'))
    drawing("red", "flag").save("photos/cat.jpg")
    drawing("green", "flag").save("photos/rocket.jpg")

    assert "different alpha" in release("--output", output).err
    result = release("--output", output, "--alpha", 2)
    assert (result.status, "for 3" in result.err) == (0, True)
    assert (
        f"note: an earlier release wrote {output}, with another version of the model word. "
        "Its captions stay: --overwrite renews them\n"
    ) in result.err

    def read(path):
        text = path.read_text("utf-8-sig")
        found = records(text) if format_ == "jsonl" else csv.DictReader(text.splitlines())
        return {record["image"]: record for record in found}

    old, now = read(FROZEN / f"shipped-v1.{format_}"), read(output)
    assert (len(old), len(now)) == (2, 5)
    assert all(old[image].items() <= now[image].items() for image in old)


@pytest.mark.parametrize(("first", "status"), [([], 0), (["--model", "char"], 2)])
def test_a_new_default_model_keeps_the_captions_of_a_command_that_named_none(
    cli, caption, trained, encoder_folder, monkeypatch, first, status
):
    def run(default, *flags):
        model = checkpoint.load_checkpoint(trained[default])
        monkeypatch.setattr(loading, "load_checkpoint", lambda _: model)
        monkeypatch.setattr("rsa_caption.cli.caption.DEFAULT_MODEL", default)
        monkeypatch.setattr("rsa_caption.presets.DEFAULT_MODEL", default)
        monkeypatch.setattr("rsa_caption.cli.caption._digest", lambda *_: None)  # a new install
        common = ["--encoder", encoder_folder, "--cache-dir", "cache", "--output", "out.csv"]
        return cli("caption", "photos", *common, *flags)

    assert run("char", *first).status == 0
    before = Path("out.csv").read_bytes()
    for _ in range(2):
        result = run("word")
        assert (result.status, "different model (char, now word)" in result.err) == (status, True)
        assert Path("out.csv").read_bytes() == before
