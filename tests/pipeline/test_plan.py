import torch
from torch.nn.functional import cosine_similarity

from rsa_caption import Captioner
from rsa_caption.features import neighbours
from rsa_caption.images import copies
from rsa_caption.pipeline.context import GroupIndices
from rsa_caption.pipeline.plan import plan
from rsa_caption.pipeline.run import Run
from tests.helpers import image_set
from tests.toys import Palette


def test_neighbours_equal_brute_force_with_copies_counted_once(monkeypatch):
    monkeypatch.setattr(neighbours, "BLOCK", 7)
    monkeypatch.setattr(copies, "BLOCK", 7)
    vectors = torch.randn(40, 50, generator=torch.Generator().manual_seed(0))
    images = image_set(vectors)
    vectors[20:], images.fingerprints[20:] = vectors[4] + 0.01, images.fingerprints[4]
    group = GroupIndices(images=list(range(2, 40)), targets=list(range(2, 40)))
    captioner = Captioner(speaker=Palette({"red": {"ball": 1}}), distractors=3)
    drafts = plan(Run(captioner, images, [group]))
    assert len(drafts) == 18
    for target, draft in enumerate(drafts, start=2):
        cosines = cosine_similarity(vectors, vectors[target], dim=1).tolist()
        others = sorted(set(range(2, 20)) - {target}, key=lambda image: -cosines[image])
        assert draft.trial == ((target,), tuple(others[:3]))
        assert draft.copies == ((4, *range(20, 40)) if target == 4 else (target,))
        assert draft.recipients == draft.copies
