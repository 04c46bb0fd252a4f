"""A lexicon that is learnt from captions alone."""

from pathlib import Path

import torch

from rsa_caption.training.corpus import Split
from rsa_caption.training.lexicon import fit_lexicon

WORDS = ["a", "red", "blue", "ball", "thing", "unsaid"]


def test_a_colour_follows_the_photo_and_a_vague_word_does_not():
    torch.manual_seed(0)
    embeddings = torch.randn(600, 8)
    is_red = embeddings[:, 0] > 0
    captions = [
        f"a {'red' if red else 'blue'} {'thing' if n % 5 == 0 else 'ball'}"
        for n, red in enumerate(is_red)
    ]
    data = Split(captions, torch.arange(600), embeddings, [Path()] * 600, [None] * 600)
    lexicon = fit_lexicon(WORDS, data, embeddings)

    new = torch.randn(200, 8)
    evidence = lexicon.evidence(new)
    red, blue, ball, thing, unsaid = (evidence[:, lexicon.entry(word)] for word in WORDS[1:])
    assert ((red > blue) == (new[:, 0] > 0)).float().mean() > 0.9
    assert evidence.half().isfinite().all()  # as a checkpoint stores it
    assert evidence[:, lexicon.entry("a")].min() > 4
    assert unsaid.max() < thing.min()
    assert thing.mean() < ball.mean()
    assert torch.equal(unsaid, evidence[:, lexicon.entry("zorblax")])
