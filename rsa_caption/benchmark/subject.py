"""One model and its photos, with the pieces of work that are timed on them."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from rsa_caption.benchmark.timing import Stopwatch, Work
from rsa_caption.collection.job import Destinations, Job
from rsa_caption.datasets.folders import group_of_inputs
from rsa_caption.decoding.decode import decode_trials
from rsa_caption.decoding.trials import Trial
from rsa_caption.io.records import Record
from rsa_caption.options import Options
from rsa_caption.pipeline.captioner import Captioner, load
from rsa_caption.pipeline.image_set import ImageSet
from rsa_caption.speakers.abilities import by_tokens
from rsa_caption.speakers.lstm_speaker import LSTMSpeaker

GROUP = 10
SEARCHED = 100  # photos, where the search is timed alone on a CPU


@dataclass(frozen=True)
class Subject:
    """The model that is being measured, loaded on first use."""

    model: str | Path
    encoder: Path | None  # the folder of random weights, if they are random
    photos: Sequence[Path]
    watch: Stopwatch
    compiled: bool

    def load(self, exact: bool = False) -> Captioner:
        """The model, having encoded a photo so that nothing is left to load."""
        captioner = load(
            self.model,
            device=self.watch.device,
            encoder=self.encoder,
            exact=exact,
            compile=self.compiled,
        )
        by_tokens(captioner.speaker, "benchmark")
        captioner.encode(self.photos[:1])
        return captioner

    @cached_property
    def captioner(self) -> Captioner:
        return self.load()

    @cached_property
    def speaker(self) -> Any:
        """The benchmark reaches into each kind of speaker, so its type is open."""
        return self.captioner.speaker

    @property
    def is_lstm(self) -> bool:
        return isinstance(self.speaker, LSTMSpeaker)

    @property
    def searched(self) -> int:
        """How many photos the search alone is timed on."""
        count = len(self.photos)
        return min(count, SEARCHED) if self.watch.device.type == "cpu" else count

    @cached_property
    def images(self) -> ImageSet:
        images = self.captioner.read(self.photos)
        if self.encoder and self.is_lstm:
            # A random encoder's features are replaced by some like those that it learnt from.
            decoder = self.speaker.decoder
            noise = torch.randn_like(images.features) * decoder.feature_scale
            return replace(images, features=decoder.feature_mean + noise)
        return images

    def features(self, count: int) -> Tensor:
        """Of so many photos, going round them if there are too few."""
        return self.images.features[torch.arange(count) % len(self.photos)]

    def search(self, captioner: Captioner, count: int, options: Options, size: int = GROUP) -> Work:
        """The search for so many photos in groups of `size`, from their features."""
        image_count = max(count, size)  # a whole group, even for a single target
        features = self.features(image_count)
        trials = in_groups(image_count, size)[:count]
        speaker = by_tokens(captioner.speaker, "benchmark")
        return lambda: decode_trials(speaker, features, trials, options)

    def caption(self, captioner: Captioner) -> list[Record]:
        """All that the command does once it has loaded, with an empty cache."""
        if not self.is_lstm:
            self.speaker.forget()
        pipeline = captioner.configured()
        group = group_of_inputs(list(map(str, self.photos)))
        with tempfile.TemporaryDirectory() as folder:
            destinations = Destinations("jsonl", Path(folder, "out"))
            return Job([group], destinations).run(replace(pipeline, cache_dir=Path(folder)))


def in_groups(count: int, size: int) -> list[Trial]:
    """Each of `count` images against the others of its group."""
    trials = []
    for first in range(0, count, size):
        group = range(first, min(first + size, count))
        for target in group:
            distractors = tuple(image for image in group if image != target)
            trials.append(Trial((target,), distractors))
    return trials
