"""How likely S0 finds whole captions: what a listener built on a speaker goes by."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from rsa_caption.decoding.rows import shared_rows
from rsa_caption.decoding.trials import Trial, TrialBatch, in_batches, rows_at_once
from rsa_caption.speakers.protocol import Speaker
from rsa_caption.speakers.scores import pick


@torch.no_grad()
def log_likelihoods(
    speaker: Speaker[Any],
    features: Tensor,
    images: Sequence[Sequence[int]],
    captions: Sequence[str],
) -> list[Tensor]:
    """For each caption, log S0(caption | image) under each of its `images`."""
    return [each.sum(dim=1) for each in symbol_likelihoods(speaker, features, images, captions)]


@torch.no_grad()
def symbol_likelihoods(
    speaker: Speaker[Any],
    features: Tensor,
    images: Sequence[Sequence[int]],
    captions: Sequence[str],
    with_end: bool = True,
) -> list[Tensor]:
    """For each caption, the log S0 [image, position] of each of its symbols."""
    max_rows = rows_at_once(speaker, features)
    # A caption with more images than a batch has rows is scored in several parts.
    part_starts = [range(0, len(its_images), max_rows) for its_images in images]
    parts = []
    texts = []
    for its_images, starts, caption in zip(images, part_starts, captions, strict=True):
        parts += [Trial(tuple(its_images[start : start + max_rows])) for start in starts]
        texts += [caption] * len(starts)

    def score(batch: TrialBatch, first: int) -> list[Tensor]:
        some = texts[first : first + len(batch.images)]
        return _score_batch(speaker, batch, some, with_end)

    padded = iter(in_batches(score, features, parts, 1, None, max_rows))
    return [
        torch.cat(list(islice(padded, len(starts))))[: len(its_images)]
        for its_images, starts in zip(images, part_starts, strict=True)
    ]


def _score_batch(
    speaker: Speaker[Any], batch: TrialBatch, captions: Sequence[str], with_end: bool
) -> list[Tensor]:
    """Each caption's log S0 [image, position] on the host, by teacher forcing."""
    vocabulary = speaker.vocabulary
    device = batch.images.device
    end = [vocabulary.end] if with_end else []
    encoded = [
        torch.tensor([vocabulary.start, *vocabulary.encode(caption), *end]) for caption in captions
    ]
    symbols = pad_sequence(encoded, padding_value=vocabulary.end).to(device)  # [position, caption]
    steps = torch.tensor([len(ids) - 1 for ids in encoded], device=device)

    state = speaker.start(batch.features)
    rows = batch.images
    said = torch.zeros(*rows.shape, len(symbols) - 1, device=device)
    for position in range(len(symbols) - 1):
        alive = position < steps
        parents, latest, rows = shared_rows(rows, symbols[position], alive)
        scores, state = speaker.step(speaker.reorder(state, parents), latest)
        said[..., position] = pick(scores, rows, symbols[position + 1].unsqueeze(1))
    return [each[:, : len(ids) - 1] for each, ids in zip(said.cpu(), encoded, strict=True)]
