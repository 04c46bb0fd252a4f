"""Templates, a row's own prompt, and captions from an earlier run."""

import pytest

import rsa_caption
from rsa_caption import Captioner, Options
from rsa_caption.pipeline.context import Context, Frame, GroupIndices
from rsa_caption.pipeline.run import Run
from rsa_caption.pipeline.sequence import caption_drafts
from tests.tiny_models import save_tiny_model
from tests.toys import Palette, drawing


def run(tables, contexts, colours=None, **settings):
    captioner = Captioner(speaker=Palette(tables), options=Options(alpha=4, length_penalty=0))
    images = captioner.read([drawing(c, "ball") for c in colours or tables])
    everyone = list(range(len(images.keys)))
    group = GroupIndices(everyone, everyone, dict(enumerate(contexts)))
    (found,) = captioner.configured(**settings).run(images, [group])
    return [(found[image].text, found[image].review) for image in everyone]


def named(name):
    return Context(frames=frozenset([Frame(f"{name}: ")]), supplied=name)


def test_distinctness_is_judged_on_the_whole_text():
    tables = {"red": {"a ball": 1}, "blue": {"a ball": 1}}
    assert run(tables, [named("A"), named("B")]) == [("a ball", ())] * 2
    assert run(tables, [named("A"), named("A")]) == [("a ball", ("same caption",))] * 2
    assert run(tables, [named("A"), named("B")], ["red", "red"]) == [("a ball", ())] * 2


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("A", ("a big red ball with dots", ())),
        ("A" * 10, ("a big red ball", ())),
        ("A" * 18, ("a big red", ("truncated",))),
    ],
)
def test_the_caption_leaves_room_for_the_template(name, expected):
    tables = {"red": {"a big red ball with dots": 1}}
    assert run(tables, [named(name)], max_characters=30) == [expected]


def test_what_a_row_says_is_not_invented_text():
    tables = {"red": {"a Nike ball": 1}, "blue": {"a Nike toy": 1}}
    found = run(tables, [named("Nike"), named("Puma")], tidy=True)
    assert [text for text, _ in found] == ["a Nike ball", "a toy"]


@pytest.mark.parametrize(
    ("blue", "is_final", "expected"),
    [
        (Context(), False, "red ball"),  # a new photo that "ball" fits too
        (Context(), True, "ball"),
        (Context(earlier="blue ball"), False, "ball"),
    ],
)
def test_an_earlier_caption_changes_only_for_a_new_photo(blue, is_final, expected):
    tables = {colour: {"ball": 0.6, f"{colour} ball": 0.4} for colour in ("red", "blue")}
    found = run(tables, [Context(earlier="ball", is_final=is_final), blue])
    assert [text for text, _ in found] == [expected, "blue ball"]


def test_a_new_photo_that_it_does_not_fit_leaves_it_alone_and_copies_keep_their_own():
    tables = {"red": {"ball": 0.1, "toy": 0.1, "red ball": 0.8}, "blue": {"flag": 1}}
    contexts = [Context(earlier="ball"), Context(), Context(earlier="toy")]
    found = run(tables, contexts, ["red", "blue", "red"])
    assert [text for text, _ in found] == ["ball", "flag", "toy"]


def test_a_kept_text_is_not_searched_for_and_no_other_photo_takes_it():
    tables = {colour: {"ball": 0.9, f"{colour} ball": 0.1} for colour in ("red", "blue")}
    captioner = Captioner(speaker=Palette(tables), options=Options(alpha=0.1, length_penalty=0))
    captioner = captioner.configured()
    images = captioner.read([drawing(colour, "ball") for colour in tables])
    for targets in ([0, 1], [1]):
        group = GroupIndices([0, 1], targets, {0: Context(earlier="Ball.", is_final=True)})
        work = Run(captioner, images, [group])
        texts = {draft.photo: draft.text for draft in caption_drafts(work)}
        assert texts == {image: ["Ball.", "blue ball"][image] for image in targets}
        assert work.runner.computed["captioning"] == 1


def test_each_photo_is_captioned_as_under_its_own_prompt(tmp_path):
    model, pictures = save_tiny_model("idefics3", tmp_path), [drawing("red", "ball")]
    pictures.append(drawing("blue", "flag"))
    prompts, settings = ["a red ball", "Describe a flag"], {"max_length": 6, "cautious": False}
    captioner = rsa_caption.load(model, prompt="{name}", device="cpu")
    group = GroupIndices([0, 1], [0, 1], {n: Context(prompt=p) for n, p in enumerate(prompts)})
    images = captioner.read(pictures)
    (found,) = captioner.configured(**settings).run(images, [group])
    for image, prompt in enumerate(prompts):
        alone = rsa_caption.load(model, prompt=prompt, device="cpu").caption(pictures, **settings)
        assert (found[image].text, found[image].literal) == (
            alone[image].text,
            alone[image].literal,
        )
    assert found[0].text != captioner.caption(pictures, **settings)[0].text
