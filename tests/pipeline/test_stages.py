import math
from dataclasses import replace

import torch

from rsa_caption import Captioner, Hypothesis, Options
from rsa_caption.decoding.trials import Trial
from rsa_caption.pipeline.context import GroupIndices
from rsa_caption.pipeline.draft import Draft
from rsa_caption.pipeline.scales import LIKELIHOODS, SIMILARITIES
from rsa_caption.pipeline.stages import judge
from tests.helpers import image_set
from tests.toys import Zoo

CAT = {"cat": 1}
BLACK, WHITE, BROWN = ({"dog": 0.7, f"{colour} dog": 0.3} for colour in ("black", "white", "brown"))


def run(*dogs, copy=False, pipeline=None, journal=None, **options):
    """Each dog's one distractor is a cat, so at first all of them are just "dog"."""
    speaker = Zoo(*(table for dog in dogs for table in (dog, CAT)))
    speaker.digest = "zoo"
    images = image_set(speaker.features)
    if copy:
        images.fingerprints[4] = images.fingerprints[0]
    options = Options(length_penalty=0, alpha=3, **options)
    everyone = list(range(2 * len(dogs)))
    built = Captioner(speaker=speaker, options=options, distractors=1, **pipeline or {})
    (found,) = built.run(images, [GroupIndices(everyone, everyone[::2])], journal)
    return [(found[image].text, found[image].reason) for image in everyone[::2]]


def test_photos_with_one_caption_are_searched_again_against_each_other():
    assert run(BLACK, WHITE) == [("black dog", None), ("white dog", None)]
    assert run(BLACK, WHITE, method="literal") == [("dog", "same caption")] * 2
    assert run(BLACK, WHITE, pipeline={"search_only": True}) == [("dog", "same caption")] * 2


def test_no_difference_is_invented_for_photos_that_the_speaker_cannot_tell_apart():
    assert run(BLACK, BLACK) == [("dog", "same caption")] * 2


def test_three_twins():
    assert run(BLACK, WHITE, BROWN) == [(f"{c} dog", None) for c in ("black", "white", "brown")]
    texts = [text for text, _ in run(BLACK, BLACK, WHITE)]
    assert texts == ["dog", "dog", "white dog"]


def test_a_copy_takes_its_originals_second_caption():
    found = run(BLACK, WHITE, BROWN, copy=True)
    assert found == [("black dog", "copy"), ("white dog", None), ("black dog", "copy")]


def test_the_second_search_asks_the_guide():
    class KnowsImage0:
        def encode(self, images):
            return torch.tensor(images)

        def score(self, features, images, captions):
            def fit(image, caption):  # a cat fits nothing, and only image 0 is black
                return -20.0 if image % 2 or ("black" in caption and image != 0) else 0.0

            pairs = zip(images, captions, strict=True)
            return [torch.tensor([fit(n, caption) for n in some]) for some, caption in pairs]

    plain = {"dog": 1}
    guided = run(BLACK, plain, method="beam-rerank", pipeline={"guide": KnowsImage0()})
    assert [text for text, _ in guided] == ["black dog", "dog"]


def test_stored_work_is_reused_only_under_the_same_settings():
    journal = {}
    first = run(BLACK, WHITE, journal=journal)
    assert run(WHITE, BLACK, journal=journal) == first  # under the same keys
    assert run(BLACK, WHITE, journal=journal, prefix="dog") == [("dog", "same caption")] * 2


def test_every_option_is_in_the_signature():
    pipeline = Captioner(speaker=Zoo(CAT), options=Options())
    assert pipeline.signature.settings.keys() >= vars(Options()).keys()
    assert str(replace(pipeline, search_only=True).signature) != str(pipeline.signature)
    assert not pipeline.signature.is_complete  # this speaker has no digest


def test_verdicts():
    def judged(others, copies=(), twin=None, scale=LIKELIHOODS):
        hypotheses = (Hypothesis("a dog", 0, truncated=False),)
        draft = Draft(0, Trial((0,)), (0,), hypotheses=hypotheses, scores={0: 0, **others})
        return judge.verdict(draft, copies, twin, scale)

    def verdict(*arguments):
        caption = judged(*arguments)
        return caption.reason, caption.probability, caption.rival

    near_ties = [judged({7: fit}, scale=SIMILARITIES) for fit in (-1, 0)]
    assert [each.reason for each in near_ties] == ["fits a rival"] * 2
    assert [each.review for each in near_ties] == [(), ("fits a rival",)]
    assert verdict({5: -99, 7: -math.log(7.4)}, [], None)[::2] == (None, 7)  # e² is 7.39
    assert verdict({7: -math.log(7.3)}, [], None)[0] == "fits a rival"
    third = -2.7465  # 0.4 of this is log(1/3)
    assert verdict({7: third}, [], 9) == ("same caption", 0.75, 9)
    assert verdict({7: third}, [3], 9) == ("copy", 0.429, 3)
    assert verdict({}, [], None) == (None, 1, None)
