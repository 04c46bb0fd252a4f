"""The caption in a chat model's reply."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rsa_caption.pipeline.languages import ENGLISH
from rsa_caption.pipeline.writers.replies import caption_in
from rsa_caption.speakers.whole import Reply


@pytest.mark.parametrize(
    "text",
    [
        " A red\nball. ",
        "<think>\nIs it blue?\n</think>\n\nA red ball.",
        "It may be blue.</think>A red ball.",
        "[THINK]Blue?[/THINK]A red ball.",
        "<think>Blue?</think><answer><|begin_of_box|>A red ball.<|end_of_box|></answer>",
        '"A red ball."',
        "Here's a short description:\n\n“A red ball.”",
        "**Caption:** A red ball.",
        "A red ball.<end_of_utterance>",
        "A red\ud83d ball.\x00",
        "A red ball. Let me know if you want more!",
    ],
)
def test_what_surrounds_the_caption_is_left_out(text):
    assert caption_in(Reply(text), ENGLISH, one_sentence=True).text == "A red ball."


@pytest.mark.parametrize(
    "text", ["", " \n", "...", "<think>A red ball.", "I can\u2019t assist.", "Sorry, no."]
)
def test_a_reply_may_hold_no_caption(text):
    assert caption_in(Reply(text), ENGLISH, one_sentence=True) is None


@pytest.mark.parametrize(
    "text", ["Sorry board game in a red box.", "First aid kit in red.", '"Hi" and "Bye" mugs.']
)
def test_a_caption_that_begins_like_something_else_stays(text):
    assert caption_in(Reply(text, truncated=True), ENGLISH, one_sentence=False).text == text


def test_a_reply_that_was_cut_short_after_its_first_sentence_is_whole():
    def truncated(text):
        return caption_in(Reply(text, truncated=True), ENGLISH, one_sentence=True).truncated

    assert (truncated("A ball. It is"), truncated("A ball that is")) == (False, True)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("The first photo shows a ball. The second is blue.", "The photo shows a ball."),
        ("A ball that is red, unlike the other.", None),
        ("Both images show a ball.", None),
    ],
)
def test_a_caption_does_not_speak_of_the_rival(text, expected):
    found = caption_in(Reply(text), ENGLISH, one_sentence=False, saw_a_rival=True)
    assert (found and found.text) == expected


@given(st.text(st.characters()), st.booleans())
def test_any_reply_gives_one_line_that_can_be_saved(text, truncated):
    if found := caption_in(Reply(text, truncated), ENGLISH, one_sentence=False):
        assert found.text.encode().decode().splitlines() == [found.text]
