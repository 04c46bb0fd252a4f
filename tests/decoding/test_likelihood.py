import pytest
import torch
from torch.testing import assert_close

from rsa_caption import WordVocabulary
from rsa_caption.decoding.likelihood import log_likelihoods, symbol_likelihoods
from tests.toys import TableSpeaker


def test_whole_caption_probabilities_come_back():
    tables = {"bus": 0.4, "red bus": 0.6}, {"bus": 0.9, "red bus": 0.1}, {"bus red": 1}
    speaker = TableSpeaker(WordVocabulary(["bus", "red"]), *tables)
    long, short = log_likelihoods(
        speaker, speaker.features, [[1, 0], [0, 1, 2]], ["red bus", "bus"]
    )
    assert_close(long.exp(), torch.tensor([0.1, 0.6]))
    assert_close(short.exp(), torch.tensor([0.4, 0.9, 0]))


def test_without_the_end_it_is_the_chance_of_starting_so():
    speaker = TableSpeaker(WordVocabulary("ab"), {"a": 0.1, "a b": 0.4, "b": 0.5})
    job = speaker, speaker.features, [[0]], ["a"]
    found = [symbol_likelihoods(*job, each)[0].sum().exp().item() for each in (True, False)]
    assert found == pytest.approx([0.1, 0.5])
