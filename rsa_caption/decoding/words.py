"""The lexicon on finished captions: each word's probability of being true."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from rsa_caption.decoding.likelihood import symbol_likelihoods
from rsa_caption.rsa import word_truth
from rsa_caption.speakers.abilities import evidence_of, lexicon_of, recalled
from rsa_caption.speakers.protocol import Speaker


class Word(NamedTuple):
    """One word of a caption, as the lexicon sees it."""

    text: str
    s0: float  # its log S0, where it stands
    evidence: float
    log_truth: float

    @property
    def truth(self) -> float:
        """The probability that the word is true."""
        return math.exp(self.log_truth)


@torch.no_grad()
def weigh_words(
    speaker: Speaker[Any], features: Tensor, images: Sequence[int], captions: Sequence[str]
) -> list[list[Word]]:
    """The words of each caption, as said of its image."""
    lexicon = lexicon_of(speaker)
    vocabulary = speaker.vocabulary
    evidence = evidence_of(speaker, features[list(images)]).cpu()
    likelihoods = _likelihoods(speaker, features, images, captions)
    weighed = []
    for caption, its_evidence, symbol_s0 in zip(captions, evidence, likelihoods, strict=True):
        symbols = torch.tensor(vocabulary.encode(caption), dtype=torch.long)
        starts = vocabulary.starts_a_word[symbols]
        cuts = [position for position in starts.nonzero().flatten().tolist() if position]
        texts = [vocabulary.decode(part.tolist()).strip() for part in symbols.tensor_split(cuts)]
        if vocabulary.level == "word" and caption.split():  # it may not know them all
            texts = caption.split()
        s0 = torch.stack([part.sum() for part in symbol_s0.tensor_split(cuts)])
        signs = its_evidence[[lexicon.entry(text) for text in texts]]
        truths = word_truth(signs, s0, lexicon.s0_weight)
        weighed.append(list(map(Word, texts, s0.tolist(), signs.tolist(), truths.tolist())))
    return weighed


def _likelihoods(
    speaker: Speaker[Any], features: Tensor, images: Sequence[int], captions: Sequence[str]
) -> list[Tensor]:
    """The log S0 of each caption's symbols. The speaker runs only for those it cannot recall."""
    known = [
        recalled(speaker, features[image], speaker.vocabulary.encode(caption))
        for image, caption in zip(images, captions, strict=True)
    ]
    new = [n for n, each in enumerate(known) if each is None]
    its_images, texts = [[images[n]] for n in new], [captions[n] for n in new]
    computed = iter(symbol_likelihoods(speaker, features, its_images, texts, with_end=False))
    return [next(computed)[0] if each is None else each for each in known]
