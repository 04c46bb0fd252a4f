"""From a config's data sets to clean captions with image features, split into train and dev."""

import logging
import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from rsa_caption.datasets.captions import Example, read_examples
from rsa_caption.errors import InputError
from rsa_caption.features.encode import encode_images
from rsa_caption.features.timm_encoder import TimmEncoder
from rsa_caption.images.regions import identity, image_exists
from rsa_caption.speakers.vocabulary import normalise
from rsa_caption.training.config import DataConfig

MAX_CAPTION = 1_000  # characters
MAX_HELD_OUT = 1_000  # images

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Split:
    """Captions, and for each the row of its image in `features`."""

    captions: list[str]
    image: Tensor  # [caption]
    features: Tensor  # [image, feature]
    paths: list[Path]  # [image]


def gather_examples(sets: Sequence[DataConfig], dev_share: float) -> list[Example]:
    """The usable train and dev captions of all sets, normalised. No image is in both splits."""
    examples = [example for data in sets for example in _usable_examples(data)]
    dev = {example.image for example in examples if example.split == "dev"}
    if not dev:
        images = list(dict.fromkeys(example.image for example in examples))
        count = min(max(1, round(dev_share * len(images))), MAX_HELD_OUT)
        dev = set(random.Random(0).sample(images, count))
        log.info("no dev split given: holding out %d of %d images", count, len(images))
    return [e._replace(split="dev" if e.image in dev else "train") for e in examples]


def encode_split(
    examples: Sequence[Example], split: str, encoder: TimmEncoder, cache_dir: Path | None
) -> Split:
    """One split with its features. Captions of unreadable images are skipped, with a count."""
    examples = [example for example in examples if example.split == split]
    paths = list(dict.fromkeys(example.image for example in examples))
    encoded = encode_images(encoder, paths, cache_dir, progress=True)
    if encoded.errors:
        first = next(iter(encoded.errors.values()))
        log.warning("skipped %d unreadable %s image(s); %s", len(encoded.errors), split, first)
    if not encoded.features:
        raise InputError(f"the {split} split has no readable image: train and dev each need one")
    readable = sorted(encoded.features)
    rows = {paths[index]: row for row, index in enumerate(readable)}
    examples = [example for example in examples if example.image in rows]
    return Split(
        captions=[example.caption for example in examples],
        image=torch.tensor([rows[example.image] for example in examples]),
        features=torch.stack([encoded.features[index] for index in readable]),
        paths=list(rows),
    )


def _usable_examples(data: DataConfig) -> list[Example]:
    if not data.path.exists():
        raise InputError(f"the data {data.path} does not exist: give its place with --data")
    usable, skipped = [], Counter[str]()
    for image, written, split in read_examples(data.path, data.images):
        caption = normalise(written)
        if not image_exists(image):
            skipped["whose image is missing"] += 1
        elif not caption:
            skipped["that are empty"] += 1
        elif len(caption) > MAX_CAPTION:
            skipped[f"longer than {MAX_CAPTION:,} characters"] += 1
        elif split in (None, "train", "dev"):
            usable.append(Example(Path(identity(image)), caption, data.split or split))
    if data.half:
        images = sorted({example.image for example in usable if example.split != "dev"})
        random.Random(0).shuffle(images)
        other_half = set(images[data.half % 2 :: 2])
        usable = [example for example in usable if example.image not in other_half]
    summary = ", ".join(f"{count:,} caption(s) {why}" for why, count in skipped.items())
    if not usable:
        reason = f"skipped {summary}" if skipped else "it holds no train or dev caption"
        hint = "; set `images` to their folder" if "missing" in summary else ""
        raise InputError(f"nothing to train on in {data.path}: {reason}{hint}")
    if skipped:
        log.warning("%s: skipped %s", data.path, summary)
    return usable
