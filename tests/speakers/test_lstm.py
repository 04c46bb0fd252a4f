import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from rsa_caption import InputError
from tests.toys import random_features, random_speaker


@given(st.sampled_from(["char", "word"]), st.integers(0, 999))
def test_stepping_equals_teacher_forcing_while_rows_swap(level, seed):
    speaker, features = random_speaker(level, seed), random_features(3, seed)
    state, image, said = speaker.start(features), torch.arange(3), torch.empty(3, 0).long()
    for _ in range(6):
        rows = torch.randint(len(image), (4,))
        latest = torch.randint(len(speaker.vocabulary), (4,))
        image, said = image[rows], torch.cat([said[rows], latest[:, None]], dim=1)
        s0, state = speaker.step(speaker.reorder(state, rows), latest)
        forced = speaker.decoder(speaker.decoder.summarise(features[image]), said)
        assert_close(s0, forced[:, -1].log_softmax(dim=-1), atol=1e-5, rtol=1e-4)


def test_features_of_another_encoder_are_refused():
    with pytest.raises(InputError, match=r"shape \[image, 6\]"):
        random_speaker().start(torch.zeros(2, 7))
