from pathlib import Path

import pytest
import torch

from rsa_caption.evaluation import testset
from rsa_caption.evaluation.data import Data
from rsa_caption.evaluation.metrics import distinct_words, listener_measures, text_measures

CAPTIONS = {Path("a"): ["a dog", "a puppy runs"], Path("b"): ["a man", "a man and a cat"]}
DATA = Data("toy", CAPTIONS, frozenset(["a", "dog", "man", "cat"]), {p: p.name for p in CAPTIONS})
TEST = testset.TestSet(DATA, [list(CAPTIONS)] * 2, [1, 2], "toy")


def values(measures):
    return {name: measure.estimate().value for name, measure in measures.items()}


def test_accuracy_and_rank_with_ties_shared():
    scores = torch.tensor([[3.0, 2, 1], [1, 2, 3], [2, 2, 1], [1, 1, 3]])
    expected = {"accuracy": 100 * (1 + 0.5) / 4, "mrr": (1 + 1 / 3 + 3 / 4 + 5 / 12) / 4}
    assert values(listener_measures(TEST, list(scores))) == pytest.approx(expected)


def test_length_non_words_and_unsupported_objects():
    captions = ["A dog.", "a woman", "a cat", "a mna a cat"]
    found = values(text_measures(TEST, captions, words=["woman"]))
    assert (found["length"], found["non_words"], found["unsupported"]) == (2.5, 25, 25)
    assert distinct_words(captions) == 5


def test_a_human_caption_is_not_its_own_reference():
    first = ["a dog", "a man"] * 2
    as_human = values(text_measures(TEST, first, [], human=True))
    assert as_human["cider"] < values(text_measures(TEST, first, []))["cider"] / 2
