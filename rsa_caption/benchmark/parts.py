"""What is timed against what. Each function yields the rows of one table."""

import copy
import json
import os
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch

from rsa_caption.benchmark import floors
from rsa_caption.benchmark.subject import GROUP, Subject, in_groups
from rsa_caption.benchmark.timing import Cost, Work
from rsa_caption.collection import writers
from rsa_caption.decoding.decode import decode_trials
from rsa_caption.devices import mixed_precision
from rsa_caption.features.encode import encode_images
from rsa_caption.options import DEFAULT_DISTRACTORS
from rsa_caption.pipeline.draft import Draft
from rsa_caption.pipeline.plan import GroupIndices, Planner
from rsa_caption.speakers.lstm_speaker import LSTMSpeaker
from rsa_caption.training.batches import Batch
from rsa_caption.training.config import TrainingConfig
from rsa_caption.training.trainer import Trainer

SEARCHED = 100  # photos, where the search is timed alone
SIZES, BEAMS = (2, 10, 30, 100), (1, 3, 10, 50)


class Row(NamedTuple):
    work: str
    against: str
    ours: Cost
    theirs: Cost


def stages(subject: Subject) -> Iterator[Row]:
    """The command's stages in order, each beside its floor."""
    captioner, watch, count = subject.captioner, subject.watch, len(subject.photos)
    speaker: Any = captioner.speaker
    features = subject.images.features
    modules = (
        [speaker.decoder, speaker.encoder.network]
        if _is_lstm(subject)
        else [speaker.family.model, speaker.head]
    )
    weights = [weight for module in modules for weight in module.parameters()]
    yield Row(
        "load", "copying the weights", *watch(subject.load, lambda: [w.clone() for w in weights])
    )

    encode = partial(encode_images, speaker.encoder, subject.photos, None, fingerprints=True)
    yield Row(
        f"encode {count}", "the bare network", *watch(encode, floors.bare_encoder(speaker, count))
    )

    embeddings = speaker.embed(features)
    group = GroupIndices(images=list(range(count)), targets=list(range(count)))

    def plan() -> list[Draft]:
        return Planner(0, group, subject.images, embeddings).one_for_each(DEFAULT_DISTRACTORS)

    yield Row(
        "copies and neighbours", "all cosines", *watch(plan, lambda: embeddings @ embeddings.T)
    )

    job = speaker, features, [draft.trial for draft in plan()], captioner.options
    floor = floors.unshared_products(*job)
    yield Row("search", "bare products, unshared", *watch(partial(decode_trials, *job), floor))

    records = subject.caption(captioner)
    with tempfile.TemporaryDirectory() as folder:
        write = partial(writers.write, records, "jsonl", Path(folder, "ours"))
        yield Row(
            "write", "one JSON dump", *watch(write, partial(_dump, records, Path(folder, "plain")))
        )


def goals(subject: Subject) -> Iterator[Row]:
    """The ratios that say what pragmatics costs."""
    captioner, watch, count = subject.captioner, subject.watch, len(subject.photos)
    whole, options = partial(subject.caption, captioner), captioner.options
    if not _is_lstm(subject):
        generate = _generate(subject)
        ours, search, theirs = watch(whole, partial(_from_photos, subject), generate)
        yield Row(f"pragmatic captions of {count}, from disk", "literal generate", search, theirs)
        yield Row("the same, separated and judged", "literal generate", ours, theirs)
        return
    exact = subject.load(exact=True)
    resnet = floors.plain_resnet(count, watch.device)
    ours, slow, theirs = watch(whole, partial(subject.caption, exact), resnet)
    yield Row(f"{count} photos, disk to captions", "a float32 ResNet-50", ours, theirs)
    yield Row("the same, exact", "a float32 ResNet-50", slow, theirs)

    count = min(count, SEARCHED) if watch.device.type == "cpu" else count
    pair = [subject.search(captioner, count, each) for each in (options, options.baseline())]
    yield Row(f"search, {count} in groups of ten", "the literal search", *watch(*pair))
    trials = in_groups(count, GROUP)
    floor = floors.unshared_products(exact.speaker, subject.features(count), trials, exact.options)
    ours_exact = subject.search(exact, count, exact.options)
    yield Row("the same, exact", "bare products, unshared", *watch(ours_exact, floor))
    yield Row("ten training steps, no teacher", "the bare LSTM", *watch(*_training(subject)))


def growth(subject: Subject) -> Iterator[Row]:
    """The search as each size grows. A pretrained model searches for one target."""
    captioner, watch, is_lstm = subject.captioner, subject.watch, _is_lstm(subject)
    options, count = captioner.options, SEARCHED if is_lstm else 1
    by_size = watch(*(subject.search(captioner, count, options, size) for size in SIZES))
    for size, cost in zip(SIZES, by_size, strict=True):
        yield Row(f"search, {count} in groups of {size}", "groups of 2", cost, by_size[0])
    by_beam = watch(*(subject.search(captioner, count, replace(options, beam=k)) for k in BEAMS))
    for beam, cost in zip(BEAMS, by_beam, strict=True):
        yield Row(f"search, {count} at beam {beam}", "beam 1", cost, by_beam[0])
    if is_lstm:
        tenth = replace(subject, photos=subject.photos[: len(subject.photos) // 10])
        costs = watch(partial(subject.caption, captioner), partial(tenth.caption, captioner))
        yield Row(f"{len(subject.photos)} photos, disk to captions", "a tenth of them", *costs)


def _is_lstm(subject: Subject) -> bool:
    return isinstance(subject.captioner.speaker, LSTMSpeaker)


def _dump(records: object, path: Path) -> None:
    with path.open("w") as file:
        file.write(json.dumps(records))
        file.flush()
        os.fsync(file.fileno())


def _from_photos(subject: Subject) -> None:
    """Encoding, prefill and the search: the work that `generate` does, with a listener."""
    speaker: Any = subject.captioner.speaker
    speaker.prefills.clear()
    features, trials = subject.captioner.encode(subject.photos), in_groups(GROUP, GROUP)
    decode_trials(speaker, features, trials, subject.captioner.options)


def _generate(subject: Subject) -> Work:
    """Transformers' own beam search, on one batch of pictures that are read and prepared."""
    from rsa_caption.images.pictures import load_picture
    from rsa_caption.speakers.pretrained.loading import load_family

    family, *_ = load_family(subject.model, subject.watch.device, False, None)
    shrink, options = subject.speaker.encoder.shrink, subject.captioner.options
    each = [family.inputs(shrink(load_picture(path))) for path in subject.photos]
    inputs = {name: torch.cat([one[name] for one in each]) for name in each[0]}
    settings = {"num_beams": options.beam, "max_new_tokens": options.max_length}
    return partial(
        family.model.generate, **inputs, **settings, do_sample=False, early_stopping=True
    )


def _training(subject: Subject) -> tuple[Work, Work]:
    speaker: Any = subject.captioner.speaker
    config, device, vocabulary = TrainingConfig(), subject.watch.device, speaker.vocabulary
    shape = config.batch_size, 55 if vocabulary.level == "char" else 12  # a caption's usual length
    symbols = torch.randint(
        vocabulary.end, len(vocabulary), (shape[0], shape[1] + 1), device=device
    )
    batch = Batch(subject.features(shape[0]), symbols, [""] * shape[0])
    trainer = Trainer(copy.deepcopy(speaker.decoder), config, 1_000_000, device)
    step = torch.enable_grad()(partial(trainer.step, batch, symbols.numel()))
    bare = floors.bare_lstm(trainer.decoder.lstm, *shape, mixed_precision(device))
    return lambda: [step() for _ in range(10)], lambda: [bare() for _ in range(10)]
