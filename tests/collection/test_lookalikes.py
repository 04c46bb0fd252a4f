import torch
from torch.nn.functional import cosine_similarity

from rsa_caption.collection import lookalikes


def test_neighbours_equal_brute_force(monkeypatch):
    monkeypatch.setattr(lookalikes, "BLOCK", 7)
    vectors = torch.randn(30, 50, generator=torch.Generator().manual_seed(0))
    vectors[29] = 3 * vectors[4] + 0.01
    for target, found in enumerate(lookalikes.find_lookalikes(vectors, range(29), 3)):
        others = [row for row in range(29) if row != target]
        others.sort(key=lambda row: -cosine_similarity(vectors[row], vectors[target], dim=0))
        assert [row for row in found.distractors if row != 29][:2] == others[:2]
        assert found.has_copy == (target == 4)
