"""How likely S0 finds whole captions: what a listener built on a speaker goes by."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from rsa_caption.decoding.rows import shared_rows
from rsa_caption.decoding.trials import Trial, batch_trials, rows_at_once
from rsa_caption.speakers.protocol import Speaker, pick


@torch.no_grad()
def log_likelihoods(
    speaker: Speaker[Any],
    features: Tensor,
    groups: Sequence[Sequence[int]],
    captions: Sequence[str],
) -> list[Tensor]:
    """For each group of rows, log S0(its caption | image) [image], the end symbol included."""
    vocabulary, results = speaker.vocabulary, list[Tensor]()
    trials = [Trial((group[0],), tuple(group[1:])) for group in groups]
    for batch in batch_trials(features, trials, 1, None, rows_at_once(speaker, features.device)):
        texts = captions[len(results) : len(results) + len(batch.images)]
        encoded = [
            torch.tensor([vocabulary.start, *vocabulary.encode(text), vocabulary.end])
            for text in texts
        ]
        symbols = pad_sequence(encoded, padding_value=vocabulary.end).to(features.device)
        steps = torch.tensor([len(ids) - 1 for ids in encoded], device=features.device)
        state, rows = speaker.start(batch.features), batch.images
        total = torch.zeros(rows.shape, device=features.device)
        for position in range(len(symbols) - 1):
            alive = position < steps
            parents, latest, rows = shared_rows(rows, symbols[position], alive)
            scores, state = speaker.step(speaker.reorder(state, parents), latest)
            said = pick(scores, rows, symbols[position + 1].unsqueeze(1))
            total += said.where(alive.unsqueeze(1), 0)
        results += total.cpu()
    return [result[: len(group)] for result, group in zip(results, groups, strict=True)]
