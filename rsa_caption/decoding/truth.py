"""The lexicon inside the search: how likely each hypothesis is to be true, as it grows.

A word may take several symbols. Until it is finished, it counts as the truest word that it can
still become, so a character speaker is turned away from a doubtful word before it has spelt it.
"""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import torch
from torch import Tensor

from rsa_caption.decoding.trials import TrialBatch
from rsa_caption.rsa import word_truth
from rsa_caption.speakers.abilities import evidence_of, lexicon_of
from rsa_caption.speakers.lexicon import Lexicon
from rsa_caption.speakers.protocol import Speaker
from rsa_caption.speakers.vocabulary import Vocabulary


class Claims(NamedTuple):
    """What the hypotheses have said, as far as the lexicon cares. Each field is [target, beam]."""

    trial: Tensor  # the hypothesis's trial, as an index into the batch
    stem: Tensor  # what has been said of the latest word, as an index into `_Stems`
    stem_s0: Tensor  # the log S0 of that much of the word
    earlier: Tensor  # the log-probability that all of the words before it are true
    log_truth: Tensor  # the same, with the latest word


class _Stems(NamedTuple):
    """The beginnings of a lexicon's words.

    The first are its entries, in their order. Then come the empty stem, and the unfinished words.
    """

    size: int
    first: Tensor  # [symbol], the stem after a symbol that starts a word
    following: Tensor  # [stem, symbol], the stem after any other
    pairs: Tensor  # [2, pair]: a stem, and a word that it may become


class TruthTracker:
    """Follows the claims of one batch of trials."""

    def __init__(self, speaker: Speaker[Any], batch: TrialBatch) -> None:
        lexicon = lexicon_of(speaker)
        device = batch.images.device
        stems = _stems_of(lexicon, speaker.vocabulary)
        self._s0_weight = lexicon.s0_weight
        self._starts_a_word = speaker.vocabulary.starts_a_word.to(device)
        self._first = stems.first.to(device)
        self._following = stems.following.to(device).expand(stems.size, len(self._first))
        self._empty = len(lexicon.words) + 1

        evidence = _evidence_of_targets(speaker, batch)  # [trial, entry]
        of_unknown_word = evidence[:, -1:].expand(-1, stems.size - evidence.size(1))
        self._if_finished = torch.cat([evidence, of_unknown_word], dim=1)  # [trial, stem]
        self._if_finished[:, self._empty] = math.inf  # no word, so nothing to be false
        stem, word = stems.pairs.to(device)
        self._at_best = self._if_finished.scatter_reduce(
            1, stem.expand(len(evidence), -1), evidence[:, word], "amax"
        )

    def start(self) -> Claims:
        """The claims of one empty hypothesis for each trial."""
        trial = torch.arange(len(self._at_best), device=self._first.device).unsqueeze(1)
        zeros = self._at_best.new_zeros(trial.shape)
        return Claims(trial, torch.full_like(trial, self._empty), zeros, zeros, zeros)

    def after(self, claims: Claims, symbols: Tensor, s0: Tensor) -> Claims:
        """The claims after each of some symbols, given their log S0. All shapes broadcast."""
        trial = claims.trial
        starts = self._starts_a_word[symbols]
        finished = word_truth(
            self._if_finished[trial, claims.stem], claims.stem_s0, self._s0_weight
        )
        earlier = claims.earlier + finished.where(starts, 0)
        stem = self._first[symbols].where(starts, self._following[claims.stem, symbols])
        stem_s0 = s0.clamp(min=-1e4) + claims.stem_s0.where(~starts, 0)
        latest = word_truth(self._at_best[trial, stem], stem_s0, self._s0_weight)
        return Claims(trial, stem, stem_s0, earlier, earlier + latest)


def _evidence_of_targets(speaker: Speaker[Any], batch: TrialBatch) -> Tensor:
    """Log odds [trial, entry]. A word must be true of all of a set of targets."""
    if not batch.has_sets:
        return evidence_of(speaker, batch.features[batch.images[:, 0]])
    evidence = evidence_of(speaker, batch.features)
    return evidence[batch.images].where(batch.is_target.unsqueeze(-1), math.inf).amin(dim=1)


@lru_cache(maxsize=4)
def _stems_of(lexicon: Lexicon, vocabulary: Vocabulary) -> _Stems:
    unknown = len(lexicon.words)
    empty = unknown + 1
    if vocabulary.level != "char":
        # A word of several tokens is not looked up.
        first = torch.tensor([lexicon.entry(symbol) for symbol in vocabulary.symbols])
        first[list(vocabulary.stops)] = empty
        return _Stems(empty + 1, first, torch.tensor(unknown), torch.zeros(2, 0, dtype=torch.long))

    numbers = {word: entry for entry, word in enumerate(lexicon.words)} | {"": empty}
    pairs = []
    for entry, word in enumerate(lexicon.words):
        for length in range(1, len(word)):
            pairs.append((numbers.setdefault(word[:length], len(numbers) + 1), entry))
    following = torch.full((len(numbers) + 1, len(vocabulary)), unknown)
    steps = [(numbers[s[:-1]], vocabulary.encode(s[-1])[0], n) for s, n in numbers.items() if s]
    stem, symbol, next_stem = torch.tensor(steps, dtype=torch.long).view(-1, 3).T
    following[stem, symbol] = next_stem
    first = torch.full((len(vocabulary),), empty)
    return _Stems(
        len(following), first, following, torch.tensor(pairs, dtype=torch.long).view(-1, 2).T
    )
