import pytest
from hypothesis import given
from hypothesis import strategies as st

from rsa_caption.pipeline import wording


def cleaned(text, supplied=""):
    supplied = wording.words_of(supplied)
    return wording.without_names(wording.without_readings(text, supplied), supplied)


@pytest.mark.parametrize(
    "opening",
    [
        "The image shows",
        "this photo depicts",
        "In this picture we can see",
        "In this image, there is",
        "The main subject of this photo is",
        "The subject of the image is",
        "This is a photo of",
        "The image shows a picture of",
        "Alt text:",
    ],
)
def test_openings_are_cut(opening):
    assert wording.without_opening(f"{opening} a red bag.") == "a red bag."


@pytest.mark.parametrize(
    "text",
    [
        "a picture frame on a wall.",
        "A man in a red, white and blue T-shirt with a V-neck.",
        "a woman's bag on a TV stand. It is red.",
        "two girls' shoes.",
    ],
)
def test_a_caption_with_nothing_to_cut_stays(text):
    assert cleaned(wording.without_opening(text)) == text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a pair of black Nike shorts.", "a pair of black shorts."),
        ("The Louis Vuitton watch.", "The watch."),
        ("a man in an Adidas T-shirt.", "a man in a T-shirt."),
        ("a Puma brand orange shoe.", "an orange shoe."),
        ("red and blue Disney-themed flip flops.", "red and blue flip flops."),
        ("a black Nike-branded cap.", "a black cap."),
        ("a wooden TV-stand.", "a wooden TV-stand."),
        ("grey pants from the brand Nike.", "grey pants"),
        ("a boy playing a game on a Nintendo Wii.", "a boy playing a game"),
        ("a grey watch displaying the time as 2400.", "a grey watch"),
        ('a shirt with green trim and the word "Puma" on it.', "a shirt with green trim"),
        ("a street with a blue sign that reads 'hotel'.", "a street with a blue sign"),
        ("A pair of white, blue, and red shoes, size 10.", "A pair of white, blue, and red shoes"),
        ("a red number 5 bus.", "a red bus."),
        ("A chart with two bars, one for 2024 and the other for 2021.", "A chart with two bars"),
        ("A graph with a line going from 2021 to 2024.", "A graph"),
        ("A chart comparing 2021 and 2022.", ""),
        ("A chart of the number of visitors.", "A chart of the number of visitors."),
        ("A man standing with a sign that says 5.", "A man standing with a sign"),
        ("A sign says stop.", "A sign"),
        ("A red bus. It is a 38 to Victoria.", "A red bus."),
        ('A top. The text says "Star". It is pink.', "A top. It is pink."),
        ("A top by Nike. It is pink. It is from Paris.", "A top. It is pink."),
    ],
)
def test_names_numbers_and_quotations_are_cut(text, expected):
    assert cleaned(text) == expected


def test_what_the_user_supplied_stays():
    text = 'a Nike Air 90 shoe with the word "Air" on it.'
    assert cleaned(text, "nike air 90") == text
    assert cleaned(text, "nike air") == 'a Nike Air shoe with the word "Air" on it.'
    assert cleaned(text) == "a shoe"


WORDS = ["a", "an", "red", "Nike", "42", '"x"', "with", "and", ",", "says", "the word", "shoe", "."]


@given(st.lists(st.sampled_from(WORDS), min_size=1, max_size=12).map(" ".join))
def test_no_number_or_quotation_is_left_and_no_word_is_added(text):
    found = cleaned(text)
    assert not set(found) & set('42"')
    assert set(wording.words_of(found)) <= {*wording.words_of(text), "a", "an"}


def test_a_long_caption_loses_markdown_loops_and_a_broken_end():
    assert wording.without_markdown("a **red** dress. ### Details: - long") == "a red dress."
    looping = "A red dress. It has a long wide skirt. The top has a long wide skirt. It is new."
    assert wording.without_loop(looping) == "A red dress. It has a long wide skirt."
    assert wording.without_loop("A dress. It is red. It is red.") == "A dress. It is red."
    assert wording.without_broken_end("A dress. It hangs on a", keep=-1) == "A dress."
    assert wording.without_broken_end("A dress with a long", keep=-1) == "A dress"
    assert wording.without_broken_end("A long red", keep=-1) == ""
