import torch
from torch.nn.functional import cosine_similarity

from rsa_caption.collection import lookalikes


def test_neighbours_equal_brute_force(monkeypatch):
    monkeypatch.setattr(lookalikes, "BLOCK", 7)
    vectors = torch.randn(30, 50, generator=torch.Generator().manual_seed(0))
    vectors[29] = 3 * vectors[4] + 0.01
    task = lookalikes.Task(images=list(range(100, 130)), targets=list(range(100, 130)))
    for target, (trial, has_copy) in enumerate(lookalikes.plan_each(task, vectors, 3)):
        cosines = cosine_similarity(vectors, vectors[target], dim=1).tolist()
        others = sorted(set(range(30)) - {target}, key=lambda row: -cosines[row])
        assert trial == ((100 + target,), tuple(100 + row for row in others[:3]))
        assert has_copy == (target in (4, 29))
