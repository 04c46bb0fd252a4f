"""Stopping the `caption` command, and running it again."""

import itertools
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from safetensors.torch import load_file, save_file

from rsa_caption.io.outputs import locked
from tests.helpers import records
from tests.toys import drawing

# The real command, which sends itself a signal as it stores its Nth piece of work.
DOOMED = """
import itertools, os, signal
from rsa_caption.cli import main
from rsa_caption.collection import job
from rsa_caption.collection.store import Table
from rsa_caption.decoding import trials

def store(table, key, value, real=Table.__setitem__, count=itertools.count(1)):
    real(table, key, value)
    if table._name == "work" and next(count) == {0}:
        os.kill(os.getpid(), {1})

signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts deaf to it
trials.CPU_ROWS, job.DRAFT_PAUSE, Table.__setitem__ = 500, 0, store
main()
"""
FLAGS = ["many", "--distractors", "3"]


@pytest.fixture
def run(caption, world, monkeypatch):
    monkeypatch.setattr("rsa_caption.decoding.trials.CPU_ROWS", 500)  # ten images a chunk
    shutil.copytree(world, "many")
    return lambda output, *more: caption(*FLAGS, "--output", output, *more)


def test_the_real_command_killed_again_and_again(run, model_flags):
    def stop(at, how):
        code = DOOMED.format(at, int(how))
        command = [
            sys.executable,
            "-c",
            code,
            "caption",
            *model_flags,
            *FLAGS,
            "--output",
            "a.jsonl",
        ]
        # The oldest libraries that we support use a part of torch that the newest torch deprecates.
        env = os.environ | {"OMP_NUM_THREADS": "1", "PYTHONWARNINGS": "ignore::FutureWarning"}
        return subprocess.run(command, capture_output=True, text=True, env=env)

    run("whole.jsonl", "--cache-dir", "other cache")
    assert stop(45, signal.SIGKILL).returncode == -signal.SIGKILL
    assert len(records(Path("a.jsonl").read_text())) >= 10  # written as the run goes
    interrupted = stop(2, signal.SIGINT)
    assert (interrupted.returncode, interrupted.stderr) == (
        130,
        "stopped: the same command goes on from here\n",
    )
    assert stop(2, signal.SIGKILL).returncode == -signal.SIGKILL
    assert "encoded 0," in run("a.jsonl").err
    assert Path("a.jsonl").read_bytes() == Path("whole.jsonl").read_bytes()


@pytest.mark.parametrize("suffix", [".jsonl", ".csv"])
def test_a_disk_that_fills_at_any_size(run, suffix):
    resource = pytest.importorskip("resource")
    run(whole := Path(f"whole{suffix}"))
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    for size in itertools.count(4_000, 30_000):
        output = Path(f"{size}{suffix}")
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, usual[1]))
        try:
            result = run(output)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, usual)
        if result.status == 0:
            break
        assert (result.status, result.err.splitlines()[-1].startswith(f"error: {output}")) == (
            2,
            True,
        )
        assert run(output).status == 0
        assert output.read_bytes() == whole.read_bytes()
    assert size > 60_000


def test_new_photos_redo_only_those_whose_look_alikes_changed(run):
    run("out.jsonl")
    assert "encoded 0, searched for 0" in run("out.jsonl").err
    before = {r["image"]: r for r in records(Path("out.jsonl").read_text())}
    drawing("darkred", "ball", 11).save("many/new.png")
    result = run("out.jsonl")
    after = {r["image"]: r for r in records(Path("out.jsonl").read_text())}
    moved = sum(
        set(r["distractors"]) != set(after[name]["distractors"]) for name, r in before.items()
    )
    changed = sum(r["caption"] != after[name]["caption"] for name, r in before.items())
    assert moved < 10
    assert f"encoded 1, searched for {1 + moved}\n" in result.err
    assert f"{changed} changed, 1 new, 0 gone" in result.err
    run("fresh.jsonl")
    assert Path("out.jsonl").read_bytes() == Path("fresh.jsonl").read_bytes()


def test_a_finished_output_stays_whole_until_the_next_is(run, monkeypatch):
    run("out.jsonl")
    before = Path("out.jsonl").read_bytes()
    drawing("darkred", "ball", 11).save("many/new.png")

    def interrupt(*args):
        raise KeyboardInterrupt

    monkeypatch.setattr("rsa_caption.pipeline.writers.search.SearchWriter.separate", interrupt)
    assert run("out.jsonl").status == 130
    assert Path("out.jsonl").read_bytes() == before


def test_other_settings_are_refused_by_name(caption, trained):
    caption("photos", "--output", "out.jsonl")
    before = Path("out.jsonl").read_bytes()
    for flags, name in [
        (["--alpha", 0], "alpha (4, now 0"),
        (["--model", trained["char"]], "model"),
        (["--distractors", 1], "distractors"),
        (["--format", "csv"], "format"),
    ]:
        result = caption("photos", "--output", "out.jsonl", *flags)
        assert (result.status, result.err.count("\n")) == (2, 1)
        assert name in result.err.replace("4.0", "4")
    assert Path("out.jsonl").read_bytes() == before
    result = caption("photos", "--output", "out.jsonl", "--alpha", 0, "--overwrite")
    assert "1 changed, 0 new" in result.err


def test_what_a_user_wrote_is_never_lost(caption):
    Path("notes.txt").write_text("mine")
    assert "add --overwrite" in caption("photos", "--output", "notes.txt").err
    assert Path("notes.txt").read_text() == "mine"
    caption("photos", "--output", "out.csv")
    edited = Path("out.csv").read_bytes().replace(b"a flag", b"our flag")
    Path("out.csv").write_bytes(edited)
    assert "kept 1 edited" in caption("photos", "--output", "out.csv").err
    assert b"our flag" in Path("out.csv").read_bytes()


@pytest.mark.parametrize("format_", ["jsonl", "csv", "table", "coco"])
def test_results_with_nothing_beside_them_are_completed(caption, format_):
    caption("photos", "--format", format_, "--output", "whole")
    Path("part").write_bytes(Path("whole").read_bytes()[:60])
    assert caption("photos", "--format", format_, "--output", "part").status == 0
    assert Path("part").read_bytes() == Path("whole").read_bytes()


def test_two_runs_cannot_write_one_output(caption):
    with locked(Path("out.jsonl")):
        assert "another run is writing" in caption("photos", "--output", "out.jsonl").err


@pytest.mark.parametrize("edited", [False, True])
def test_edits_to_a_stopped_runs_output_are_kept(caption, monkeypatch, edited):
    with monkeypatch.context() as patch:
        patch.setattr("rsa_caption.collection.job.DRAFT_PAUSE", 0)
        patch.setattr("rsa_caption.collection.job.Job._finish", lambda *_: sys.exit(1))
        caption("photos", "--output", "out.csv")
    left = Path("out.csv").read_bytes().replace(b"a flag", b"our flag" if edited else b"a flag", 1)
    Path("out.csv").write_bytes(left)
    caption("photos", "--output", "out.csv")
    assert (b"our flag" in Path("out.csv").read_bytes()) == edited
    assert not list(Path().glob("*.old*"))
    assert Path("out.csv").read_bytes().count(b"\n") == 4


def test_a_narrower_run_loses_neither_results_nor_work(caption):
    caption("photos", "--output", "out.jsonl")
    before = Path("out.jsonl").read_bytes()
    caption("photos", "--output", "out.jsonl", "--target", "photos/red ball.png")
    assert Path("out.jsonl.old").read_bytes() == before
    assert "searched for 0" in caption("photos", "--output", "out.jsonl").err


def test_other_encoder_weights_are_searched_again(caption, encoder_folder):
    Path("wrong").mkdir()
    weights = load_file(encoder_folder / "model.safetensors")
    save_file({name: w * 2 for name, w in weights.items()}, "wrong/model.safetensors")
    caption("photos", "--output", "out.jsonl", "--encoder", "wrong")
    assert "searched for 3" in caption("photos", "--output", "out.jsonl", "--overwrite").err
