"""What a user waits for, beside the plain alternative, and how that grows with the job."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import timm
import torch

from rsa_caption.benchmark.subject import GROUP, SEARCHED, Subject, in_groups
from rsa_caption.benchmark.timing import Comparison, Work
from rsa_caption.decoding.decode import decode_trials

GROUP_SIZES = (2, 10, 30, 100)
BEAMS = (1, 3, 10, 50)
BATCH = 8  # pictures


def jobs(subject: Subject) -> Iterator[Comparison]:
    """The ratios that say what pragmatics costs."""
    return _lstm_jobs(subject) if subject.is_lstm else _pretrained_jobs(subject)


def _pretrained_jobs(subject: Subject) -> Iterator[Comparison]:
    count = len(subject.photos)
    whole, search, generate = subject.watch(
        partial(subject.caption, subject.captioner),
        partial(_from_photos, subject),
        _generate(subject),
    )
    against = "literal generate"
    yield Comparison(f"pragmatic captions of {count}, from disk", against, search, generate)
    yield Comparison("the same, separated and judged", against, whole, generate)


def _lstm_jobs(subject: Subject) -> Iterator[Comparison]:
    captioner = subject.captioner
    exact = subject.load(exact=True)
    watch = subject.watch
    count = len(subject.photos)

    encoder = subject.speaker.encoder
    whole, whole_exact, bare, resnet = watch(
        partial(subject.caption, captioner),
        partial(subject.caption, exact),
        forward_passes(encoder.trainable_network(), encoder.spec.size, count, watch.device),
        forward_passes(timm.create_model("resnet50"), 224, count, watch.device),
    )
    yield Comparison(f"{count} photos, disk to captions", "its encoder in float32", whole, bare)
    yield Comparison("the same", "a float32 ResNet-50", whole, resnet)
    yield Comparison("the same, exact", "a float32 ResNet-50", whole_exact, resnet)

    count = subject.searched
    pragmatic, literal = watch(
        subject.search(captioner, count, captioner.options),
        subject.search(captioner, count, captioner.options.baseline()),
    )
    yield Comparison(f"search, {count} in groups of ten", "the literal search", pragmatic, literal)


def growth(subject: Subject) -> Iterator[Comparison]:
    """The search as each size grows. A pretrained model searches for one target."""
    captioner = subject.captioner
    options = captioner.options
    watch = subject.watch
    count = SEARCHED if subject.is_lstm else 1

    by_size = watch(*(subject.search(captioner, count, options, size) for size in GROUP_SIZES))
    for size, cost in zip(GROUP_SIZES, by_size, strict=True):
        yield Comparison(f"search, {count} in groups of {size}", "groups of 2", cost, by_size[0])

    by_beam = watch(*(subject.search(captioner, count, replace(options, beam=k)) for k in BEAMS))
    for beam, cost in zip(BEAMS, by_beam, strict=True):
        yield Comparison(f"search, {count} at beam {beam}", "beam 1", cost, by_beam[0])

    if subject.is_lstm:
        photos = len(subject.photos)
        fewer = replace(subject, photos=subject.photos[: photos // 10])
        whole, tenth = watch(partial(subject.caption, captioner), partial(fewer.caption, captioner))
        yield Comparison(f"{photos} photos, disk to captions", "a tenth of them", whole, tenth)


def forward_passes(network: torch.nn.Module, side: int, count: int, device: torch.device) -> Work:
    """The network alone, over `count` random pictures of `side` pixels square."""
    network.to(device).eval()
    pixels = next(network.parameters()).new_empty(BATCH, 3, side, side).normal_()

    def run() -> None:
        for first in range(0, count, BATCH):
            network(pixels[: count - first])

    return run


def _from_photos(subject: Subject) -> None:
    """Encoding, prefill and the search: the work that `generate` does, with a listener."""
    subject.speaker.forget()
    features = subject.captioner.encode(subject.photos)
    decode_trials(subject.speaker, features, in_groups(GROUP, GROUP), subject.captioner.options)


def _generate(subject: Subject) -> Work:
    """Transformers' own beam search, on one batch of pictures that are read and prepared."""
    from rsa_caption.images.pictures import load_picture
    from rsa_caption.speakers.pretrained.loading import load_adapter

    adapter = load_adapter(subject.model, subject.watch.device, exact=False)
    pictures = [subject.speaker.encoder.shrink(load_picture(path)) for path in subject.photos]
    each = [adapter.inputs(picture) for picture in pictures]
    inputs = {name: torch.cat([one[name] for one in each]) for name in each[0]}
    options = subject.captioner.options
    return partial(
        adapter.model.generate,
        **inputs,
        num_beams=options.beam,
        max_new_tokens=options.max_length,
        do_sample=False,
        early_stopping=True,
    )
