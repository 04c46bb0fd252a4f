"""The batched search against independent truths."""

import itertools
import math
from dataclasses import replace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from rsa_caption import CharVocabulary, InputError, Options, WordVocabulary, decode
from rsa_caption.decoding import trials as trial_batches
from tests.helpers import LEVELS, assert_same
from tests.plain_search import plain_search
from tests.toys import WORDS, AttentionSpeaker, TableSpeaker, random_features, random_speaker


def whole_captions(hypotheses):
    return {h.text: h.score for h in hypotheses if not h.truncated}


def teacher_forced(speaker, features, symbols):
    """S0 [image, position, symbol] by the training pass, which shares no code with a step."""
    inputs = torch.tensor([speaker.vocabulary.start, *symbols]).expand(len(features), -1)
    with torch.no_grad():
        return speaker.decoder(speaker.decoder.summarise(features), inputs).double().softmax(-1)


def test_bus_example_symbol_by_symbol():
    speaker = TableSpeaker(WordVocabulary(["bus", "red"]), {"bus": 0.5, "red bus": 0.5}, {"bus": 1})
    first, second = decode(speaker, speaker.features, options=Options(n_best=2, length_penalty=0))
    assert {h.text: math.exp(h.score) for h in first} == pytest.approx(
        {"red bus": 0.75, "bus": 0.25}
    )
    assert [(h.text, h.score) for h in second] == [("bus", 0)]


@LEVELS
def test_alpha_zero_is_s0(level):
    speaker, features = random_speaker(level), random_features(4)
    literal = Options(method="literal", max_length=12, n_best=5)
    expected = decode(speaker, features, options=literal)
    for alpha in (0, 1e-9):  # the second runs the listener
        found = decode(speaker, features, options=replace(literal, method="rsa", alpha=alpha))
        assert_same(found, expected)


@pytest.mark.parametrize("seed", range(5))
def test_beam_one_is_greedy(seed):
    speaker, features = random_speaker("word", seed), random_features(1, seed)
    vocabulary, said = speaker.vocabulary, []
    while len(said) < 8:
        s0 = teacher_forced(speaker, features, said)[0, -1]
        choices = vocabulary.encode(" ".join(WORDS)) + ([vocabulary.end] if said else [])
        if (best := max(choices, key=lambda u: s0[u])) == vocabulary.end:
            break
        said.append(best)
    ((found,),) = decode(speaker, features, options=Options(method="literal", beam=1, max_length=8))
    assert found.text == vocabulary.decode(said)


@pytest.mark.parametrize("belief", ["carried", "reset"])
@pytest.mark.parametrize("length_penalty", [0, 1])
def test_wide_beam_is_exhaustive_enumeration(belief, length_penalty):
    speaker, features, alpha = random_speaker("word"), random_features(3), 2.0
    vocabulary, prior = speaker.vocabulary, torch.tensor([0.2, 0.5, 0.3], dtype=torch.double)
    words, expected = vocabulary.encode(" ".join(WORDS)), {}
    for caption in itertools.chain(*(itertools.product(words, repeat=n) for n in (1, 2, 3))):
        s0, b, total = teacher_forced(speaker, features, caption), prior, 0.0
        for position, u in enumerate([*caption, vocabulary.end]):
            l0 = s0[:, position] * b[:, None] / (b @ s0[:, position])
            s1 = s0[0, position] * l0[0] ** alpha
            total += math.log(s1[u] / s1[words + [vocabulary.end] * (position > 0)].sum())
            b = l0[:, u] if belief == "carried" else prior
        expected[vocabulary.decode(caption)] = total / (len(caption) + 1) ** length_penalty
    options = Options(alpha=alpha, beam=400, n_best=400, max_length=3, belief=belief)
    options = replace(options, prior=(2, 5, 3), length_penalty=length_penalty)
    (found,) = decode(speaker, features, [[0, 1, 2]], options)
    assert whole_captions(found) == pytest.approx(expected, abs=1e-4)
    assert found[0].text == max(expected, key=expected.get)


@settings(max_examples=120)
@given(
    level=st.sampled_from(["char", "word"]),
    seed=st.integers(0, 999),
    images=st.integers(1, 4),
    options=st.builds(
        Options,
        method=st.sampled_from(["rsa", "rsa", "literal"]),
        alpha=st.sampled_from([0.5, 1, 5]),
        beam=st.integers(1, 12),
        prior=st.sampled_from([None, 0.1, 0.9]),
        belief=st.sampled_from(["carried", "reset"]),
        max_length=st.integers(4, 14),
        prefix=st.sampled_from(["", "a", "ab a"]),
        length_penalty=st.just(0),
        known_words=st.booleans(),
        cutoff=st.sampled_from([0, 0.3]),
    ),
)
def test_batched_search_equals_plain_loops(level, seed, images, options):
    speaker, features = random_speaker(level, seed), random_features(images, seed)
    prior = options.prior and [options.prior] + [(1 - options.prior) / max(images - 1, 1)] * images
    beam = plain_search(speaker, features, options, prior and prior[:images])
    vocabulary = speaker.vocabulary
    ended = {vocabulary.decode(ids[:-1]): score for ids, score in beam if ids[-1] == vocabulary.end}
    (found,) = decode(speaker, features, [range(images)], replace(options, n_best=options.beam))
    assert whole_captions(found) == pytest.approx(ended, abs=1e-3)
    assert found[0].score == pytest.approx(max(ended.values() or [s for _, s in beam]), abs=1e-3)


@LEVELS
@pytest.mark.parametrize("rows", [40, 1000])
def test_a_batch_of_uneven_groups_equals_one_by_one(level, rows, monkeypatch):
    monkeypatch.setattr(trial_batches, "CPU_ROWS", rows)
    speaker, features = random_speaker(level, seed=3), random_features(7)
    trials = [[0, 1, 2, 3], [4], [5, 0], [6, 5, 4], [1, 0], [2, 6, 1, 3]]
    options = Options(alpha=3, max_length=25, n_best=3, prior=0.3)
    alone = [decode(speaker, features[t], [range(len(t))], options)[0] for t in trials]
    assert_same(decode(speaker, features, trials, options), alone)


@LEVELS
def test_the_order_of_images_does_not_matter(level):
    speaker, features, options = random_speaker(level), random_features(5), Options(max_length=15)
    backwards = decode(speaker, features.flip(0), options=options)
    assert_same(backwards[::-1], decode(speaker, features, options=options))


def test_an_attention_cache_follows_its_beam():
    class Uncached:
        vocabulary = (cached := AttentionSpeaker()).vocabulary

        def start(self, features):
            return features[0], []

        def step(self, state, symbols):
            image, said = state[0], [*state[1], symbols.item()]
            return self.cached.uncached(image, said)[None], (image, said)

    speaker, features = AttentionSpeaker(), random_features(3)
    options = Options(alpha=2, beam=30, n_best=30, max_length=5, length_penalty=0)
    beam = plain_search(Uncached(), features, options)
    ended = {
        speaker.vocabulary.decode(i[:-1]): s for i, s in beam if i[-1] == speaker.vocabulary.end
    }
    assert len(ended) > 3
    found = decode(speaker, features, options=options)[0]
    assert whole_captions(found) == pytest.approx(ended, abs=1e-3)


@LEVELS
@pytest.mark.parametrize("change", [{"beam": 500}, {"alpha": 0}, {"alpha": 1000}, {"cutoff": 1}])
def test_extreme_settings_give_finite_scores_and_valid_captions(level, change):
    options = Options(max_length=10, **change)
    for (best,) in decode(random_speaker(level), random_features(3), options=options):
        assert math.isfinite(best.score)
        assert set(best.text.split(" ")) <= set(WORDS)


@LEVELS
def test_special_symbols_are_never_said(level):
    speaker = random_speaker(level)
    speaker.decoder.bias.data[:4] = 50  # the end symbol too: a caption is never empty
    options = Options(n_best=5, max_length=6, known_words=False)
    for hypothesis in itertools.chain(*decode(speaker, random_features(3), options=options)):
        assert hypothesis.text
        assert set(hypothesis.text) <= set("abc ")


@pytest.mark.parametrize(
    ("level", "limit", "text", "truncated"),
    [
        ("char", 2, "th", True),  # not one whole word fits
        ("char", 6, "the", True),
        ("char", 7, "the red", True),
        ("char", 8, "the red", True),
        ("char", 11, "the red", True),
        ("char", 12, "the red café", False),
        ("word", 2, "the red", True),
        ("word", 3, "the red café", False),
    ],
)
def test_the_length_limit_cuts_at_a_word_boundary_and_says_so(level, limit, text, truncated):
    words = ["the", "red", "café"]
    vocabulary = CharVocabulary(" ", words) if level == "char" else WordVocabulary(words)
    speaker = TableSpeaker(vocabulary, {"the red café": 1})
    ((found,),) = decode(speaker, speaker.features, options=Options(max_length=limit))
    assert (found.text, found.truncated) == (text, truncated)


def test_a_whole_caption_beats_a_likelier_one_that_was_cut():
    speaker = TableSpeaker(WordVocabulary("ab"), {"a a a a": 0.9, "b": 0.1})
    (found,) = decode(speaker, speaker.features, options=Options(max_length=2, n_best=2))
    assert [(h.text, h.truncated) for h in found] == [("b", False), ("a a", True)]


def test_the_repeat_penalty_counts_long_words_only():
    table = {"a hat and a coat": 0.2, "a coat and a coat": 0.8}
    speaker = TableSpeaker(WordVocabulary(["a", "hat", "and", "coat"]), table)
    (found,) = decode(speaker, speaker.features, options=Options(repeat_penalty=2, n_best=2))
    assert [h.text for h in found] == list(table)
    assert [h.score for h in found] == pytest.approx([math.log(0.2) / 6, (math.log(0.8) - 2) / 6])


def test_a_prefix_is_whole_words_in_any_case_and_need_not_be_known():
    speaker = TableSpeaker(CharVocabulary(" fo", ["a", "off"]), {"of a": 0.1, "off": 0.9})
    ((found,),) = decode(speaker, speaker.features, options=Options(prefix=" Of "))
    assert found.text == "of a"


@pytest.mark.parametrize(
    ("level", "options", "trials", "message"),
    [
        ("char", Options(prefix="a€"), None, "prefix holds '€'"),
        ("word", Options(prefix="a zebra"), None, "prefix holds 'zebra'"),
        ("word", Options(prefix="<end>"), None, "prefix holds '<end>'"),
        ("char", Options(prefix="cab", max_length=2), None, "prefix has 3 symbols"),
        ("char", Options(prior=(1, 2)), None, "prior has 2 weights for 30 images"),
        ("char", Options(beam=1000), None, r"beam \(1000\) times images \(30\)"),
        *(("char", None, [trial], "trials must") for trial in ([], [0, 0], [0, 30], [-1])),
    ],
)
def test_bad_requests_are_refused_by_name(level, options, trials, message):
    with pytest.raises(InputError, match=message):
        decode(random_speaker(level), random_features(30), trials, options)


def test_a_prefix_that_the_speaker_cannot_say_is_an_error():
    speaker = TableSpeaker(WordVocabulary("ab"), {"a": 1})
    with pytest.raises(InputError, match="has a finite score"):
        decode(speaker, speaker.features, options=Options(prefix="b"))


@pytest.mark.parametrize("level", ["char", "word"])
@pytest.mark.parametrize(
    ("most", "expected"),
    [(40, "a dog runs fast in the green park"), (32, "a dog runs fast"), (20, "a dog runs fast")],
)
def test_a_limit_on_characters_gives_a_caption_that_ends_by_itself(level, most, expected):
    """The short one is outside the beam and under the cutoff, and no cut would give it."""
    table = {"a dog runs fast in the green park": 0.98, "a dog runs fast": 0.02}
    words = next(iter(table)).split()
    vocabulary = CharVocabulary(" ", words) if level == "char" else WordVocabulary(words)
    speaker, options = TableSpeaker(vocabulary, table), Options(beam=1, cutoff=0.1)
    ((found,),) = decode(speaker, speaker.features, options=replace(options, max_characters=most))
    assert (found.text, found.truncated) == (expected, False)


@given(st.sampled_from(["char", "word"]), st.integers(0, 999), st.integers(20, 30))
def test_no_caption_passes_the_limit_on_characters(level, seed, most):
    speaker = random_speaker(level, seed)
    speaker.decoder.bias.data[speaker.vocabulary.end] = -8
    options = Options(max_characters=most, max_length=40, n_best=5)
    for found in itertools.chain(*decode(speaker, random_features(2, seed), options=options)):
        assert 0 < len(found.text) <= most
        assert set(found.text.split(" ")) <= set(WORDS)


def test_a_caption_with_no_natural_end_within_the_limit_is_marked():
    table = {"a dog runs fast in the green park": 0.999, "a dog runs fast": 0.001}
    speaker = TableSpeaker(WordVocabulary(next(iter(table)).split()), table)
    ((found,),) = decode(speaker, speaker.features, options=Options(beam=1, max_characters=20))
    assert (found.text, found.truncated) == ("a dog runs fast", True)
