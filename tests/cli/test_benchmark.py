"""The benchmark reports the work that it names. No test depends on how long anything takes."""

import threading
from types import SimpleNamespace
from typing import NamedTuple

import psutil
import pytest
import torch

from rsa_caption.benchmark import jobs, timing
from rsa_caption.benchmark.timing import Stopwatch
from rsa_caption.speakers.lstm_speaker import LSTMSpeaker
from rsa_caption.speakers.pretrained.speaker import PretrainedSpeaker
from scripts import benchmark_floors
from tests.tiny_models import save_tiny_model


class Line(NamedTuple):
    work: str
    ours: float
    against: str
    theirs: float
    ratio: float
    peak: float


def table(output):
    cells = [[cell.strip() for cell in line.split("|")[1:-1]] for line in output.splitlines()]
    rows = [row for row in cells if row and row[0] not in ("work", "---")]
    return [Line(a, float(b), c, float(d), float(e), float(f or 0)) for a, b, c, d, e, f in rows]


def use_clock(monkeypatch, clock):
    monkeypatch.setattr(timing, "time", SimpleNamespace(perf_counter=clock))


@pytest.fixture
def counted_time(monkeypatch):
    """A clock by which any work takes 1 s, and 1 s more for each row that a speaker steps."""
    now = 0

    def clock():
        nonlocal now
        now += 1
        return now

    def counting(step):
        def counted(self, state, symbols):
            nonlocal now
            now += len(symbols)
            return step(self, state, symbols)

        return counted

    use_clock(monkeypatch, clock)
    for speaker in (LSTMSpeaker, PretrainedSpeaker):
        monkeypatch.setattr(speaker, "step", counting(speaker.step))


@pytest.mark.usefixtures("counted_time")
def test_a_checkpoint_with_no_photos_and_no_download(cli, trained, monkeypatch):
    monkeypatch.setattr(jobs, "SEARCHED", 10)
    flags = ["--part", "jobs", "--part", "growth", "--repeats", 1]
    result = cli("benchmark", "--model", trained["word"], "--random", "--count", 10, *flags)
    assert (result.status, result.err) == (0, "")
    lines = table(result.out)
    for line in lines:
        assert line.ratio == pytest.approx(line.ours / line.theirs, abs=0.0051)

    def against(name):
        return [line for line in lines if line.against == name]

    whole_jobs = against("a float32 ResNet-50")
    assert [(line.ours > 10, line.theirs) for line in whole_jobs] == [(True, 1)] * 2
    for rival in ("the literal search", "a tenth of them"):
        (line,) = against(rival)
        assert line.ours > line.theirs > 1
    for smallest in ("groups of 2", "beam 1"):
        ratios = [line.ratio for line in against(smallest)]
        assert ratios == sorted(ratios)
        assert 1 == ratios[0] < ratios[1]


@pytest.mark.usefixtures("counted_time")
def test_the_floors_of_a_checkpoint(trained, capsys):
    benchmark_floors.main(str(trained["word"]), count=10, random=True, repeats=1)
    lines = table(capsys.readouterr().out)
    assert [line.work for line in lines if line.ours > 10] == ["search", "search, exact"]
    assert [line.theirs for line in lines] == [1] * 5


@pytest.mark.usefixtures("counted_time")
@pytest.mark.parametrize("kind", ["idefics3", "vit-gpt2"])
def test_a_pretrained_model(cli, tmp_path, world, kind, capsys):
    model = save_tiny_model(kind, tmp_path / "tiny")
    benchmark_floors.main(str(model), world, repeats=1)
    _, *after_loading = table(capsys.readouterr().out)  # which may step the model, to check it
    assert [line.work for line in after_loading if line.ours > 1] == ["search"]
    flags = ["--part", "jobs", "--repeats", 1]
    lines = table(cli("benchmark", "--model", model, "--photos", world, *flags).out)
    search, whole = (line for line in lines if line.against == "literal generate")
    assert whole.ours > search.ours > search.theirs == 1  # judging steps the speaker too


def test_by_default_only_what_a_user_waits_for_is_timed(cli, trained, monkeypatch):
    monkeypatch.setattr(jobs, "SEARCHED", 10)
    result = cli("benchmark", "--model", trained["word"], "--random", "--count", 10, "--repeats", 1)
    assert (result.status, result.err) == (0, "")
    against = [line.against for line in table(result.out)]
    assert against.count("import torch") == 6
    assert "its encoder in float32" in against
    assert "a float32 ResNet-50" in against
    assert "bare" not in result.out


def test_too_few_photos(cli, tmp_path):
    assert "has 0 photos" in cli("benchmark", "--photos", tmp_path).err


def test_works_take_turns_and_each_gets_its_median(monkeypatch):
    durations, elapsed = iter([1, 50, 9, 70, 2, 10]), []
    use_clock(monkeypatch, lambda: sum(elapsed))

    def work():
        elapsed.append(next(durations))

    costs = Stopwatch(torch.device("cpu"), repeats=3)(work, work)
    assert [cost.seconds for cost in costs] == [2, 50]


def test_the_peak_holds_memory_that_the_work_has_freed_again(monkeypatch):
    size, samples = 100, threading.Semaphore(0)

    def memory_info(process):
        reading = SimpleNamespace(rss=size)
        if reading.rss == 900:
            samples.release()
        return reading

    def work():
        nonlocal size
        size = 900
        for _ in range(2):  # once a second sample is taken, the first has been stored
            samples.acquire(timeout=30)
        size = 100

    monkeypatch.setattr(psutil.Process, "memory_info", memory_info)
    idle, busy = Stopwatch(torch.device("cpu"), repeats=1)(lambda: None, work)
    assert (idle.peak, busy.peak) == (100, 900)


def test_the_clock_waits_for_the_gpu_that_does_the_work(monkeypatch):
    second_gpu = torch.device("cuda:1")
    queued, elapsed = {second_gpu: 5}, []  # seconds of work, here left from before
    use_clock(monkeypatch, lambda: sum(elapsed))

    def synchronize(device=None):
        elapsed.append(queued.pop(device, 0))

    monkeypatch.setattr(torch.accelerator, "synchronize", synchronize)
    monkeypatch.setattr(torch.cuda, "synchronize", synchronize)
    monkeypatch.setattr(torch.cuda, "reset_peak_memory_stats", lambda device: None)
    monkeypatch.setattr(torch.cuda, "max_memory_allocated", {second_gpu: 7}.get)
    (cost,) = Stopwatch(second_gpu, repeats=1)(lambda: queued.update({second_gpu: 3}))
    assert (cost.seconds, cost.peak) == (3, 7)
