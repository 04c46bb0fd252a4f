"""A caption does not depend on its batch."""

from dataclasses import replace
from functools import cache
from unittest.mock import patch

import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from rsa_caption import decode
from rsa_caption.decoding import trials as trial_batches
from rsa_caption.speakers import lstm_speaker
from rsa_caption.speakers.checkpoint import load_checkpoint
from tests.helpers import assert_same
from tests.toys import typical_features

IMAGES = 8
TRIAL = st.lists(st.integers(0, IMAGES - 1), min_size=1, max_size=4, unique=True)


@cache
def shipped(name, exact):
    checkpoint = load_checkpoint(name)
    return lstm_speaker.LSTMSpeaker(
        checkpoint, torch.device("cpu"), exact=exact
    ), checkpoint.options


@settings(max_examples=16)
@given(
    name=st.sampled_from(["char", "word"]),
    exact=st.booleans(),
    seed=st.integers(0, 999),
    trials=st.lists(TRIAL, min_size=2, max_size=5),
    batch_rows=st.sampled_from([40, 3_000]),
    block_rows=st.sampled_from([7, 256]),
)
def test_a_shipped_model_says_among_others_what_it_says_alone(
    name, exact, seed, trials, batch_rows, block_rows
):
    speaker, options = shipped(name, exact)
    options = replace(options, beam=4, n_best=2, max_length=min(options.max_length, 40))
    features = typical_features(speaker.decoder, IMAGES, seed)
    alone = [decode(speaker, features[each], [range(len(each))], options)[0] for each in trials]
    with (
        patch.object(trial_batches, "CPU_ROWS", batch_rows),
        patch.object(lstm_speaker, "BLOCK", block_rows),
    ):
        assert_same(decode(speaker, features, trials, options), alone)
