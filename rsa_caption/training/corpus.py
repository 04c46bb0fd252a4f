"""From a config's data sets to clean captions with image features, split into train and dev."""

import logging
import random
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import torch
from torch import Tensor

from rsa_caption.datasets.captions import Example, read_examples
from rsa_caption.errors import InputError
from rsa_caption.features.encode import encode_images
from rsa_caption.features.timm_encoder import TimmEncoder
from rsa_caption.images.regions import identity, image_exists
from rsa_caption.speakers.normalising import normalise
from rsa_caption.training.config import DataConfig

MAX_CAPTION = 1_000  # characters
MAX_HELD_OUT = 1_000  # images

MISSING = "whose image is missing"
EMPTY = "that are empty"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Split:
    """Captions, and for each the index of its image in `features`."""

    captions: list[str]
    image: Tensor  # [caption]
    features: Tensor  # [image, feature]
    paths: list[Path]  # [image]
    digests: list[str | None]  # [image], of each file's content

    def with_captions(self, images: list[int], captions: list[str]) -> Self:
        """The same images, with these captions of some of them."""
        return replace(self, captions=captions, image=torch.tensor(images))


def gather_examples(
    sets: Sequence[DataConfig], dev_share: float, flat: bool = False
) -> list[Example]:
    """The usable train and dev captions of all sets, normalised. No image is in both splits.

    `flat` is as for `read_examples`.
    """
    examples = [example for data in sets for example in _usable_examples(data, flat)]
    dev = {example.image for example in examples if example.split == "dev"}
    if not dev:
        images = _photos(examples)
        count = min(max(1, round(dev_share * len(images))), MAX_HELD_OUT)
        dev = set(random.Random(0).sample(images, count))
        log.info("no dev split given: holding out %d of %d images", count, len(images))
    return [each._replace(split="dev" if each.image in dev else "train") for each in examples]


def encode_split(
    examples: Sequence[Example], split: str, encoder: TimmEncoder, cache_dir: Path | None
) -> Split:
    """One split with its features. Captions of unreadable images are skipped, with a count."""
    examples = [example for example in examples if example.split == split]
    paths = _photos(examples)
    encoded = encode_images(encoder, paths, cache_dir, progress=True)
    if encoded.errors:
        first = next(iter(encoded.errors.values()))
        log.warning("skipped %d unreadable %s image(s); %s", len(encoded.errors), split, first)
    if not encoded.features:
        raise InputError(f"the {split} split has no readable image: train and dev each need one")
    readable = sorted(encoded.features)
    image_of = {paths[index]: image for image, index in enumerate(readable)}
    examples = [example for example in examples if example.image in image_of]
    return Split(
        captions=[example.caption for example in examples],
        image=torch.tensor([image_of[example.image] for example in examples]),
        features=torch.stack([encoded.features[index] for index in readable]),
        paths=list(image_of),
        digests=[encoded.digests[index] for index in readable],
    )


def _usable_examples(data: DataConfig, flat: bool) -> list[Example]:
    usable = []
    skipped = Counter[str]()  # by the reason
    for example in read_examples(data.path, data.images, flat):
        caption = normalise(example.caption)
        if not image_exists(example.image):
            skipped[MISSING] += 1
        elif not caption:
            skipped[EMPTY] += 1
        elif len(caption) > MAX_CAPTION:
            skipped[f"longer than {MAX_CAPTION:,} characters"] += 1
        elif example.split in (None, "train", "dev"):
            image = Path(identity(example.image))
            usable.append(Example(image, caption, data.split or example.split))
    photos = _training_photos(usable, data)
    dev = set(_photos(each for each in usable if each.split == "dev")[: data.dev_photos])
    usable = [each for each in usable if each.image in (dev if each.split == "dev" else photos)]

    summary = ", ".join(f"{count:,} caption(s) {why}" for why, count in skipped.items())
    if not usable:
        reason = f"skipped {summary}" if skipped else "it holds no train or dev caption"
        raise InputError(f"nothing to train on in {data.path}: {reason}{_hint(data, skipped)}")
    if skipped:
        log.warning("%s: skipped %s", data.path, summary)
    return usable * data.repeat


def _training_photos(examples: list[Example], data: DataConfig) -> set[Path]:
    """The photos outside the dev split that the settings `train_photos` and `half` leave."""
    photos = _photos(each for each in examples if each.split != "dev")
    photos = sorted(photos[: data.train_photos])
    random.Random(0).shuffle(photos)
    return set(photos[data.half - 1 :: 2] if data.half else photos)


def _photos(examples: Iterable[Example]) -> list[Path]:
    return list(dict.fromkeys(example.image for example in examples))


def _hint(data: DataConfig, skipped: Counter[str]) -> str:
    if MISSING in skipped:
        return "; set `images` to their folder"
    if EMPTY in skipped and data.path.is_dir():
        return "; a caption goes in a .txt or .caption file beside its photo, or in metadata.jsonl"
    return ""
