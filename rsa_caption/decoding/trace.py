"""A caption replayed through the search, to show what each symbol did."""

import math
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from rsa_caption.decoding.guards import Guards
from rsa_caption.decoding.options import Options
from rsa_caption.decoding.search import Search
from rsa_caption.decoding.trials import Trial, batch_trials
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
    vocabulary, device = speaker.vocabulary, features.device
    options = replace(options, drop_below=0)  # every distractor is shown to the end
    (batch,) = batch_trials(features, [trial], 1, options.prior)
    search = Search(speaker, batch, options, Guards(vocabulary, options, device), fixed_shapes=True)
    ids, first = [*vocabulary.encode(text), vocabulary.end], batch.images.new_zeros(1, 1)
    # A tokenizer may spell the text with more symbols than the search took, so past max_length.
    search.beams = search.beams._replace(symbols=first.new_zeros(1, 1, len(ids)))
    s0, s1, belief, heard = [], [], [], []
    for symbol in ids:
        step = search.look_ahead()
        l0 = literal_listener(step.s0, step.belief, options.listener_rationality)
        s0.append(step.target_s0.softmax(dim=-1)[0, 0, symbol].item())
        s1.append(search.gains(step).softmax(dim=-1)[0, 0, symbol].item())
        belief.append(l0[0, 0, :, symbol].exp().tolist())
        heard.append(step.s0[0, 0, :, symbol])
        search.advance(step, first, first + symbol, search.beams.score)
    evidence = options.listener_rationality * torch.stack(heard, dim=1).cumsum(dim=1)
    ruled_out = []
    for beaten in (evidence[0] - evidence[1:] >= RULED_OUT).tolist():
        ruled_out.append(next((n for n in range(len(ids)) if all(beaten[n:])), None))
    return Trace([vocabulary.symbols[symbol] for symbol in ids], s0, s1, belief, ruled_out)
