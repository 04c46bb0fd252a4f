"""A caption replayed through the search, to show what each symbol did."""

import math
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from rsa_caption.decoding.guards import Guards
from rsa_caption.decoding.search import Choice, Search
from rsa_caption.decoding.trials import Trial, batch_trials
from rsa_caption.options import MAX_LENGTH, Options
from rsa_caption.rsa import literal_listener
from rsa_caption.speakers.protocol import Speaker

RULED_OUT = math.log(10)  # the caption so far has moved the listener's odds tenfold


@dataclass(frozen=True)
class Trace:
    """One entry for each symbol, the end symbol included.

    Attributes:
        symbols: As the vocabulary writes them.
        s0: The literal speaker's probability of the symbol, among those allowed.
        s1: The method's.
        belief: L0 over the trial's images once the symbol is heard.
        ruled_out: For each distractor, the position from which it stays ruled out, or None.
    """

    symbols: list[str]
    s0: list[float]
    s1: list[float]
    belief: list[list[float]]
    ruled_out: list[int | None]


@torch.no_grad()
def trace(
    speaker: Speaker[Any], features: Tensor, trial: Trial, text: str, options: Options
) -> Trace:
    """Follow a caption that `decode` found with these options."""
    vocabulary = speaker.vocabulary
    symbols = [*vocabulary.encode(text), vocabulary.end]
    # A tokenizer may spell the text with more symbols than the search took.
    max_length = min(max(options.max_length, len(symbols)), MAX_LENGTH)
    symbols = symbols[: max_length + 1]
    options = replace(options, max_length=max_length, drop_below=0)  # show every distractor
    (batch,) = batch_trials(features, [trial], 1, options.prior)
    guards = Guards(vocabulary, options, features.device)
    search = Search(speaker, batch, options, guards, fixed_shapes=True)

    only_hypothesis = batch.images.new_zeros(1, 1)
    s0, s1, belief, heard = [], [], [], []
    for symbol in symbols:
        step = search.predict()
        l0 = literal_listener(step.s0, step.belief, options.listener_rationality)
        s0.append(step.target_s0.softmax(dim=-1)[0, 0, symbol].item())
        s1.append(search.gains(step).softmax(dim=-1)[0, 0, symbol].item())
        belief.append(l0[0, 0, :, symbol].exp().tolist())
        heard.append(step.s0[0, 0, :, symbol])
        offer = torch.full_like(only_hypothesis, symbol)
        search.advance(step, Choice(only_hypothesis, offer, search.beams.score))

    evidence = options.listener_rationality * torch.stack(heard, dim=1).cumsum(dim=1)
    is_beaten = evidence[0] - evidence[1:] >= RULED_OUT  # [distractor, position]
    ruled_out = [_true_from(flags) for flags in is_beaten.tolist()]
    return Trace([vocabulary.symbols[symbol] for symbol in symbols], s0, s1, belief, ruled_out)


def _true_from(flags: list[bool]) -> int | None:
    """The first position from which all of the flags are true, if there is one."""
    return next((position for position in range(len(flags)) if all(flags[position:])), None)
