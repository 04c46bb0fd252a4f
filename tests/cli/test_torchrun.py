"""Two processes on this machine give what one does, also after one of them is killed."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from rsa_caption.decoding import trials
from rsa_caption.parallel import spread

# The real command, with small chunks. The second process dies at its Nth exchange with the first.
WORKER = """
import itertools, os, signal
from rsa_caption import parallel
from rsa_caption.cli import main
from rsa_caption.decoding import trials

def together(*arguments, real=parallel._together, count=itertools.count(1)):
    if os.environ["RANK"] == "1" and next(count) == {}:
        os.kill(os.getpid(), signal.SIGKILL)
    real(*arguments)

trials.CPU_ROWS, parallel._together = 500, together
main()
"""


@pytest.fixture
def torchrun(cli, monkeypatch):
    monkeypatch.setattr(trials, "CPU_ROWS", 500)

    def run(*args, dies_at=0):
        Path("worker.py").write_text(WORKER.format(dies_at))
        launch = ["-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1"]
        command = [sys.executable, *launch, "--nproc-per-node", 2, "worker.py", *args]
        env = os.environ | {"OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}
        return subprocess.run(list(map(str, command)), capture_output=True, text=True, env=env)

    return run


def test_captioning(cli, torchrun, world, model_flags):
    shutil.copytree(world, "many")
    flags = ["caption", "many", *model_flags, "--distractors", 3, "--output"]
    cli(*flags, "one.jsonl", "--cache-dir", "other cache")
    killed = torchrun(*flags, "two.jsonl", dies_at=14)
    assert "SIGKILL" in killed.stderr
    assert 0 < len(Path("two.jsonl").read_text().splitlines()) <= 20
    finished = torchrun(*flags, "two.jsonl")
    assert (finished.returncode, finished.stderr.count("encoded 0, searched for 12")) == (0, 1)
    assert Path("two.jsonl").read_bytes() == Path("one.jsonl").read_bytes()


def test_training(cli, torchrun, write_config):
    """Batches of 37 leave one of a single caption, of which the second process gets nothing."""
    config = write_config(Path("c.toml"), training="epochs = 2\nsave_every = 2")
    config.write_text(config.read_text().replace("= 28", "= 37\nmixed_precision = false"))
    flags = ["train", config, "--cache-dir", "cache", "--device", "cpu", "--output"]
    cli(*flags, "one")
    assert torchrun(*flags, "two", dies_at=10).returncode != 0
    finished = torchrun(*flags, "two")
    assert (finished.stdout, "resuming at step" in finished.stderr) == (
        "two/model.safetensors\n",
        True,
    )
    one, two = (load_file(f"{run}/model.safetensors") for run in ("one", "two"))
    torch.testing.assert_close(one, two, atol=1e-3, rtol=1e-3)


def test_evaluation(cli, torchrun, world, model_flags, trained):
    flags = ["evaluate", world / "captions.csv", "--split", "train", "--count", 8, "--size", 4]
    flags += [*model_flags, "--listener", trained["char"], "--output"]
    assert torchrun(*flags, "two").stdout == cli(*flags, "one").out != ""
    one, two = (json.loads(Path(run, "results.json").read_text()) for run in ("one", "two"))
    assert one == two


def test_a_users_own_process_group_shares_no_work(monkeypatch):
    for name, value in [("is_initialized", True), ("get_world_size", 2), ("get_rank", 1)]:
        monkeypatch.setattr(torch.distributed, name, lambda value=value: value)
    assert list(spread(sum, [1, 2, 3], 2)) == [([1, 2], 3), ([3], 3)]
