import numpy as np
import pytest
from PIL import Image

import rsa_caption
from tests.toys import drawing


@pytest.fixture(params=["char", "word"])
def captioner(request, trained, encoder_folder):
    return rsa_caption.load(trained[request.param], encoder=encoder_folder, device="cpu")


def test_the_colour_is_named_only_when_a_distractor_makes_it_necessary(captioner):
    def caption(*distractors):
        images = [drawing("red", "ball", 3), *(drawing(*d, 3) for d in distractors)]
        return captioner.caption(images, targets=[0], length_penalty=0)[0]

    assert caption().text == "a ball"
    assert caption(("red", "flag")).text == "a ball"
    against_blue = caption(("blue", "ball"))
    assert (against_blue.text, against_blue.literal) == ("a red ball", "a ball")
    assert against_blue.distinct


def test_paths_pictures_and_arrays_give_one_result(captioner, world):
    paths = [world / "red_ball_0.png", str(world / "blue_ball_0.png")]
    expected = captioner.caption(paths)
    assert [str(caption) for caption in expected] == ["a red ball", "a blue ball"]
    assert captioner.caption(Image.open(path) for path in paths) == expected
    assert captioner.caption(np.stack([np.array(Image.open(path)) for path in paths])) == expected


def test_a_path_listed_twice_counts_once(captioner, world):
    red, blue = world / "red_ball_0.png", world / "blue_ball_0.png"
    first, second, again = captioner.caption([red, blue, f"{world}/./red_ball_0.png"])
    assert (first.distractors, second.distractors) == ((1,), (0,))
    assert again == first


def test_copies_get_no_invented_difference_and_are_not_distinct(captioner):
    for caption in captioner.caption([drawing("red", "ball")] * 2):
        assert caption.text == caption.literal
        assert (caption.distinct, caption.reason, caption.probability) == (False, "copy", 0.5)


def test_a_caption_that_two_images_share_is_not_distinct(captioner):
    images = [drawing("red", "ball"), drawing("blue", "ball"), drawing("red", "flag")]
    captions = captioner.caption(images, method="literal", length_penalty=0)
    assert [(c.text, c.distinct) for c in captions] == [*[("a ball", False)] * 2, ("a flag", True)]


@pytest.mark.parametrize(
    ("images", "options", "message"),
    [
        ("a.jpg", {}, "must be a list"),
        ([], {}, "images is empty"),
        (["missing.jpg"], {}, "cannot read missing.jpg"),
        (["a.jpg"], {"targets": [1]}, "targets"),
        (["a.jpg"], {"distractors": -1}, "distractors"),
        (["a.jpg"], {"beams": 3}, "beams is not an option"),
        (["a.jpg"], {"prefix": "€"}, "prefix"),
    ],
)
def test_bad_arguments(captioner, images, options, message):
    with pytest.raises(rsa_caption.InputError, match=message):
        captioner.caption(images, **options)


def test_every_exported_name_resolves():
    assert [
        getattr(rsa_caption, name).__name__ for name in rsa_caption.__all__
    ] == rsa_caption.__all__
