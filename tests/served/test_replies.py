"""The caption in a chat model's reply, and replies that hold none."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import rsa_caption
from rsa_caption import InputError
from rsa_caption.pipeline import captioner
from rsa_caption.pipeline.fit import Fit
from rsa_caption.pipeline.languages import ENGLISH
from rsa_caption.pipeline.writers.replies import all_but_the_chat, best_sentence, sentences_of
from rsa_caption.speakers.whole import Reply
from tests.helpers import records
from tests.served.stand_ins import CalibratedChecker, balls, choice, usual


def caption_in(reply, one_sentence=True, saw_a_rival=False):
    """For a checker to which only a ball or a red thing is a description."""
    sentences = sentences_of(reply, ENGLISH, saw_a_rival)
    fit = {
        text: Fit(-9 + 5 * ("ball" in text) + 5 * ("red" in text), blank=-8)
        for each in sentences
        for text in each.readings
    }
    if one_sentence:
        return best_sentence(sentences, fit)
    return all_but_the_chat(sentences, fit, ENGLISH)


def captions(server, *colours, **settings):
    loaded = rsa_caption.load("big", server=server.url)
    return loaded.caption(balls(*colours), **{"checker": CalibratedChecker()} | settings)


@pytest.mark.parametrize(
    "text",
    [
        " A red\nball. ",
        "<think>\nIs it a blue ball?\n</think>\n\nA red ball.",
        "It may be a red, red ball.</think>A red ball.",
        "[THINK]Blue?[/THINK]A red ball.",
        "<thought>The user wants a red ball.</thought>A red ball.",
        "<think>Blue?</think><answer><|begin_of_box|>A red ball.<|end_of_box|></answer>",
        "The user wants a caption. I see a red ball there.\n\nA red ball.",
        '"A red ball."',
        '"A red ball." I hope that helps.',
        "Here's a short description of the red ball:\n\n“A red ball.”",
        "Here is one for the red ball: A red ball.",
        "**Caption:** A red ball.",
        "**Caption** \N{EM DASH} A red ball.",
        "【Caption】A red ball.",
        "<|channel|>analysis<|message|>Red ball.<|end|><|channel|>final<|message|>A red ball.",
        "# The red ball\n\n**A red ball up close**\n1. A *red* ball.",
        "What a lovely red ball! A red ball. \N{SPARKLES}",
        "A red ball.<end_of_utterance>",
        "A red\ud83d ball.\x00",
        "A red ball. Let me know if you want more!",
        '{"caption": "A red ball."}',
        '{"caption": "Sure. A red ball. It li',
        'Here it is:\n```json\n{"alt": ["A red ball."]}\n```',
    ],
)
def test_what_surrounds_the_caption_is_left_out(text):
    assert caption_in(Reply(text)).text == "A red ball."


@pytest.mark.parametrize(
    "text",
    [
        *["", " \n", "...", "<think>A red ball.", '{"caption": null}', "Bitte lade ein Foto hoch."],
        *["I can\u2019t describe this red ball.", '{"caption": "Sorry, no red balls."}'],
    ],
)
def test_a_reply_may_hold_no_caption(text):
    assert caption_in(Reply(text)) is None


@pytest.mark.parametrize(
    "text",
    [
        "Sorry board game in a red box.",
        "First aid kit in red.",
        '"Hi" and "Bye" balls.',
        "A red sign that reads: Stop.",
        "A red ball. It lies on sand.",
    ],
)
def test_a_caption_that_begins_like_something_else_stays(text):
    assert caption_in(Reply(text, truncated=True), one_sentence=False).text == text


def test_a_long_caption_loses_only_the_chat_around_it():
    text = "Gladly. A ball. It is round.\n\nIt is red. The sky is blue. More?\n\nJust ask."
    found = caption_in(Reply(text), one_sentence=False)
    assert found.text == "A ball. It is round. It is red. The sky is blue."


def test_a_reply_that_was_cut_short_after_its_first_sentence_is_whole():
    def truncated(text):
        return caption_in(Reply(text, truncated=True)).truncated

    assert (truncated("A ball. It is"), truncated("A ball that is")) == (False, True)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("The first photo shows a ball. The second is red.", "The photo shows a ball."),
        ("A ball that is red, unlike the other.", None),
        ("Both images show a ball.", None),
    ],
)
def test_a_caption_does_not_speak_of_the_rival(text, expected):
    found = caption_in(Reply(text), one_sentence=False, saw_a_rival=True)
    assert (found and found.text) == expected


@given(st.lists(st.sampled_from([*'{}[]"`*#:.\n\\', "ball", "```"]) | st.text(st.characters())))
def test_any_reply_gives_one_line_that_can_be_saved(pieces):
    for one_sentence in (True, False):
        if found := caption_in(Reply("".join(pieces)), one_sentence):
            assert found.text.encode().decode().splitlines() == [found.text]


def test_a_server_is_asked_for_a_field_and_for_no_reasoning(serve):
    server = serve(lambda request, number: json.dumps({"caption": usual(request, number)}))
    assert [c.text for c in captions(server, "red", "blue")] == ["A red ball.", "A blue ball."]
    body = server.requests[0].body
    assert body["response_format"]["json_schema"]["schema"]["required"] == ["caption"]
    assert body["reasoning_effort"] == "none"
    rsa_caption.load("SmolVLM", server=server.url).caption(balls("red"))
    assert "response_format" not in server.requests[-1].body


def test_a_sample_stands_in_for_a_refusal_in_any_language(serve):
    server = serve(lambda request, number: "Ein Ball." if number == 3 else "Das geht leider nicht.")
    assert captions(server, "red", language="de")[0].text == "Ein Ball."
    server.say = lambda request, number: "Das geht leider nicht."
    with pytest.raises(InputError, match="no reply describes it: 'Das geht leider nicht"):
        captions(server, "red", language="de")


def test_a_poor_description_is_marked(serve):
    (found,) = captions(serve(lambda request, number: "A blue ball."), "red")
    assert (found.text, found.review) == ("A blue ball.", ("does not fit",))


def test_a_caption_in_the_wrong_language_is_passed_over_or_marked(serve):
    english, german = "A red ball is lying on the floor.", "Ein Ball liegt auf einer grünen Wiese."
    server = serve(lambda request, number: english)
    assert captions(server, "red", language="de")[0].review == ("wrong language",)
    assert captions(server, "red")[0].review == ()
    server.say = lambda request, number: german if number == 2 else english
    assert captions(server, "red", "blue", language="de", targets=[0])[0].text == german


def test_a_blind_model_ends_the_run_and_nothing_that_it_said_is_kept(serve, caption, monkeypatch):
    monkeypatch.setattr(captioner, "load_listener", lambda *args: CalibratedChecker())
    server = serve(lambda request, number: "Please upload the photo!")
    run = caption(server.url, "--output", "out.jsonl", "--concurrency", 2)
    assert (run.status, len({each.colours for each in server.requests})) == (2, 4)
    assert "seems not to get the pictures" in run.err.splitlines()[-1]
    assert not [path for path in Path("cache/answers-v1").rglob("*") if path.is_file()]
    server.say = usual
    assert caption(server.url, "--output", "out.jsonl").status == 0
    assert all("caption" in record for record in records(Path("out.jsonl").read_text()))


def test_a_model_that_never_stops_reasoning_is_given_up_on_after_a_few_photos(serve, caption):
    server = serve(lambda request, number: choice("It is a ball, or so. " * 200, "length"))
    run = caption(server.url, "--concurrency", 1)
    assert (run.status, len(server.requests)) == (2, 8)
    assert "still reasoning" in run.err
