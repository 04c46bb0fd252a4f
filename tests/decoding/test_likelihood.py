import torch
from torch.testing import assert_close

from rsa_caption import WordVocabulary
from rsa_caption.decoding.likelihood import log_likelihoods
from tests.toys import TableSpeaker


def test_whole_caption_probabilities_come_back():
    tables = {"bus": 0.4, "red bus": 0.6}, {"bus": 0.9, "red bus": 0.1}, {"bus red": 1}
    speaker = TableSpeaker(WordVocabulary(["bus", "red"]), *tables)
    long, short = log_likelihoods(
        speaker, speaker.features, [[1, 0], [0, 1, 2]], ["red bus", "bus"]
    )
    assert_close(long.exp(), torch.tensor([0.1, 0.6]))
    assert_close(short.exp(), torch.tensor([0.4, 0.9, 0]))
