"""Captions in other languages, from a server and from a model that runs by tokens."""

import copy
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import rsa_caption
from rsa_caption import Captioner, InputError, Options
from rsa_caption.pipeline.languages import ENGLISH, language_named
from rsa_caption.pipeline.wording import words_of
from rsa_caption.presets import CHAT_STAGES
from rsa_caption.prompts import ONE_SENTENCE, OUR_PROMPTS
from rsa_caption.speakers.abilities import encoder_of
from tests.served.stand_ins import Checker, balls, choice
from tests.toys import Palette, random_speaker

DRESS = "Das Bild zeigt ein Kleid in Rot, z. B. für den 3. Mai, inkl. Gürtel an der Taille."


def written(serve, language, reply, **settings):
    server = serve(lambda request, number: reply)
    captioner = rsa_caption.load("big", server=server.url)
    (found,) = captioner.caption(balls("red"), language=language, **settings)
    return found


@pytest.mark.parametrize(
    ("language", "reply", "expected"),
    [
        ("de", DRESS, DRESS),
        ("de", "Ein roter Ball auf einer Wiese", "Ein roter Ball auf einer Wiese."),
        ("de", "„Ein **roter** Ball.“", "Ein roter Ball."),
        ("de", "Ein Ball auf der Wiese. Er ist rund.", "Ein Ball auf der Wiese."),
        ("nl", "Dit is een bal die rood is", "Dit is een bal die rood is."),
        ("ja", "芝生の上の赤いボール", "芝生の上の赤いボール。"),
        ("ja", "直径1.5cmの「あ。」と書かれた玉。背景は白。", "直径1.5cmの「あ。」と書かれた玉。"),
        ("zh", "好的\uff01一个红色的球。背景是白色的。", "一个红色的球。"),
        ("hi", "एक लाल गेंद", "एक लाल गेंद।"),
        ("th", "ลูกบอลสีแดง", "ลูกบอลสีแดง"),
        ("ka", "წითელი ბურთი.", "წითელი ბურთი."),
    ],
)
def test_no_english_rule_mangles_the_caption(serve, language, reply, expected):
    assert written(serve, language, reply).text == expected


def test_the_same_german_under_the_english_rules_would_be_mangled(serve):
    assert "Gürtel" not in written(serve, None, DRESS).text


@pytest.mark.parametrize(
    ("language", "reply", "expected", "review"),
    [
        ("de", "Ein Ball auf der Wiese. Er ist sehr rund.", "Ein Ball auf der Wiese.", ()),
        (
            "de",
            "Ein Ball in Rot mit sehr vielen Punkten.",
            "Ein Ball in Rot mit sehr.",
            ("truncated",),
        ),
        ("de", choice("Ein Ball, gestreift. Er", "length"), "Ein Ball, gestreift.", ()),
        ("de", "Ein Ball der Größe 5.", "Ein Ball der Größe 5.", ("unconfirmed text",)),
        ("ja", choice("赤いボール。背景は白", "length"), "赤いボール。", ()),
        ("ja", "赤いボール。丸い。赤いボール。", "赤いボール。丸い。", ()),
        ("ja", f"Acme の{'赤' * 12}玉、{'白' * 20}。", f"Acme の{'赤' * 12}玉。", ("truncated",)),
    ],
)
def test_a_caption_is_cut_between_sentences_or_goes_to_review(
    serve, language, reply, expected, review
):
    found = written(serve, language, reply, one_sentence=False, max_characters=26)
    assert (found.text, found.review) == (expected, review)


def test_every_question_asks_for_the_language_and_the_output_remembers_it(serve, caption):
    server = serve()
    assert caption(server.url, "--language", "de", "--output", "out.jsonl").status == 0
    assert {each.prompt.count("Answer only in German.") for each in server.requests} == {1}
    assert {each.body["max_tokens"] for each in server.requests} == {120}
    before = Path("out.jsonl").read_text()
    assert "language ('de', now none)" in caption(server.url, "--output", "out.jsonl").err
    assert Path("out.jsonl").read_text() == before


class Chat(Palette):
    """A model that runs by tokens, and notes what it is asked."""

    english_only = False
    precision = "float32"

    def __init__(self, tables):
        super().__init__(tables)
        self.settings = {"prompt": ONE_SENTENCE}
        self.encoder = encoder_of(Palette(tables))
        self.prompts = []

    def asked(self, prompt):
        self.prompts.append(prompt)
        speaker = copy.copy(self)
        speaker.settings = {"prompt": prompt}
        return speaker


def by_tokens(tables):
    options = Options(alpha=4, length_penalty=0, one_sentence=True)
    return Captioner(speaker=Chat(tables), options=options, stages=CHAT_STAGES)


def test_the_search_does_not_end_at_an_abbreviation_and_has_no_english_opening():
    captioner = by_tokens({"red": {f"{DRESS} Es ist lang.": 1}})
    assert captioner.caption(balls("red"), language="de")[0].text == DRESS
    (prompt,) = captioner.speaker.prompts
    assert prompt.endswith("German.")
    assert prompt not in OUR_PROMPTS  # whose answers are begun in English


def test_a_german_caption_is_extended_and_not_cut_at_what_looks_like_an_english_clause():
    plain = "Ein Ball"
    tables = {"red": {plain: 0.6, f"{plain} mit Punkten in Rot": 0.4}, "blue": {plain: 1}}
    settings = {"language": "de", "checker": Checker(red="punkten")}
    found = by_tokens(tables).caption(balls("red", "blue"), **settings)
    assert found[0].text == "Ein Ball mit Punkten in Rot"


def test_a_model_that_writes_only_english_refuses(serve):
    server = serve()
    declared = by_tokens({"red": {"a ball": 1}})
    declared.speaker.english_only = True
    served = rsa_caption.load("ggml-org/SmolVLM-500M-Instruct-GGUF", server=server.url)
    for captioner in (declared, served, Captioner(speaker=random_speaker())):
        with pytest.raises(InputError, match="writes only English"):
            captioner.caption(balls("red"), language="de")
    assert server.requests == []
    assert declared.caption(balls("red"), language="en-GB")[0].text == "a ball"


@pytest.mark.parametrize(
    ("typed", "tag", "name"),
    [
        ("DE", "de", "German"),
        (" german", "de", "German"),
        ("pt_br", "pt-BR", "Portuguese (Brazil)"),
        ("zh-Hant", "zh-Hant", "Chinese (Traditional)"),
    ],
)
def test_a_language_may_be_typed_in_several_ways(typed, tag, name):
    found = language_named(typed)
    assert (found.tag, found.name) == (tag, name)


@pytest.mark.parametrize("typed", ["", "xx", "de-", "../de", "root", "Deutsch!"])
def test_an_unknown_language_is_refused(typed):
    with pytest.raises(InputError, match="language must be a tag"):
        language_named(typed)


def test_words_that_differ_only_in_a_vowel_sign_are_different():
    assert words_of("काला जूता") == ("काला", "जूता") != words_of("कीला जूता")
    assert language_named("en") is ENGLISH


@given(st.sampled_from(["de", "ja"]), st.text("Kleid z.B3 。、「」!赤", max_size=40))
def test_an_edit_only_ever_takes_from_the_end(tag, text):
    language = language_named(tag)
    edits = [language.first_sentence(text), language.without_loop(text)]
    edits += [language.without_broken_end(text, 0), *language.shortenings(text)]
    assert all(text.startswith(each) for each in edits)
    assert len(language.cut_at_a_word(text, 10)) <= 10
