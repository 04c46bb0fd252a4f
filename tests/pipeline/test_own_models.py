"""A user's own speaker, listener and method, through public names alone."""

from dataclasses import replace

import pytest
import torch

import rsa_caption
from rsa_caption import Captioner, InputError, Method, Options, decode
from rsa_caption.speakers.checkpoint import save_checkpoint
from tests.helpers import assert_same
from tests.toys import (
    ByColourWord,
    Palette,
    drawing,
    random_checkpoint,
    random_features,
    random_speaker,
)

COLOURS = ("red", "blue")
BALLS = [drawing(colour, "ball") for colour in COLOURS]


def captioner(**tables):
    tables = tables or {colour: {"ball": 0.7, f"{colour} ball": 0.3} for colour in COLOURS}
    return Captioner(speaker=Palette(tables), options=Options(alpha=3, length_penalty=0))


def test_a_speaker_reaches_captioner():
    found = captioner().caption(BALLS)
    assert [(c.text, c.literal, c.distinct) for c in found] == [
        ("red ball", "ball", True),
        ("blue ball", "ball", True),
    ]


@pytest.mark.parametrize("how", [{"method": "beam-rerank"}, {"method": "rsa", "rerank": True}])
def test_a_listener_guides_a_speaker_that_cannot_tell_colours(how):
    guesses = {"ball": 0.5, "red ball": 0.3, "blue ball": 0.2}
    blind = captioner(red=guesses, blue=guesses)
    assert [c.text for c in blind.caption(BALLS, **how)] == ["ball", "ball"]
    guided = blind.caption(BALLS, guide=ByColourWord(), **how)
    assert [c.text for c in guided] == ["red ball", "blue ball"]


def test_a_speaker_and_a_listener_reach_evaluate(tmp_path):
    for colour, picture in zip(COLOURS, BALLS, strict=True):
        picture.save(tmp_path / f"{colour}.png")
    (tmp_path / "c.csv").write_text("image,caption\nred.png,a ball\nblue.png,a ball")
    mute = captioner(red={"ball": 1}, blue={"ball": 1})
    common = {"count": 1, "size": 2, "listeners": [judge := ByColourWord()]}
    report = rsa_caption.evaluate(
        tmp_path / "c.csv", models=[captioner(), mute], output=tmp_path / "out", **common
    )
    found = [(r.model, r.method, r.scores["accuracy/ByColourWord"].value) for r in report.rows]
    assert found[:4] == [
        ("Palette", "literal", 50),
        ("Palette", "rsa", 100),
        ("Palette#2", "literal", 50),
        ("Palette#2", "rsa", 50),
    ]
    settings = [{"rerank": True, "guide": judge}]
    with pytest.raises(InputError, match="would flatter"):
        rsa_caption.evaluate(tmp_path / "c.csv", models=[mute], settings=settings, **common)


@pytest.mark.parametrize(
    ("shorthand", "spelt_out"),
    [
        ("beam-rerank", {"rerank": True}),
        ("sample-rerank", {"rerank": True, "search": "sample"}),
    ],
)
def test_shorthands_are_three_independent_choices(shorthand, spelt_out):
    speaker, features = random_speaker("word"), random_features(4)
    options = Options(method=shorthand, n_best=3, max_length=6)
    spelt = replace(options, method="literal", **spelt_out)
    assert_same(
        decode(speaker, features, options=spelt), decode(speaker, features, options=options)
    )


def own_rsa(step, options, *, seen):
    seen.append(step.s0)
    l0 = rsa_caption.rsa.literal_listener(step.s0, step.belief)
    return rsa_caption.rsa.pragmatic_speaker(step.target_s0, l0[:, :, 0], options.alpha)


def test_a_method_that_declares_its_needs_gets_the_savings_of_ours():
    speaker, features = random_speaker("word"), random_features(4)
    ours = Options(cutoff=0.5, drop_below=0.9, final_alpha=1, max_length=6)

    def run(method):
        seen = []
        options = replace(ours, method=method, parameters={"seen": seen})
        return decode(speaker, features, options=options), seen

    found, seen = run(Method(own_rsa, needs_all_symbols=False, uses_belief=True))
    assert_same(found, decode(speaker, features, options=ours))
    assert max(s0.size(-1) for s0 in seen) < len(speaker.vocabulary)

    found, seen = run(own_rsa)
    assert_same(found, decode(speaker, features, options=replace(ours, drop_below=0)))
    assert {s0.size(-1) for s0 in seen} == {len(speaker.vocabulary)}

    _, seen = run(Method(own_rsa, needs_distractors=False))
    assert {s0.size(2) for s0 in seen} == {1}


def test_only_a_method_that_takes_sets_is_given_one():
    def target_only(step, options):
        return step.target_s0

    job = random_speaker("word"), random_features(3), [[[0, 1], 2]]
    assert decode(*job, Options(method=Method(target_only, takes_sets=True)))
    with pytest.raises(InputError, match="set of targets"):
        decode(*job, Options(method=target_only))


def test_a_checkpoint_cannot_name_code_to_import(tmp_path):
    checkpoint = replace(random_checkpoint(), options=Options(method="this:s"))
    save_checkpoint(checkpoint, tmp_path / "m.safetensors")
    with pytest.raises(InputError, match="never run"):
        rsa_caption.load(tmp_path / "m.safetensors", device=torch.device("cpu"))
