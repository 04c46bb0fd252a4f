"""The worked example of Monroe and Potts (2015)."""

import pytest
import torch

from rsa_caption.attributes import LearnedRSA, Trial, solve

WORDS = ("person", "glasses", "beard")
R1, R2 = {"person", "glasses", "beard"}, {"person", "glasses", "¬beard"}
R3, R4 = {"person", "¬glasses", "¬beard"}, {"person", "¬glasses", "beard"}
TRAINING = [
    Trial(R2, [R3], ["person", "glasses"], words=WORDS),
    Trial(R4, [R3], ["person", "beard"], words=WORDS),
]
GRADIENTS = {  # times six, for each trial and word
    "person": ([1, 1, -1], [1, -1, 1]),
    "glasses": ([2, 2, -2], [0, 0, 0]),
    "beard": ([0, 0, 0], [2, -2, 2]),
    "¬glasses": ([-1, -1, 1], [1, -1, 1]),
    "¬beard": ([1, 1, -1], [-1, 1, -1]),
}
COLUMNS = {  # s1 for r1 and r4, then S1 for r1 and r4
    (): (0.08, 0.25, 0.10, 0.11),
    ("person",): (0.08, 0.25, 0.16, 0.13),
    ("glasses",): (0.17, 0, 0.11, 0.07),
    ("beard",): (0.08, 0.25, 0.08, 0.17),
    ("glasses", "person"): (0.17, 0, 0.18, 0.08),
    ("beard", "person"): (0.08, 0.25, 0.12, 0.19),
    ("beard", "glasses"): (0.17, 0, 0.10, 0.11),
    ("beard", "glasses", "person"): (0.17, 0, 0.16, 0.13),  # the paper misprints the last as .11
}


@pytest.fixture
def model():
    return LearnedRSA(["basic"], min_size=0).add_features(TRAINING)


@pytest.mark.parametrize("number", [0, 1])
def test_gradients(model, number):
    model(TRAINING)[number].backward()
    assert dict(zip(model.feature_names, (6 * model.weights.grad).tolist(), strict=True)) == {
        f"is {attribute}, says {word}": pytest.approx(value, abs=1e-5)
        for attribute, rows in GRADIENTS.items()
        for word, value in zip(WORDS, rows[number], strict=True)
    }


def test_tabular_columns():
    lexicon = [[set(message) <= referent for message in COLUMNS] for referent in (R1, R4)]
    s1 = solve(lexicon, start="listener")["s1"].probs
    assert s1.T.tolist() == [pytest.approx(row[:2], abs=0.005) for row in COLUMNS.values()]


def test_learned_columns(model):
    model(TRAINING).sum().backward()
    with torch.no_grad():
        model.weights += model.weights.grad
    for column, (target, other) in enumerate([(R1, R4), (R4, R1)], start=2):
        expected = {message: row[column] for message, row in COLUMNS.items()}
        assert model.speak(Trial(target, [other], words=WORDS)) == pytest.approx(
            expected, abs=0.005
        )
