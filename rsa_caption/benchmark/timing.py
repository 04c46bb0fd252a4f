"""A stopwatch that also watches memory."""

import statistics
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import psutil
import torch

Work = Callable[[], object]

SAMPLE_EVERY = 0.02  # seconds


class Cost(NamedTuple):
    seconds: float
    peak: int  # bytes: all that the process holds, or on a GPU all that it has allocated there


@dataclass(frozen=True)
class Stopwatch:
    device: torch.device
    repeats: int

    def __call__(self, *works: Work) -> list[Cost]:
        """Each work's median time. They take turns, so that a slow spell hits all alike."""
        turns = [[self._once(work) for work in works] for _ in range(self.repeats)]
        return [
            Cost(statistics.median(cost.seconds for cost in costs), max(c.peak for c in costs))
            for costs in zip(*turns, strict=True)
        ]

    @torch.no_grad()
    def _once(self, work: Work) -> Cost:
        process, done, on_gpu = psutil.Process(), threading.Event(), self.device.type == "cuda"
        synchronise, held = torch.get_device_module(self.device).synchronize, list[int]()

        def watch() -> None:
            while not done.wait(SAMPLE_EVERY):
                held.append(process.memory_info().rss)

        if on_gpu:
            torch.cuda.reset_peak_memory_stats(self.device)
        threading.Thread(target=watch, daemon=True).start()
        synchronise()
        start = time.perf_counter()
        try:
            work()
            synchronise()
            seconds = time.perf_counter() - start
        finally:
            done.set()
        peak = max([*held, process.memory_info().rss])
        return Cost(seconds, torch.cuda.max_memory_allocated(self.device) if on_gpu else peak)
