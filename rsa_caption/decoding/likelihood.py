"""How likely S0 finds whole captions: what a listener built on a speaker goes by."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from rsa_caption.decoding.trials import Trial, batch_trials
from rsa_caption.speakers.protocol import Speaker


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
    for batch in batch_trials(features, trials, beam=1, prior=None):
        texts = captions[len(results) : len(results) + len(batch.images)]
        encoded = [
            torch.tensor([vocabulary.start, *vocabulary.encode(text), vocabulary.end])
            for text in texts
        ]
        symbols = pad_sequence(encoded, padding_value=vocabulary.pad).to(features.device)
        symbols = symbols.repeat_interleave(batch.images.size(1), dim=1)  # [position, row]
        state = speaker.reorder(speaker.start(batch.features), batch.images.flatten())
        total = torch.zeros(symbols.size(1), device=features.device)
        for latest, following in pairwise(symbols):
            s0, state = speaker.step(state, latest)
            said = s0.gather(1, following.unsqueeze(1)).squeeze(1)
            total += said.where(following != vocabulary.pad, 0)
        results += total.view_as(batch.images).cpu()
    return [result[: len(group)] for result, group in zip(results, groups, strict=True)]
