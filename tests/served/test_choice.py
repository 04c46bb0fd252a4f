"""RSA over whole captions, and the stages around it."""

import json
import math
from pathlib import Path

import pytest
import torch

import rsa_caption
from rsa_caption import Captioner, InputError
from rsa_caption.evaluation import evaluate as evaluation
from rsa_caption.speakers.whole import FOR_ONE_SENTENCE, Reply, WholeSpeaker
from tests.helpers import records
from tests.served.stand_ins import COLOURS, Checker, balls, choice, colour_of, error
from tests.toys import ByColourWord, drawing


def captions(server, *colours, **settings):
    return rsa_caption.load("big", server=server.url).caption(balls(*colours), **settings)


def saying(**tables):
    """By colour: the greedy reply, and then the samples. The last one is repeated."""

    def say(request, number):
        replies = tables[request.colours[0]]
        return replies[min(number, len(replies) - 1)]

    return say


def test_the_rival_is_shown_only_where_no_candidate_singles_the_photo_out(serve):
    server = serve()
    found = captions(server, "red", "blue", "green")
    assert [c.text for c in found] == ["A red ball.", "A blue ball.", "A green ball."]
    assert {(c.literal, c.distinct, c.review) for c in found} == {
        ("The image shows a ball.", True, ())
    }
    asked = sorted((each.colours, each.body.get("n", 1)) for each in server.requests)
    alone = [((colour,), n) for colour in ("red", "blue", "green") for n in (1, 4)]
    assert asked == sorted([*alone, (("green", "blue"), 1), (("green", "blue"), 4)])


@pytest.mark.parametrize(("cautious", "head_start"), [(True, 3), (False, 0)])
def test_the_scores_are_log_s1_as_worked_out_by_hand(serve, cautious, head_start):
    server = serve(saying(red=["A ball.", "A red ball.", "A shiny ball."]))
    checker = Checker(red="shiny", blue="shiny")
    settings = {"targets": [0], "alpha": 2, "n_best": 3, "cautious": cautious, "checker": checker}
    (found,) = captions(server, "red", "blue", **settings)
    weights = {
        "A red ball.": math.exp(4) * (math.exp(4) / (math.exp(4) + math.exp(-4))) ** 2,
        "A shiny ball.": math.exp(4) * 0.5**2,
        "A ball.": math.exp(head_start) * 0.5**2,
    }
    assert [h.text for h in found.hypotheses] == list(weights)
    expected = [weight / sum(weights.values()) for weight in weights.values()]
    assert [math.exp(h.score) for h in found.hypotheses] == pytest.approx(expected, rel=1e-4)


def test_a_false_difference_loses_though_it_singles_the_photo_out(serve):
    server = serve(saying(red=["A ball.", "A red ball with wings."], blue=["A ball."]))
    checker = Checker(green="with wings")
    found = captions(server, "red", "blue", checker=checker)
    assert [(c.text, c.review) for c in found] == [("A ball.", ("same caption",))] * 2


def test_a_reply_is_cut_where_it_begins_to_repeat_itself(serve):
    server = serve(saying(red=["A red ball on sand, and a red ball on sand."]))
    (blocked,) = captions(server, "red")
    (allowed,) = captions(server, "red", block_repeats=False, tidy=False)
    assert [each.text.count("red ball") for each in (blocked, allowed)] == [1, 2]


def test_twins_that_are_not_each_others_distractors_are_told_apart(serve):
    def say(request, number):
        colour, *rival = request.colours
        if colour in ("blue", "orange"):
            return f"A {colour} ball."
        return f"The first photo shows a {colour} ball with dots." if rival else "A ball with dots."

    server = serve(say)
    checker = Checker(red="dots", cyan="dots")
    found = captions(server, "red", "blue", "orange", "cyan", distractors=1, checker=checker)
    assert [found[0].text, found[3].text] == ["A red ball with dots.", "A cyan ball with dots."]
    shown = {each.colours for each in server.requests if len(each.colours) == 2}
    assert shown == {("red", "cyan"), ("cyan", "red")}


def test_of_twins_the_one_that_the_caption_fits_keeps_it(serve):
    server = serve(saying(red=["A red ball."], blue=["A red ball.", "A ball."]))
    found = captions(server, "red", "blue", alpha=0.01, checker=Checker())
    assert [c.text for c in found] == ["A red ball.", "A ball."]


def test_candidates_are_tidied_fitted_and_doubted(serve):
    long = "**A red ball** on the grass of a very wide and rather untidy lawn."
    server = serve(saying(red=[long], blue=["A blue ball that says 'Acme'."], green=["42"]))
    found = captions(server, "red", "blue", "green", max_characters=30)
    assert [c.text for c in found] == ["A red ball.", "A blue ball.", "42."]
    assert "unconfirmed text" in found[2].review


def test_a_whole_candidate_beats_one_that_was_cut_short(serve):
    server = serve(saying(red=[choice("A red big", "length"), "A ball."], blue=["A blue ball."]))
    assert captions(server, "red", "blue")[0].text == "A ball."
    server.say = saying(red=[choice("A red big", "length")], blue=["A blue ball."])
    assert captions(server, "red", "blue")[0].review == ("truncated",)


@pytest.mark.parametrize(
    ("colours", "settings"), [(["red"], {}), (["red", "blue"], {"method": "literal"})]
)
def test_with_no_choice_to_make_there_is_one_request_a_photo(serve, colours, settings):
    server = serve()
    found = captions(server, *colours, **settings)
    assert len(server.requests) == len(colours)
    assert found[0].literal == "The image shows a ball."


@pytest.mark.parametrize("status", [400, 500])
def test_a_model_that_takes_one_picture_keeps_its_first_captions(serve, status):
    def trouble(request):
        return len(request.colours) > 1 and error(status, "this model only supports one image")

    server = serve(trouble=trouble)
    assert [c.text for c in captions(server, "red", "green")] == ["A red ball.", "A ball."]
    assert len(server.requests) == 5


def test_the_presets_checker_listens_unless_another_is_named(serve, listeners_loaded):
    server = serve()
    captions(server, "red", "blue")
    captions(server, "red", "blue", checker="mine")
    long = rsa_caption.load("big", server=server.url, preset="dataset")
    assert long.caption(balls("red", "blue"))[0].text == "A red ball."
    assert listeners_loaded == ["siglip2", "mine", "siglip2"]
    assert "two or three plain sentences" in server.requests[-1].prompt


def test_a_table_gives_prompts_and_templates_and_an_earlier_caption_is_kept(serve, cli):
    for colour in COLOURS:
        drawing(colour, "ball").save(f"{colour}.png")
    server = serve(saying(red=["A red ball.", "A red red ball."], blue=["A ball.", "A blue ball."]))
    flags = ["--server", server.url, "--model", "big", "--cache-dir", "cache", "--tidy"]
    flags += ["--groups", "t.csv", "--template", "Toy: {caption}", "--prompt", "Is it {sku}?"]
    Path("t.csv").write_text("group,image,sku\n1,red.png,Z\n")
    assert cli("caption", *flags, "--output", "out.jsonl").status == 0
    Path("t.csv").write_text("group,image,sku\n1,red.png,Z\n1,blue.png,Y\n")
    assert cli("caption", *flags, "--output", "out.jsonl").status == 0
    found = records(Path("out.jsonl").read_text())
    assert [each["caption"] for each in found] == ["Toy: A red ball.", "Toy: A blue ball."]
    prompts = {(each.colours, each.prompt) for each in server.requests}
    assert prompts == {(("red",), "Is it Z?"), (("blue",), "Is it Y?")}


def test_evaluate_pairs_the_choice_with_the_greedy_captions(serve, cli, monkeypatch):
    monkeypatch.setattr(evaluation, "load_listener", lambda *args: ByColourWord())
    for colour in ("red", "blue"):
        drawing(colour, "ball").save(f"{colour}.png")
    Path("c.csv").write_text("image\nred.png\nblue.png")
    server = serve()
    flags = ["--server", server.url, "--model", "big", "--cache-dir", "cache", "--output", "out"]
    run = cli("evaluate", "c.csv", "--clusters", "neighbours", "--count", 1, "--size", 2, *flags)
    assert run.status == 0, run.err
    literal, ours = json.loads(Path("out/results.json").read_text())["rows"]
    assert (literal["model"], ours["model"]) == ("big", "big")
    assert literal["captions"] == ["The image shows a ball."] * 2
    assert sorted(ours["captions"]) == ["A blue ball.", "A red ball."]
    assert (
        ours["scores"]["accuracy/siglip"]["value"] > literal["scores"]["accuracy/siglip"]["value"]
    )
    assert len(server.requests) == 4


class Local(WholeSpeaker):
    """A model that takes no prompt, and gives one reply at a time."""

    digest = "local"
    precision = "float32"
    english_only = True

    def answer(self, question):
        (picture,) = question.pictures
        assert question.prompt is None
        names_it = question.seed == 4 and colour_of(picture) == "red"
        return [Reply("a red ball" if names_it else "a ball")]


def test_a_local_model_with_no_prompt_is_never_shown_a_rival():
    speaker = Local("local", torch.device("cpu"), takes_prompts=False)
    captioner = Captioner(speaker=speaker, options=FOR_ONE_SENTENCE)
    assert [c.text for c in captioner.caption(balls("red", "blue"))] == ["a red ball", "a ball"]
    with pytest.raises(InputError, match="for a chat model"):
        speaker.asked("What is it?")
    with pytest.raises(InputError, match="local writes only whole captions"):
        rsa_caption.decode(speaker, captioner.encode(balls("red")))


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--method", "s2"], "the method s2 needs a model that runs a token at a time"),
        (["--prefix", "A"], "prefix needs a model that runs a token at a time"),
        (["--cutoff", 0.2], "cutoff needs a model"),
        (["--rerank"], "rerank needs a model"),
        (["--checker", "none"], "checker none needs a model"),
        (["--float16"], "for a local model"),
        (["--concurrency", 0], "concurrency must be"),
        (["--timeout", "nan"], "timeout must be"),
        (["--prompt", " "], "prompt must be some text"),
        (["--model", ""], "a server needs a model"),
    ],
)
def test_what_cannot_be_done_is_refused_in_one_line_before_any_request(
    serve, caption, flags, cause
):
    server = serve()
    run = caption(server.url, *flags)
    assert (run.status, run.err.count("\n"), server.requests) == (2, 1, [])
    assert cause in run.err


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"float16": True}, "float16 is for pretrained models"),
        ({"float16": True, "exact": True}, "exact means float32"),
        ({"concurrency": 2}, "are for a server"),
    ],
)
def test_a_setting_that_would_be_ignored_is_refused(settings, cause):
    with pytest.raises(InputError, match=cause):
        rsa_caption.load("char", **settings)


def test_evaluate_asks_a_served_model_in_each_presets_way(serve, cli):
    for colour in ("red", "blue"):
        drawing(colour, "ball").save(f"{colour}.png")
    Path("c.csv").write_text("image\nred.png\nblue.png")
    command = ["evaluate", "c.csv", "--clusters", "random", "--count", 1, "--size", 2]
    command += ["--listener", "none", "--server", serve().url, "--cache-dir", "cache", "-o", "out"]
    command += ["--preset", "alt-text", "--preset", "dataset"]
    assert "a server needs a model" in cli(*command).err
    assert cli(*command, "--model", "big").status == 0
    rows = json.loads(Path("out/results.json").read_text())["rows"]
    assert [row["model"] for row in rows[::2]] == ["big alt-text", "big dataset"]
