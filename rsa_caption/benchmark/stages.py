"""For developers: each stage of the work beside the least that it could cost."""

import copy
import json
import os
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

from rsa_caption.benchmark import floors
from rsa_caption.benchmark.jobs import jobs
from rsa_caption.benchmark.subject import GROUP, Subject, in_groups
from rsa_caption.benchmark.timing import Comparison, Work
from rsa_caption.collection import writers
from rsa_caption.decoding.decode import decode_trials
from rsa_caption.devices import mixed_precision
from rsa_caption.features.encode import encode_images
from rsa_caption.features.packing import PackedLinear
from rsa_caption.options import DEFAULT_DISTRACTORS
from rsa_caption.pipeline.draft import Draft
from rsa_caption.pipeline.plan import GroupIndices, Planner
from rsa_caption.training.batches import Batch
from rsa_caption.training.config import TrainingConfig
from rsa_caption.training.trainer import Trainer

USUAL_LENGTH = {"char": 55, "word": 12}  # of a caption, in symbols
TRAINING_STEPS = 10


def stages(subject: Subject) -> Iterator[Comparison]:
    """The command's stages in order, each beside its floor."""
    speaker = subject.speaker
    watch = subject.watch
    count = len(subject.photos)
    features = subject.images.features

    weights = _weights(subject)
    ours, floor = watch(subject.load, lambda: [weight.clone() for weight in weights])
    yield Comparison("load", "copying the weights", ours, floor)

    encode = partial(encode_images, speaker.encoder, subject.photos, None, fingerprints=True)
    ours, floor = watch(encode, floors.bare_encoder(speaker, count))
    yield Comparison(f"encode {count}", "the bare network", ours, floor)

    embeddings = speaker.embed(features)
    group = GroupIndices(images=list(range(count)), targets=list(range(count)))

    def plan() -> list[Draft]:
        return Planner(0, group, subject.images, embeddings).one_for_each(DEFAULT_DISTRACTORS)

    ours, floor = watch(plan, lambda: embeddings @ embeddings.T)
    yield Comparison("copies and neighbours", "all cosines", ours, floor)

    trials = [draft.trial for draft in plan()]
    options = subject.captioner.options
    search = partial(decode_trials, speaker, features, trials, options)
    ours, floor = watch(search, floors.unshared_products(speaker, features, trials, options))
    yield Comparison("search", "bare products, unshared", ours, floor)

    records = subject.caption(subject.captioner)
    with tempfile.TemporaryDirectory() as folder:
        write = partial(writers.write, records, "jsonl", Path(folder, "ours"))
        ours, floor = watch(write, partial(_dump, records, Path(folder, "plain")))
    yield Comparison("write", "one JSON dump", ours, floor)


def goals(subject: Subject) -> Iterator[Comparison]:
    """The jobs and then, for an LSTM, its search and training beside their arithmetic alone."""
    yield from jobs(subject)
    if not subject.is_lstm:
        return
    exact = subject.load(exact=True)
    watch = subject.watch
    count = subject.searched
    trials = in_groups(count, GROUP)
    ours, floor = watch(
        subject.search(exact, count, exact.options),
        floors.unshared_products(exact.speaker, subject.features(count), trials, exact.options),
    )
    yield Comparison("the same, exact", "bare products, unshared", ours, floor)

    ours, floor = watch(*_training(subject))
    yield Comparison("ten training steps, no teacher", "the bare LSTM", ours, floor)


def _weights(subject: Subject) -> list[Tensor]:
    speaker = subject.speaker
    if subject.is_lstm:
        networks = [speaker.decoder, speaker.encoder.network]
    else:
        networks = [speaker.adapter.model, speaker.head]
    layers = [layer for network in networks for layer in network.modules()]
    packed = [layer.unpacked() for layer in layers if isinstance(layer, PackedLinear)]
    return [*packed, *(weight for network in networks for weight in network.parameters())]


def _dump(records: object, path: Path) -> None:
    with path.open("w") as file:
        file.write(json.dumps(records))
        file.flush()
        os.fsync(file.fileno())


def _training(subject: Subject) -> tuple[Work, Work]:
    """Training steps on random captions, and as many passes through the LSTM alone."""
    config = TrainingConfig()
    device = subject.watch.device
    vocabulary = subject.speaker.vocabulary
    size = config.batch_size
    length = USUAL_LENGTH[vocabulary.level]
    symbols = torch.randint(vocabulary.end, len(vocabulary), (size, length + 1), device=device)
    batch = Batch(subject.features(size), symbols, captions=[""] * size, images=[*range(size)])
    decoder = copy.deepcopy(subject.speaker.decoder)
    trainer = Trainer(decoder, config, total_steps=1_000_000, device=device)
    bare_pass = floors.bare_lstm(decoder.lstm, size, length, mixed_precision(device))

    @torch.enable_grad()
    def train() -> None:
        for _ in range(TRAINING_STEPS):
            trainer.step(batch, symbols.numel())

    def run_bare() -> None:
        for _ in range(TRAINING_STEPS):
            bare_pass()

    return train, run_bare
