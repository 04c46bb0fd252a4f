"""What makes the search cheap must leave its captions alone, or change them only as it says."""

import math
import pickle
from dataclasses import replace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from rsa_caption import Options, WordVocabulary, decode
from rsa_caption.decoding.guards import Guards
from rsa_caption.decoding.likelihood import log_likelihoods
from rsa_caption.decoding.search import Sampling, Search
from rsa_caption.decoding.trials import Trial, batch_trials
from rsa_caption.devices import has_onednn
from rsa_caption.options import METHOD_NAMES
from rsa_caption.speakers.checkpoint import load_checkpoint
from rsa_caption.speakers.lstm_speaker import LSTMSpeaker
from rsa_caption.speakers.scores import DeferredScores
from tests.helpers import Wrapped, assert_same
from tests.toys import TableSpeaker, random_features, random_speaker, typical_features

CPU = torch.device("cpu")
TRIALS = [Trial((0,), (1, 2, 3)), Trial((1,), (0, 3)), Trial((2,)), Trial((3,), (2, 1, 0))]


class Deferring(Wrapped):
    def step(self, state, symbols):
        s0, state = self.speaker.step(state, symbols)
        return DeferredScores(s0, lambda rows: rows), state


@settings(max_examples=100)
@given(
    level=st.sampled_from(["char", "word"]),
    seed=st.integers(0, 999),
    options=st.builds(
        Options,
        method=st.sampled_from([name for name in METHOD_NAMES if name != "one-prompt"]),
        beam=st.integers(1, 6),
        cutoff=st.sampled_from([0, 0.05, 0.5]),
        drop_below=st.sampled_from([0, 0.5]),
        final_alpha=st.just(0.5),
        max_length=st.just(9),
    ),
)
def test_shared_rows_and_few_symbols_equal_fixed_shapes(level, seed, options):
    speaker, features = random_speaker(level, seed), random_features(4, seed)
    trials = TRIALS + [Trial((0, 1), (2,))] * (options.method == "issue")
    (batch,) = batch_trials(features, trials, options.beam, None)
    guards = Guards(speaker.vocabulary, options, features.device)
    search = Sampling if options.samples else Search
    expected = search(speaker, batch, options, guards, fixed_shapes=True).run()
    for each in (speaker, Deferring(speaker)):
        assert_same(search(each, batch, options, guards).run(), expected)


def test_deferred_scores_give_the_same_likelihoods():
    speaker, features = random_speaker(), random_features(3)
    job = features, [[0, 1, 2], [2, 0]], ["a cab", "ab"]
    torch.testing.assert_close(
        log_likelihoods(Deferring(speaker), *job), log_likelihoods(speaker, *job)
    )


class Logged(TableSpeaker):
    def __init__(self, *tables):
        super().__init__(WordVocabulary("abcd"), *tables)
        self.rows = []

    def step(self, state, symbols):
        s0, state = super().step(state, symbols)
        self.rows += [(image, self.vocabulary.decode(said[1:])) for image, said in state]
        return s0, state


def test_each_caption_so_far_meets_each_image_once_and_only_while_alive():
    speaker = Logged({"a b": 0.5, "a c d": 0.5}, {"a b": 0.9, "a c d": 0.1})
    decode(speaker, speaker.features, options=Options(beam=4))
    assert sorted(speaker.rows) == [
        (image, said) for image in (0, 1) for said in ("", "a", "a b", "a c", "a c d")
    ]


def test_a_dropped_distractor_keeps_its_odds_and_costs_nothing():
    speaker = Logged({"a b": 1}, {"a b": 0.01, "a c": 0.04, "d": 0.95})
    options = Options(final_alpha=1, drop_below=0.1)
    ((found,),) = decode(speaker, speaker.features, [[0, 1]], options)
    assert found.score == pytest.approx(math.log(1 / 1.05))
    assert [said for image, said in speaker.rows if image == 1] == [""]
    for exact in (replace(options, drop_below=0.04), replace(options, belief="reset")):
        ((found,),) = decode(speaker, speaker.features, [[0, 1]], exact)
        assert found.score == pytest.approx(math.log(1 / 1.01))


@pytest.mark.skipif(not has_onednn(CPU, torch.float32), reason="needs an x86 processor")
@pytest.mark.parametrize("name", ["char", "word"])
def test_int8_stays_close_in_any_batch_and_in_a_copy(name):
    checkpoint = load_checkpoint(name)
    exact, rounded = (LSTMSpeaker(checkpoint, CPU, exact=each) for each in (True, False))
    features = typical_features(checkpoint.decoder, 9)
    job = features, [range(9)], ["a black dog runs through the water"]
    (together,) = log_likelihoods(rounded, *job)
    assert 1e-3 < (together - log_likelihoods(exact, *job)[0]).abs().max() < 0.5
    copied = pickle.loads(pickle.dumps(rounded))
    alone = [log_likelihoods(copied, features, [[row]], job[2])[0] for row in range(9)]
    torch.testing.assert_close(torch.cat(alone), together)
