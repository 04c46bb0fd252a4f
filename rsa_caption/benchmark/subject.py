"""One model and its photos, with the pieces of work that are timed on them."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import torch
from torch import Tensor

from rsa_caption.benchmark.timing import Stopwatch, Work
from rsa_caption.captioner import Captioner, load
from rsa_caption.collection.features import Album, encode_images
from rsa_caption.collection.groups import group_of_inputs
from rsa_caption.collection.job import Wanted, run_job
from rsa_caption.collection.writers import Record
from rsa_caption.decoding.decode import decode_trials
from rsa_caption.decoding.options import DEFAULT_DISTRACTORS, Options
from rsa_caption.decoding.trials import Trial
from rsa_caption.speakers.cnn_lstm import LSTMSpeaker

GROUP = 10


@dataclass(frozen=True)
class Subject:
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
        captioner.encode(self.photos[:1])
        return captioner

    @cached_property
    def captioner(self) -> Captioner:
        return self.load()

    @cached_property
    def album(self) -> Album:
        encoder = self.captioner.speaker.encoder
        album = (
            encode_images(encoder, self.photos, None, fingerprints=True)
            .check()
            .album(encoder.device)
        )
        speaker = self.captioner.speaker
        if self.encoder and isinstance(speaker, LSTMSpeaker):  # features like those it learnt from
            noise = torch.randn_like(album.features) * speaker.decoder.feature_scale
            return album._replace(features=speaker.decoder.feature_mean + noise)
        return album

    def features(self, count: int) -> Tensor:
        """Of so many photos, going round them if there are too few."""
        return self.album.features[torch.arange(count) % len(self.photos)]

    def search(self, captioner: Captioner, count: int, options: Options, size: int = GROUP) -> Work:
        """The search for so many photos in groups of `size`, from their features."""
        features, trials = (
            self.features(max(count, size)),
            in_groups(max(count, size), size)[:count],
        )
        return lambda: decode_trials(captioner.speaker, features, trials, options)

    def caption(self, captioner: Captioner) -> list[Record]:
        """All that the command does once it has loaded, with an empty cache."""
        getattr(captioner.speaker, "prefills", {}).clear()
        with tempfile.TemporaryDirectory() as folder:
            fresh = replace(captioner, cache_dir=Path(folder))
            group, wanted = (
                group_of_inputs(list(map(str, self.photos))),
                Wanted("jsonl", Path(folder, "out")),
            )
            return run_job(fresh, [group], DEFAULT_DISTRACTORS, fresh.options, None, wanted)


def in_groups(count: int, size: int) -> list[Trial]:
    """Each of `count` images against the others of its group."""
    groups = [range(first, min(first + size, count)) for first in range(0, count, size)]
    return [Trial((n,), tuple(m for m in group if m != n)) for group in groups for n in group]
