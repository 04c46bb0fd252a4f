import json
from pathlib import Path

import pytest
import torch

from rsa_caption import InputError
from rsa_caption.evaluation.clusters import KINDS, draw_clusters
from rsa_caption.evaluation.data import Data
from rsa_caption.evaluation.objects import objects_named

TEXTS = ["a brown dog runs", "the brown puppy runs", "a red bus stops", "the red buses stop"]
TEXTS += ["a man rides the bike", "a woman rides the bikes"]
CAPTIONS = {Path(f"{n}.jpg"): [text] for n, text in enumerate(TEXTS)}
DATA = Data("toy", CAPTIONS, frozenset(), {path: path.name for path in CAPTIONS})
PAIRS = [[0, 1], [2, 3], [4, 5]]


def clusters(kind, count=3, seed=0, data=DATA):
    vectors = torch.eye(3).repeat_interleave(2, dim=0)
    test = draw_clusters(data, kind, count, 2, seed, lambda _: vectors)
    return [sorted(int(image.stem) for image in cluster) for cluster in test.clusters], test.origin


@pytest.mark.parametrize("kind", ["ts1", "ts2", "neighbours"])
def test_look_alikes_are_put_together(kind):
    assert sorted(clusters(kind)[0]) == PAIRS
    with pytest.raises(InputError, match="only 3 such clusters"):
        clusters(kind, count=4)


def test_random_clusters_cover_every_image_and_follow_the_seed():
    assert sorted(n for cluster in clusters("random")[0] for n in cluster) == list(range(6))
    assert clusters("random", seed=1) == clusters("random", seed=1)
    assert clusters("random", seed=1)[0] != clusters("random", seed=2)[0]


@pytest.mark.parametrize("kind", KINDS)
def test_fewer_clusters_are_the_first_of_more(kind):
    assert clusters(kind, count=2)[0] == clusters(kind)[0][:2]


@pytest.mark.parametrize(
    "labels",
    [
        {
            "images": [{"id": 70 + n, "file_name": f"{n}.png"} for n in (0, 5)],
            "categories": [{"id": 1, "name": "tree"}],
            "annotations": [{"image_id": 70 + n, "category_id": 1} for n in (0, 5)],
        },
        [{"image_id": n, "objects": [{"names": ["Tree"]}]} for n in (0, 5)],
    ],
)
def test_ts1_takes_labels_where_there_are_some_and_says_so(labels, tmp_path):
    (tmp_path / "l.json").write_text(json.dumps(labels))
    found, origin = clusters("ts1", count=1, data=DATA.with_labels(tmp_path / "l.json"))
    assert (found, "labels in l.json" in origin) == ([[0, 5]], True)
    assert "captions' nouns" in clusters("ts1")[1]


@pytest.mark.parametrize(
    ("caption", "objects"),
    [
        ("two children and a man's puppies", {"person", "dog"}),
        ("a hot dog beside a teddy bear", {"hot dog", "teddy bear"}),
        ("a baseball bat on the carpet", {"baseball bat"}),
        ("a baseball player with a hot-dog and a bull dog", {"person", "hot dog", "dog"}),
        ("an orange shirt in the water", set()),
    ],
)
def test_objects_named(caption, objects):
    assert objects_named([caption]) == objects
