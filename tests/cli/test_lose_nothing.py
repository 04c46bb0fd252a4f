"""No command destroys what someone else wrote, and no ordinary rerun leaves a copy behind."""

import json
import shutil
import sys
from pathlib import Path

import pytest

from rsa_caption.collection import job
from rsa_caption.collection.output import Output

FROZEN = Path(__file__).parents[1] / "frozen"


def kept():
    return [path.read_bytes() for path in sorted(Path().rglob("*.old*"))]


@pytest.fixture
def commands(cli, caption, model_flags, world):
    """By the file that it writes: a command, and flags that change what it writes."""
    shutil.copy(FROZEN / "catalogue-v1.csv", "c.csv")
    trials = [{"id": n, "target": ["a:b", "c:d"], "description": ["a:b"]} for n in range(10)]
    Path("t.json").write_text(json.dumps(trials))
    Path("u.json").write_text(json.dumps([trials[0] | {"id": -1}]))
    fit = ["fit", "c.csv", FROZEN / "examples-v1.csv"]
    tuna = ["tuna", "t.json", "--split", "random", "--preset", "best"]
    photos = ["photos", *model_flags]
    evaluate = ["evaluate", world / "captions.csv", "--split", "dev", *model_flags]
    evaluate += ["--listener", "none", "--clusters", "random", "--size", 2, "--output", "."]
    return {
        "index.html": (["caption", *photos, "--report", "index.html"], ["--alpha", 0]),
        "out.csv": (["caption", *photos, "--output", "out.csv", "--overwrite"], ["--alpha", 0]),
        "why.svg": (["explain", *photos, "--plot", "why.svg"], ["--alpha", 0]),
        "why.png": (["explain", *photos, "--plot", "why.png"], ["--alpha", 0]),
        "s.xlsx": (["select", "c.csv", "--output", "s.xlsx"], ["--max-size", 1]),
        "model": ([*fit, "--output", "model"], ["--l2", 1]),
        "p.tsv": ([*tuna, "--predictions", "p.tsv"], ["u.json"]),
        "results.md": ([*evaluate, "--count", 1], ["--alpha", 0]),
        "clusters.jsonl": ([*evaluate, "--count", 1], ["--count", 2]),
    }


@pytest.mark.parametrize(
    "name",
    [
        *("index.html", "out.csv", "why.svg", "s.xlsx"),
        *("model", "p.tsv", "results.md", "clusters.jsonl"),
    ],
)
def test_a_strangers_file_and_an_edit_are_kept_and_nothing_else(name, commands, cli):
    command, other_flags = commands[name]
    Path(name).write_text("theirs")
    Path(name).chmod(0o640)
    mode = Path(name).stat().st_mode
    result = cli(*command)
    assert (result.status, f"kept as {name}.old" in result.err) == (0, True)
    first = Path(name).read_bytes()

    cli(*command, *other_flags)
    assert Path(name).read_bytes() != first
    assert kept() == [b"theirs"]

    edited = Path(name).read_bytes() + b"an edit"
    Path(name).write_bytes(edited)
    cli(*command, *other_flags)
    assert kept() == [b"theirs", edited]
    assert Path(name).stat().st_mode == mode


def test_a_model_is_recognised_without_the_ledger(commands, cli):
    command, other_flags = commands["model"]
    cli(*command)
    Path(".rsa-caption.json").unlink(missing_ok=True)
    assert cli(*command, *other_flags).status == 0
    assert kept() == []


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("format_", ["table", "jsonl"])
def test_a_full_standard_output_is_named(cli, monkeypatch, format_):
    with Path("/dev/full").open("w") as full, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", full)
        result = cli("game", FROZEN / "game-v1.csv", "--format", format_)
    assert (result.status, result.err) == (2, "error: standard output: No space left on device\n")


def test_an_edited_table_from_before_the_ledger_is_kept(commands, cli):
    command, other_flags = commands["results.md"]
    cli(*command)
    Path(".rsa-caption.json").unlink()
    edited = Path("results.md").read_bytes().replace(b"literal", b"plain")
    Path("results.md").write_bytes(edited)
    cli(*command, *other_flags)
    assert Path("results.md.old").read_bytes() == edited


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl"])
@pytest.mark.parametrize("after", [1, 2, 3])
@pytest.mark.parametrize("edit", [lambda text: text + b"more\n", lambda _: b"short"])
def test_text_that_is_no_record_and_is_saved_during_a_run_is_kept(
    caption, monkeypatch, name, after, edit
):
    monkeypatch.setattr(job, "DRAFT_PAUSE", 0)
    catch_up = Output.catch_up
    seen = []

    def write_then_edit(self):
        catch_up(self)
        seen.append(edit(Path(name).read_bytes()))
        if len(seen) == after:
            Path(name).write_bytes(seen[-1])

    monkeypatch.setattr(Output, "catch_up", write_then_edit)
    caption("photos", "--output", name, "--overwrite")
    (copy,) = kept()
    assert copy.startswith(seen[after - 1])
    assert Path(name).read_bytes().count(b"a flag") == 2  # as the caption, and the literal one


@pytest.fixture
def respelt(caption, monkeypatch):
    """Runs the job on `photos` and out.csv, from the given folder and by the given path."""
    home = Path.cwd()

    def run(folder, photos, *flags):
        monkeypatch.chdir(home / folder)
        result = caption(photos, "--output", home / "out.csv", "--sidecars", *flags)
        monkeypatch.chdir(home)
        return result

    return run


@pytest.mark.parametrize("flags", [[], ["--group-by-folder"]])
@pytest.mark.parametrize("where", [(".", "./photos"), ("photos", "."), ("cache", "../photos/")])
def test_the_same_job_under_other_names(respelt, where, flags):
    respelt(".", "photos", *flags)
    result = respelt(*where, *flags)
    assert ("searched for 0" in result.err, "0 changed, 0 new, 0 gone" in result.err) == (
        True,
        True,
    )
    respelt(".", Path("photos").resolve(), *flags, "--overwrite", "--method", "literal")
    assert Path("photos/red ball.txt").read_text() == "a ball\n"
    assert kept() == []


@pytest.mark.parametrize("edited", [False, True])
def test_a_stopped_job_goes_on_under_other_names(respelt, monkeypatch, edited):
    with monkeypatch.context() as patch:
        patch.setattr(job, "DRAFT_PAUSE", 0)
        patch.setattr(job.Job, "_finish", lambda *_: sys.exit(1))
        respelt(".", "photos")
    if edited:
        Path("out.csv").write_bytes(Path("out.csv").read_bytes().replace(b"a flag", b"our flag", 1))
    assert "searched for 0" in respelt("photos", ".").err
    assert (b"our flag" in Path("out.csv").read_bytes(), kept()) == (edited, [])
