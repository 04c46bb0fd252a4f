"""The stages that add a detail only where it is needed and confirmed."""

import pytest
import torch

import rsa_caption
from rsa_caption import Captioner, InputError, Options
from rsa_caption.decoding.decode import decode_trials
from rsa_caption.decoding.trials import Trial
from rsa_caption.images.pictures import load_picture
from tests.helpers import assert_same
from tests.toys import Palette, drawing, random_features, random_speaker

PICTURES = {colour: drawing(colour, "ball") for colour in ("red", "blue", "green")}


class Knows:
    """A checker that is told which words are true of each colour. A false word counts against."""

    def __init__(self, **true):
        self.true = {PICTURES[colour].getpixel((24, 24)): text for colour, text in true.items()}

    def encode(self, images):
        return torch.tensor([load_picture(image).getpixel((24, 24)) for image in images])

    def score(self, features, images, captions):
        def fit(image, caption):
            true = self.true[tuple(features[image].tolist())].split()
            words = [word for word in caption.split() if word not in ("a", "with", "and")]
            return sum(4.0 if word in true else -4.0 for word in words)

        pairs = zip(images, captions, strict=True)
        return [torch.tensor([fit(n, caption) for n in some]) for some, caption in pairs]


def caption(tables, checker, **settings):
    captioner = Captioner(speaker=Palette(tables), options=Options(alpha=4, length_penalty=0))
    settings = {"cautious": True, "tidy": True, "checker": checker} | settings
    return captioner.caption([PICTURES[colour] for colour in tables], **settings)


def test_only_the_photos_that_need_it_are_extended_and_by_one_clause():
    tables = {
        "red": {"a ball": 0.6, "a ball with dots on grass": 0.3, "a red ball": 0.1},
        "blue": {"a ball": 0.6, "a ball with stripes": 0.4},
        "green": {"a flag": 0.6, "a flag with stars": 0.4},
    }
    knows = Knows(red="ball red dots on grass", blue="ball stripes", green="flag stars")
    found = caption(tables, knows)
    assert [c.text for c in found] == ["a ball with dots", "a ball with stripes", "a flag"]
    assert [(c.literal, c.distinct, c.review) for c in found[:2]] == [("a ball", True, ())] * 2


def test_the_caption_is_replaced_only_if_no_extension_is_confirmed():
    tables = {
        "red": {"a ball": 0.5, "a ball with wings": 0.3, "a red ball": 0.2},
        "blue": {"a ball": 1},
    }
    assert caption(tables, Knows(red="red ball", blue="ball"))[0].text == "a red ball"


def test_a_false_difference_is_refused_though_it_would_single_the_photo_out():
    tables = {"red": {"a ball": 0.6, "a ball with big wings": 0.4}, "blue": {"a ball": 1}}
    knows = Knows(red="ball big", blue="ball")
    found = caption(tables, knows)
    assert [(c.text, c.distinct, c.review) for c in found] == [
        ("a ball", False, ("same caption",))
    ] * 2
    assert caption(tables, knows, cautious=False)[0].text == "a ball with big wings"


def test_a_true_detail_that_rules_out_only_some_rivals_is_still_added():
    dotted = {"a ball": 0.6, "a ball with dots": 0.4}
    tables = {"red": dotted, "blue": {"a toy": 1}, "green": {"a flag": 1}}
    (found, *_) = caption(tables, Knows(red="ball dots", blue="ball dots", green="ball"))
    assert (found.text, found.reason, found.rival) == ("a ball with dots", "fits a rival", 1)


def test_a_caption_that_leaves_no_room_is_extended_from_an_earlier_clause():
    long = "a ball with a very very very very very very long shadow"
    tables = {"red": {long: 0.99, "a ball with dots": 0.01}, "blue": {long: 1}}
    knows = Knows(red="ball dots", blue="ball")
    assert caption(tables, knows, max_characters=60)[0].text == "a ball with dots"


def test_the_checker_and_not_the_speaker_decides_distinct():
    tables = {"red": {"a ball": 1}, "blue": {"a toy": 1}}
    assert all(c.distinct for c in caption(tables, None))
    found = caption(tables, Knows(red="ball toy", blue="toy"))
    assert [(c.distinct, c.rival) for c in found] == [(True, 1), (False, 0)]


def test_twins_that_are_not_each_others_distractors_are_told_apart():
    class Apart(Palette):
        def embed(self, features):  # green lies between the other two
            return torch.tensor([[1, 0.0], [0, 1], [1, 1]])[features]

    tables = {
        "red": {"a ball": 0.6, "a ball with dots": 0.4},
        "blue": {"a ball": 1},
        "green": {"a flag": 1},
    }
    checker = Knows(red="ball dots", blue="ball", green="flag")
    captioner = Captioner(speaker=Apart(tables), options=Options(length_penalty=0))
    found = captioner.caption(PICTURES.values(), distractors=1, cautious=True, checker=checker)
    assert [c.text for c in found] == ["a ball with dots", "a ball", "a flag"]


@pytest.mark.parametrize(
    ("true", "settings", "expected"),
    [
        ("ball", {}, "a ball"),
        ("ball Nike", {}, "a Nike ball"),
        ("ball Nike", {"checker": None}, "a ball"),
        ("ball", {"tidy": False}, "The image shows a Nike ball"),
        ("ball", {"prefix": "The image shows a Nike"}, "The image shows a Nike ball"),
    ],
)
def test_a_name_stays_only_if_it_is_confirmed_or_supplied(true, settings, expected):
    tables = {"red": {"The image shows a Nike ball": 1}}
    settings = {"checker": Knows(red=true)} | settings
    assert caption(tables, **settings)[0].text == expected


def test_text_that_cannot_be_cut_is_sent_to_review():
    (found,) = caption({"red": {"42": 1}}, None)
    assert (found.text, found.review) == ("42", ("unconfirmed text",))


def test_captions_that_differ_in_case_or_punctuation_are_the_same():
    found = caption({"red": {"A ball.": 1}, "blue": {"a ball": 1}}, None, tidy=False)
    assert [c.reason for c in found] == ["same caption"] * 2


def test_one_sentence():
    tables = {"red": {"a ball. it is red.": 1e-3, "a ball.": 1e-5}}
    found = [caption(tables, None, one_sentence=each)[0].text for each in (False, True)]
    assert found == ["a ball. it is red.", "a ball."]


def test_merging_copies_can_be_turned_off():
    captioner = Captioner(speaker=Palette({"red": {"a ball": 1}}))
    found = [captioner.caption([PICTURES["red"]] * 2, merge_copies=each) for each in (True, False)]
    assert [each[0].reason for each in found] == ["copy", "same caption"]


@pytest.mark.parametrize("level", ["char", "word"])
def test_extending_in_a_batch_equals_a_prefix_for_each_that_may_not_end_there(level):
    speaker, features = random_speaker(level), random_features(3)
    trials, stems = [Trial((0,), (1, 2)), Trial((1,), (2,))], ["ab", "cab a bc"]
    options = Options(beam=1, max_length=16)
    together = decode_trials(speaker, features, trials, options, extending=stems)
    for trial, stem, found in zip(trials, stems, together, strict=True):
        assert_same([found], decode_trials(speaker, features, [trial], options, extending=[stem]))
        assert found[0].text.startswith(f"{stem} ")


def test_the_checker_never_judges_an_evaluation(tmp_path):
    for colour, picture in PICTURES.items():
        picture.save(tmp_path / f"{colour}.png")
    (tmp_path / "c.csv").write_text("image\nred.png\nblue.png")
    checker = Knows(red="ball", blue="ball")
    with pytest.raises(InputError, match="is also the checker"):
        rsa_caption.evaluate(
            tmp_path / "c.csv",
            clusters="random",
            count=1,
            size=2,
            models=[Captioner(speaker=Palette({"red": {"a": 1}, "blue": {"a": 1}}))],
            settings=[{"checker": checker}],
            listeners=[checker],
            allow_guide_as_judge=True,
        )
