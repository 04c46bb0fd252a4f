"""How likely S0 finds whole captions: what a listener built on a speaker goes by."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from rsa_caption.decoding.rows import shared_rows
from rsa_caption.decoding.trials import Trial, TrialBatch, in_batches, rows_at_once
from rsa_caption.speakers.protocol import Speaker, pick


@torch.no_grad()
def log_likelihoods(
    speaker: Speaker[Any],
    features: Tensor,
    groups: Sequence[Sequence[int]],
    captions: Sequence[str],
) -> list[Tensor]:
    """For each group of rows, log S0(its caption | image) [image], the end symbol included."""
    vocabulary, device = speaker.vocabulary, features.device

    def score(batch: TrialBatch, first: int) -> list[Tensor]:
        encoded = [
            torch.tensor([vocabulary.start, *vocabulary.encode(text), vocabulary.end])
            for _, text in parts[first : first + len(batch.images)]
        ]
        symbols = pad_sequence(encoded, padding_value=vocabulary.end).to(device)
        steps = torch.tensor([len(ids) - 1 for ids in encoded], device=device)
        state, rows = speaker.start(batch.features), batch.images
        total = torch.zeros(rows.shape, device=device)
        for position in range(len(symbols) - 1):
            alive = position < steps
            parents, latest, rows = shared_rows(rows, symbols[position], alive)
            scores, state = speaker.step(speaker.reorder(state, parents), latest)
            said = pick(scores, rows, symbols[position + 1].unsqueeze(1))
            total += said.where(alive.unsqueeze(1), 0)
        return list(total.cpu())

    most = rows_at_once(speaker, features)
    parts = [
        (group[first : first + most], caption)
        for group, caption in zip(groups, captions, strict=True)
        for first in range(0, len(group), most)
    ]
    trials = [Trial((part[0],), tuple(part[1:])) for part, _ in parts]
    results = iter(in_batches(score, features, trials, 1, None, most))
    return [
        torch.cat([next(results) for _ in range(0, len(group), most)])[: len(group)]
        for group in groups
    ]
