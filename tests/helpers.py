"""Small things that several test modules use."""

import json

import pytest
import torch

from rsa_caption.images import copies
from rsa_caption.pipeline.image_set import ImageSet

LEVELS = pytest.mark.parametrize("level", ["char", "word"])


def assert_same(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        assert [(h.text, h.truncated) for h in ours] == [(h.text, h.truncated) for h in theirs]
        assert [h.score for h in ours] == pytest.approx([h.score for h in theirs], abs=1e-4)


def records(text):
    return [json.loads(line) for line in text.splitlines()]


def image_set(features, keys=None):
    """Images with these features, none of which is a copy of another.

    Give two of them one fingerprint to make them copies.
    """
    count = len(features)
    noise = torch.randint(256, (count, copies.LENGTH), generator=torch.Generator().manual_seed(0))
    keys = keys or [f"{n:03}" for n in range(count)]
    return ImageSet(list(range(count)), features, noise.to(torch.uint8), keys)


class Wrapped:
    """A speaker that passes on whatever a subclass does not change."""

    def __init__(self, speaker):
        self.speaker = speaker

    def __getattr__(self, name):
        return getattr(self.speaker, name)
