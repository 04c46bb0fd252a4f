"""Each method against a value worked by hand, or by brute force in plain probabilities."""

import math
from collections import Counter

import pytest
import torch

from rsa_caption import CharVocabulary, InputError, Options, WordVocabulary, decode
from rsa_caption.decoding.trace import trace
from rsa_caption.decoding.trials import Trial
from rsa_caption.options import METHOD_NAMES
from rsa_caption.rsa import literal_listener
from tests.helpers import LEVELS, assert_same
from tests.toys import TableSpeaker, random_features, random_speaker

B1, B2 = {"bus": 0.5, "red bus": 0.5}, {"bus": 1}


def words(*tables):
    vocabulary = WordVocabulary(word for table in tables for text in table for word in text.split())
    return TableSpeaker(vocabulary, *tables)


def weights(speaker, trial=None, guide=None, **options):
    """exp(score) of each caption of the first image."""
    options = Options(**{"beam": 9, "n_best": 9, "length_penalty": 0} | options)
    trial = trial or range(len(speaker.tables))
    (found,) = decode(speaker, speaker.features, [trial], options, guide=guide)
    return {hypothesis.text: math.exp(hypothesis.score) for hypothesis in found}


def test_listener_rationality():
    # L0(B1 | bus) = (1/2)^2 / ((1/2)^2 + 1) = 1/5, against 1 for "red".
    found = weights(words(B1, B2), listener_rationality=2)
    assert found == pytest.approx({"bus": 1 / 6, "red bus": 5 / 6})


@pytest.mark.parametrize("belief", ["carried", "reset"])
def test_final_alpha_weighs_the_listener_of_the_whole_caption(belief):
    speaker = words({"a": 0.3, "a b": 0.5, "b a a": 0.2}, {"a": 0.9, "a b": 0.05, "b a a": 0.05})
    found = weights(speaker, alpha=1e-9, final_alpha=2, belief=belief)
    l0 = {"a": 0.3 / 1.2, "a b": 0.5 / 0.55, "b a a": 0.2 / 0.25}
    assert found == pytest.approx({c: p * l0[c] ** 2 for c, p in speaker.tables[0].items()}, 1e-4)


def test_s2():
    # S1 says "bus" 1/4 of the time for B1 and always for B2, so L1(B1 | bus) = 1/5.
    assert weights(words(B1, B2), method="s2") == pytest.approx({"bus": 1 / 6, "red bus": 5 / 6})


def test_s2_by_brute_force():
    s0 = torch.tensor([[0.5, 0.3, 0.2], [0.6, 0.1, 0.3], [0.1, 0.2, 0.7]])
    prior, speaker = torch.tensor([[0.5], [0.3], [0.2]]), s0
    for _ in range(2):
        listener = speaker * prior / (speaker * prior).sum(dim=0)
        speaker = s0 * listener**3 / (s0 * listener**3).sum(dim=1, keepdim=True)
    tables = [dict(zip("abc", row.tolist(), strict=True)) for row in s0]
    found = weights(words(*tables), method="s2", alpha=3, prior=(5, 3, 2))
    assert [found[word] for word in "abc"] == pytest.approx(speaker[0].tolist(), rel=1e-4)


def test_word_starts_leave_the_rest_of_a_word_to_s0():
    ours, theirs = {"ab": 0.25, "ac": 0.25, "d": 0.5}, {"ab": 1}
    speaker = TableSpeaker(CharVocabulary("abcd"), ours, theirs)
    found = weights(speaker, method="word-starts")
    assert found == pytest.approx({"ab": 1 / 8, "ac": 1 / 8, "d": 3 / 4})
    assert weights(speaker)["ac"] == pytest.approx(1 / 4 * 5 / 6)


def test_word_starts_apply_after_each_space():
    speaker = TableSpeaker(CharVocabulary("abc "), {"a b": 0.5, "a c": 0.5}, {"a b": 1})
    assert weights(speaker, method="word-starts") == pytest.approx({"a b": 1 / 4, "a c": 3 / 4})


def test_emitter_suppressor_takes_the_mean_of_the_distractors():
    speaker = words({"a": 0.6, "b": 0.4}, {"a": 0.9, "b": 0.1}, {"a": 0.7, "b": 0.3})
    options = {"method": "emitter-suppressor", "emitter_weight": 0.25}
    one = weights(speaker, [0, 1], **options)
    assert one == pytest.approx({"a": 0.6 / 0.9**0.75, "b": 0.4 / 0.1**0.75})
    assert weights(speaker, **options) == pytest.approx(
        {"a": 0.6 / 0.8**0.75, "b": 0.4 / 0.2**0.75}
    )
    assert weights(speaker, [0], **options) == pytest.approx({"a": 0.6, "b": 0.4})


def test_emitter_suppressor_earns_nothing_from_forced_symbols():
    table = {"a": 0.9, "bx": 0.0999, "bcd": 0.0001}
    speaker = TableSpeaker(CharVocabulary("x", ["a", "bcd"]), table, table)
    found = weights(speaker, method="emitter-suppressor", emitter_weight=0.5)
    assert found == pytest.approx({"a": 0.9**0.5, "bcd": 0.1**0.5}, rel=1e-4)


@pytest.mark.parametrize("bad", [math.nan, math.inf])
def test_a_score_that_is_not_finite_never_wins(bad):
    with pytest.raises(InputError, match="has a finite score"):
        weights(words(B1), method=lambda step, options: torch.full_like(step.target_s0, bad))


@pytest.mark.parametrize("method", ["sample-rerank", "beam-rerank"])
def test_reranking_is_s1_over_whole_captions(method):
    found = weights(words(B1, B2), method=method, beam=30)
    assert found == pytest.approx({"bus": 1 / 2 * 1 / 3, "red bus": 1 / 2 * 1})


def test_samples_follow_s0():
    table = {"a": 0.6, "a b": 0.3, "b a a": 0.1}
    speaker, options = words(table), {"method": "sample-rerank", "beam": 1, "n_best": 1}
    drawn = Counter(min(weights(speaker, seed=seed, **options)) for seed in range(400))
    assert {text: n / 400 for text, n in drawn.items()} == pytest.approx(table, abs=0.06)


def test_an_outside_guide_decides_the_reranking():
    def guide(groups, captions):
        return [torch.tensor([9.0 if text == "bus" else 0.25, 1.0]).log() for text in captions]

    found = weights(words(B1, B2), method="beam-rerank", alpha=2, guide=guide)
    assert found == pytest.approx({"bus": 0.5 * 0.9**2, "red bus": 0.5 * 0.2**2})
    with pytest.raises(InputError, match="a guide needs the method"):
        weights(words(B1, B2), guide=guide)


@pytest.mark.parametrize("evenness", [0, 0.4])
def test_an_issue_by_brute_force(evenness):
    rows = {"bus": (0.4, 0.4, 0.9), "red": (0.2, 0.2, 0.05), "old": (0.39, 0.01, 0.01)}
    rows["new"] = (0.01, 0.39, 0.04)
    speaker, expected = words(*({w: p[i] for w, p in rows.items()} for i in range(3))), {}
    for word, (a, b, other) in rows.items():
        entropy = -sum(p / (a + b) * math.log(p / (a + b)) for p in (a, b))
        utility = (1 - evenness) * math.log((a + b) / (a + b + other)) + evenness * entropy
        expected[word] = math.sqrt(a * b) * math.exp(3 * utility)
    found = weights(speaker, [[0, 1], 2], method="issue", alpha=3, evenness=evenness)
    assert found == pytest.approx(
        {w: v / sum(expected.values()) for w, v in expected.items()}, 1e-4
    )
    assert max(found, key=found.get) == "red"
    with pytest.raises(InputError, match="needs the method 'issue'"):
        weights(speaker, [[0, 1], 2])


def test_the_cutoff_keeps_the_listener_from_rewarding_the_implausible():
    speaker = words({"dog": 0.7, "pup": 0.28, "cat": 0.02}, {"dog": 0.72, "pup": 0.28})
    assert next(iter(weights(speaker, alpha=20))) == "cat"
    assert weights(speaker, alpha=20, cutoff=0.1).keys() == {"dog", "pup"}


def test_known_words_rule_out_misspellings():
    speaker = TableSpeaker(CharVocabulary("x", ["dog"]), {"dog": 0.4, "dox": 0.3, "do": 0.3})
    assert weights(speaker) == pytest.approx({"dog": 1})
    assert weights(speaker, known_words=False).keys() == {"dog", "dox", "do"}


def test_a_method_of_ones_own_stays_within_the_guards():
    def contrary(step, options):
        return -step.s0[:, :, 0]

    assert weights(words({"a": 0.8, "b": 0.2}), method=contrary) == pytest.approx(
        {"a": 1.25, "b": 5}
    )
    with pytest.raises(InputError, match="method must return"):
        weights(words(B1), method=lambda step, options: step.s0)


def test_a_method_can_let_alpha_decay_with_the_position():
    def decaying(step, options):
        l0 = literal_listener(step.s0, step.belief)[:, :, 0]
        scores = step.target_s0 + 0.5**step.position * l0
        return scores.where(step.target_s0 > -math.inf, -math.inf).log_softmax(dim=-1)

    # At the second word alpha is 1/2, and L0 is 1/3 for "bus" and 1 for "red".
    speaker = words({"a bus": 0.5, "a red": 0.5}, {"a bus": 1})
    assert weights(speaker, method=decaying)["a red"] == pytest.approx(1 / (1 + 3**-0.5))


def test_a_method_sees_each_hypothesis_so_far():
    speaker, seen = words({"a b c": 0.6, "b a": 0.4}), set()

    def watching(step, options):
        for symbols in step.symbols[0].tolist():
            assert set(symbols[step.position :]) == {speaker.vocabulary.end}
            seen.add(speaker.vocabulary.decode(symbols[: step.position]))
        return step.target_s0

    weights(speaker, method=watching, beam=2, n_best=1)
    assert seen == {"", "a", "b", "a b", "b a", "a b c", "b a <end>"}


@LEVELS
@pytest.mark.parametrize("method", [name for name in METHOD_NAMES if name != "one-prompt"])
def test_every_method_gives_in_a_batch_what_it_gives_alone(level, method):
    speaker, features = random_speaker(level, seed=2), random_features(6)
    trials = [[0, 1, 2, 3], [4], [[5, 1], 0] if method == "issue" else [5, 0], [3, 5, 4]]
    options = Options(method=method, alpha=2, max_length=15, n_best=2, cutoff=0.05)
    alone = [decode(speaker, features, [trial], options)[0] for trial in trials]
    assert_same(decode(speaker, features, trials, options), alone)
    assert all(math.isfinite(found[0].score) for found in alone)


def test_the_trace_of_the_bus_example():
    speaker = words(B1, B2, {"red bus": 0.25, "red van": 0.75})
    found = trace(speaker, speaker.features, Trial((0,), (1,)), "red bus", Options())
    assert found.symbols == ["red", "bus", "<end>"]
    assert (found.s0, found.s1) == (pytest.approx([0.5, 1, 1]), pytest.approx([0.75, 1, 1]))
    assert (found.belief, found.ruled_out) == ([[1, 0]] * 3, [0])
    found = trace(speaker, speaker.features, Trial((2,), (0, 1)), "red van", Options())
    assert found.belief[0] == pytest.approx([2 / 3, 1 / 3, 0])
    assert found.ruled_out == [1, 0]


def test_a_trace_follows_more_symbols_than_the_search_could_say():
    speaker = words(B1, B2)
    found = trace(speaker, speaker.features, Trial((0,), (1,)), "red bus", Options(max_length=1))
    assert (found.symbols, found.s1) == (["red", "bus", "<end>"], pytest.approx([0.75, 1, 1]))
