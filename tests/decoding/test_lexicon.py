"""The lexicon in the search and on finished captions, against worked examples and brute force."""

import itertools
import math
from dataclasses import replace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from rsa_caption import CharVocabulary, Options, WordVocabulary, decode
from rsa_caption.decoding.words import weigh_words
from rsa_caption.speakers.lexicon import Lexicon
from rsa_caption.speakers.protocol import Batching
from tests.decoding.test_search import teacher_forced, whole_captions
from tests.helpers import LEVELS, assert_same
from tests.toys import FEATURES, WORDS, TableSpeaker, random_features, random_speaker

SURE = 30.0  # log odds


def with_random_lexicon(level, seed=0):
    speaker = random_speaker(level, seed)
    reading = (torch.randn(FEATURES, 3), torch.randn(3, len(WORDS) + 1))
    speaker.lexicon = Lexicon(WORDS, 2 + torch.randn(len(WORDS) + 1), 0.5, reading)
    return speaker


def plain_truths(speaker, features, caption):
    """Each word's probability, by the equation and the training pass alone."""
    lexicon, vocabulary = speaker.lexicon, speaker.vocabulary
    symbols = vocabulary.encode(caption)
    s0 = teacher_forced(speaker, features, symbols)[0]
    said = iter(math.log(s0[position, symbol]) for position, symbol in enumerate(symbols))
    evidence = speaker.embed(features)[0] @ lexicon.reading[0] @ lexicon.reading[1] + lexicon.bias
    truths = []
    for number, word in enumerate(caption.split()):
        length = len(word) + (number > 0) if vocabulary.level == "char" else 1
        log_odds = evidence[WORDS.index(word)] + 0.5 * sum(itertools.islice(said, length))
        truths.append(1 / (1 + math.exp(-log_odds)))
    return truths


def buses(red):
    """The bus example, in which "red" is true with this probability."""
    speaker = TableSpeaker(WordVocabulary(["bus", "red"]), {"bus": 0.5, "red bus": 0.5}, {"bus": 1})
    speaker.lexicon = Lexicon(["red"], torch.tensor([math.log(red / (1 - red)), SURE]), 0.0)
    return speaker


@pytest.mark.parametrize(("red", "best"), [(0.5, "red bus"), (0.2, "bus")])
def test_a_detail_is_risked_only_if_it_rules_out_enough(red, best):
    speaker = buses(red)
    options = Options(n_best=2, length_penalty=0, lexicon_weight=1)
    found = decode(speaker, speaker.features, options=options)[0]
    assert found[0].text == best
    scores = {each.text: math.exp(each.score) for each in found}
    assert scores == pytest.approx({"red bus": 0.75 * red, "bus": 0.25})


def test_the_literal_method_has_no_lexicon():
    speaker = buses(0.01)
    literal = Options(method="literal", n_best=2)
    found = decode(speaker, speaker.features, options=replace(literal, lexicon_weight=5))
    assert_same(found, decode(speaker, speaker.features, options=literal))


@LEVELS
@settings(max_examples=8, deadline=None, derandomize=True)
@given(seed=st.integers(0, 1_000), length_penalty=st.sampled_from([0, 1]))
def test_a_wide_beam_adds_each_captions_truth_to_its_score(level, seed, length_penalty):
    speaker, features = with_random_lexicon(level, seed), random_features(3, seed)
    longest = 5 if level == "char" else 3
    wide = Options(beam=400, n_best=400, max_length=longest, length_penalty=length_penalty)
    without, weighed = (
        whole_captions(
            decode(speaker, features, [[0, 1, 2]], replace(wide, lexicon_weight=beta))[0]
        )
        for beta in (0, 2)
    )
    truths = {text: plain_truths(speaker, features, text) for text in without}
    expected = {text: without[text] + 2 * math.log(math.prod(truths[text])) for text in without}
    assert len(expected) > 8
    assert weighed == pytest.approx(expected, abs=1e-3)
    found = weigh_words(speaker, features, [0] * len(truths), list(truths))
    for text, words in zip(truths, found, strict=True):
        assert [word.text for word in words] == text.split()
        assert [word.truth for word in words] == pytest.approx(truths[text], abs=1e-4)


def test_a_character_speaker_turns_away_from_a_doubtful_word_before_spelling_it():
    vocabulary = CharVocabulary(" ", ["man", "person"])
    speaker = TableSpeaker(vocabulary, {"man": 0.7, "person": 0.3})
    speaker.lexicon = Lexicon(["man", "person"], torch.tensor([-1, SURE, -SURE]), 0.0)
    greedy = [Options(beam=1, lexicon_weight=beta) for beta in (0, 1)]
    found = [decode(speaker, speaker.features, options=each)[0][0].text for each in greedy]
    assert found == ["man", "person"]


@LEVELS
@pytest.mark.parametrize("cutoff", [0, 0.05])
def test_neither_the_batch_nor_fixed_shapes_change_a_caption(level, cutoff):
    speaker, features = with_random_lexicon(level), random_features(5)
    options = Options(max_length=12, n_best=3, lexicon_weight=2, cutoff=cutoff)
    trials = [[0, 1, 2], [3], [4, 0], [2, 3]]
    alone = [decode(speaker, features, [trial], options)[0] for trial in trials]
    assert_same(decode(speaker, features, trials, options), alone)
    speaker.batching = lambda features: Batching(fixed_shapes=True)
    assert_same(decode(speaker, features, trials, options), alone)


def test_a_word_must_be_true_of_every_target_of_a_set():
    table = {"red bus": 0.6, "bus": 0.4}
    speaker = TableSpeaker(WordVocabulary(["bus", "red"]), table, table)
    speaker.embed = lambda features: torch.tensor([[5.0], [-5.0]])[features]
    reading = (torch.ones(1, 1), torch.tensor([[1.0, 0]]))
    speaker.lexicon = Lexicon(["red"], torch.tensor([0, SURE]), 0.0, reading)
    options = Options(method="issue", lexicon_weight=1)
    found = decode(speaker, speaker.features, [[[0]], [[0, 1]]], options)
    assert [best.text for (best,) in found] == ["red bus", "bus"]
