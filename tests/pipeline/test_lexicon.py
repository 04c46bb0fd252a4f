"""The lexicon in the pipeline: the stated chance, and a cautious run's choice of candidate."""

import math

import pytest
import torch

from rsa_caption import Captioner, Options
from rsa_caption.decoding.words import weigh_words
from rsa_caption.speakers.lexicon import Lexicon
from tests.pipeline.test_cautious import PICTURES
from tests.toys import Palette


def caption(tables, truths, calibration=(1.0, 0.0), **settings):
    """`truths` has the probability of each word that is not certain."""
    speaker = Palette(tables)
    bias = torch.tensor([*truths.values(), 1.0]).logit().clamp(max=30)
    speaker.lexicon = Lexicon(list(truths), bias, 0.0, calibration=calibration)
    options = Options(alpha=4, length_penalty=0, lexicon_weight=1)
    pictures = [PICTURES[colour] for colour in tables]
    return Captioner(speaker=speaker, options=options).caption(pictures, **settings)


def test_the_chance_is_the_product_of_the_words_and_under_a_half_it_is_a_reason_for_review():
    tables = {"red": {"a big red ball": 1}, "blue": {"a big toy": 1}}
    red, blue = caption(tables, {"big": 0.9, "red": 0.5})
    assert (red.chance_true, red.doubtful_words, red.review) == (
        0.45,
        ("red",),
        ("probably false",),
    )
    assert (blue.chance_true, blue.doubtful_words, blue.review) == (0.9, (), ())


def test_a_lexicon_that_reads_no_embedding_has_no_image_embedded():
    speaker = Palette({"red": {"a ball": 1}})
    speaker.embed = lambda features: pytest.fail("embedded")
    ((_, ball),) = weigh_words(speaker, speaker.features, [0], ["a ball"])
    assert ball.truth == pytest.approx(1 / (1 + math.exp(-3.5)))


def test_the_calibration_scales_the_log_odds():
    (found,) = caption({"red": {"a red ball": 1}}, {"red": 0.9}, calibration=(0.5, -math.log(3)))
    assert found.chance_true == 0.5


def test_the_users_own_prefix_is_not_doubted():
    (found,) = caption({"red": {"a red ball": 1}}, {"red": 0.1}, prefix="a red")
    assert (found.chance_true, found.doubtful_words) == (1, ())


@pytest.mark.parametrize(
    ("grass", "rival", "expected"),
    [
        (0.75, "a flag", "a big round ball"),
        (0.9, "a flag", "a big round ball on grass"),
        (0.75, "a big round ball on sand", "a big round ball on grass"),
    ],
)
def test_a_doubtful_clause_is_dropped_unless_it_singles_the_photo_out(grass, rival, expected):
    class ByWords:
        def encode(self, images):
            return torch.arange(len(images))

        def score(self, features, images, captions):
            own = ["a big round ball on grass".split(), rival.split(), rival.split()]  # noqa: SIM905
            return [
                torch.tensor([-9.0 * sum(w not in own[n] for w in text.split()) for n in some])
                for some, text in zip(images, captions, strict=True)
            ]

    tables = {"red": {"a big round ball on grass": 1}, "blue": {rival: 1}, "green": {rival: 1}}
    found = caption(tables, {"grass": grass}, cautious=True, checker=ByWords())
    assert found[0].text == expected


@pytest.mark.parametrize(("dots", "expected"), [(0.95, "a ball with dots"), (0.5, "a ball")])
def test_a_detail_that_rules_out_a_rival_is_added_if_it_is_likely_true(dots, expected):
    tables = {"red": {"a ball": 0.6, "a ball with dots": 0.4}, "blue": {"a ball": 1}}
    assert caption(tables, {"dots": dots}, cautious=True)[0].text == expected
