import torch

from rsa_caption import Options, WordVocabulary
from rsa_caption.collection.describe import Describer
from rsa_caption.collection.features import Album
from rsa_caption.collection.lookalikes import Task
from tests.collection.test_lookalikes import unrelated
from tests.toys import TableSpeaker


class Zoo(TableSpeaker):
    """Images 0 and 1 look alike, and so do 2 and 3."""

    def look(self, features):
        return torch.tensor([[1, 0.0], [1, 0.1], [0, 1], [0.1, 1]])[features]


def describe(third, **options):
    dog, cat = {"dog": 0.7, "black dog": 0.3}, {"cat": 1}
    speaker = Zoo(WordVocabulary(["dog", "cat", "black", "white"]), dog, cat, third, cat)
    album = Album(speaker.features, *unrelated(4))
    describer = Describer(speaker, album, Options(length_penalty=0, alpha=3, **options))
    (found,) = describer.describe([Task([0, 1, 2, 3], [0, 2])], distractors=1)
    return [(d.hypotheses[0].text, d.distractors, d.verdict.reason) for d in found.values()]


def test_photos_with_one_caption_are_decoded_again_against_each_other():
    white = {"dog": 0.7, "white dog": 0.3}
    assert describe(white) == [("black dog", (1,), None), ("white dog", (3,), None)]
    shared = [("dog", (1,), "same caption"), ("dog", (3,), "same caption")]
    assert describe(white, method="literal") == shared


def test_no_difference_is_invented_for_photos_that_the_speaker_cannot_tell_apart():
    found = describe({"dog": 0.7, "black dog": 0.3})
    assert found == [("dog", (1,), "same caption"), ("dog", (3,), "same caption")]
