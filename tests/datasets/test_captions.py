import json

import pytest

from rsa_caption import InputError
from rsa_caption.datasets.captions import read_examples
from rsa_caption.training.config import DataConfig
from rsa_caption.training.corpus import gather_examples


def lay_out(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, str) else json.dumps(content)
        (folder / name).write_text(text, encoding="utf-8")


def read(folder, path):
    examples = read_examples(folder / path)
    return [(e.image.resolve().relative_to(folder).as_posix(), *e[1:]) for e in examples]


def test_flickr8k_as_published(tmp_path):
    lay_out(
        tmp_path,
        {
            "text/Flickr8k.token.txt": "a.jpg#0\tA dog .\rb.jpg#0\tA cat .\r\nc.jpg#0\tA cow .\n",
            "text/Flickr_8k.trainImages.txt": "a.jpg\n",
            "text/Flickr_8k.devImages.txt": "b.jpg\r\n",
            "Flicker8k_Dataset/a.jpg": "",
        },
    )
    assert read(tmp_path, ".") == [
        ("Flicker8k_Dataset/a.jpg", "A dog .", "train"),
        ("Flicker8k_Dataset/b.jpg", "A cat .", "dev"),
        ("Flicker8k_Dataset/c.jpg", "A cow .", "unlisted"),
    ]


def test_coco(tmp_path):
    images = [{"id": 7, "file_name": "a.jpg"}, {"id": 8, "file_name": "b.jpg"}]
    annotations = [{"image_id": 8, "caption": "B"}, {"image_id": 7, "caption": "A"}]
    lay_out(
        tmp_path, {"c.json": {"images": images, "annotations": annotations}, "images/a.jpg": ""}
    )
    assert read(tmp_path, "c.json") == [("images/b.jpg", "B", None), ("images/a.jpg", "A", None)]


def test_karpathy(tmp_path):
    images = [
        {"filepath": "v", "filename": "a.jpg", "split": "restval", "sentences": [{"raw": "A"}]},
        {"filename": "b.jpg", "split": "val", "sentences": [{"tokens": ["a", "b"]}]},
    ]
    lay_out(tmp_path, {"k.json": {"images": images}})
    assert read(tmp_path, "k.json") == [("v/a.jpg", "A", "train"), ("b.jpg", "a b", "dev")]


def test_table(tmp_path):
    lay_out(tmp_path, {"t.csv": 'File name;Text;Split\np\\a.jpg;"two\nlines";Val\nb.jpg;B;\n'})
    assert read(tmp_path, "t.csv") == [("p/a.jpg", "two\nlines", "dev"), ("b.jpg", "B", None)]


def test_sidecars(tmp_path):
    lay_out(tmp_path, {"a.jpg": "", "a.TXT": "é", "b.png": "", "b.png.txt": "B", "c.jpg": ""})
    assert read(tmp_path, ".") == [("a.jpg", "é", None), ("b.png", "B", None), ("c.jpg", "", None)]


def test_subfolders_and_caption_files(tmp_path):
    files = {"a.jpg": "", "a.caption": "A", "10_dog/deep/b.jpg": "", "10_dog/deep/b.txt": "B"}
    files |= {"Val/e\u0301.jpg": "", "Val/é.jpg.caption": "C", ".cache/d.jpg": ""}
    lay_out(tmp_path, files)
    assert sorted(read(tmp_path, ".")) == [
        ("10_dog/deep/b.jpg", "B", None),
        ("Val/e\u0301.jpg", "C", "dev"),
        ("a.jpg", "A", None),
    ]


@pytest.mark.parametrize("path", [".", "test", "test/metadata.jsonl"])
@pytest.mark.parametrize("count", [1, 2])
def test_a_metadata_file(path, count, tmp_path):
    lines = [{"file_name": "a.jpg", "text": "A"}, {"file_name": "more/b.jpg", "caption": ["B"]}]
    files = {f"test/{line['file_name']}": "" for line in lines[:count]}
    lay_out(tmp_path, files | {"test/metadata.jsonl": "\n".join(map(json.dumps, lines[:count]))})
    split = "test" if path == "." else None
    expected = [("test/a.jpg", "A", split), ("test/more/b.jpg", "B", split)]
    assert read(tmp_path, path) == expected[:count]


def test_a_text_file_wins_over_a_metadata_file(tmp_path):
    files = {"a.jpg": "", "a.txt": "own", "b.jpg": ""}
    lay_out(tmp_path, files | {"metadata.csv": "file_name,text\na.jpg,A\nb.jpg,B"})
    assert read(tmp_path, ".") == [("a.jpg", "own", None), ("b.jpg", "B", None)]


def test_our_own_json_lines(tmp_path):
    lines = '{"image": "a.jpg", "caption": "A"}\n{"image": "b.jpg", "error": "empty"}\n'
    lay_out(tmp_path, {"out": lines})
    assert read(tmp_path, "out") == [("a.jpg", "A", None)]


def test_unusable_captions_are_counted_and_the_rest_normalised(tmp_path, caplog):
    rows = ['a.jpg,"A Dog,\nrunning!",train', "a.jpg,...,train", "gone.jpg,A cat,train"]
    rows += ["b.jpg,A cow,dev", "c.jpg,A secret,test", "b.jpg,A calf,train"]
    files = dict.fromkeys(["a.jpg", "b.jpg", "c.jpg"], "")
    lay_out(tmp_path, files | {"t.csv": "\n".join(["image,caption,split", *rows])})
    examples = gather_examples([DataConfig(path=tmp_path / "t.csv")], 0.1)
    found = [example[1:] for example in examples]
    assert found == [("a dog running", "train"), ("a cow", "dev"), ("a calf", "dev")]
    assert "1 caption(s) that are empty, 1 caption(s) whose image is missing" in caplog.text


def test_sets_mix_and_images_are_held_out_when_none_has_a_dev_split(tmp_path):
    for name in ("x", "y"):
        lay_out(tmp_path, {f"{name}/{n}.{end}": "a" for n in range(10) for end in ("jpg", "txt")})
    examples = gather_examples([DataConfig(path=tmp_path / name) for name in "xy"], 0.1)
    assert sorted(example.split for example in examples) == ["dev"] * 2 + ["train"] * 18


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"images": [', "not valid JSON"),
        ({"images": [{"id": 1, "file_name": "a"}], "annotations": [{"image_id": 1}]}, "'caption'"),
        ([1, 2], "neither COCO"),
        ('{"file_name": "a", "text": "A"}\n{"file_name": "b"}', "line 2: expected"),
        ('{"file_name": "a", "text": "\\ud83d"}', "data, line 1 holds"),
        ("a.jpg#0\tA dog\nb.jpg A cat\n", "line 2"),
        ("image,caption,split\na.jpg,A dog,fold 1\n", "line 2: the split 'fold 1'"),
        ("image,caption\na.jpg,A dog\n", "whose image is missing; set `images`"),
    ],
)
def test_bad_data_names_the_cause(content, message, tmp_path):
    lay_out(tmp_path, {"data": content})
    with pytest.raises(InputError, match=message):
        gather_examples([DataConfig(path=tmp_path / "data")], 0.1)


def test_two_halves_share_no_training_image_and_keep_the_dev_split(world):
    whole, first, second = (
        set(gather_examples([DataConfig(path=world / "captions.csv", half=half)], 0.1))
        for half in (None, 1, 2)
    )
    assert first | second == whole
    assert first & second == {example for example in whole if example.split == "dev"}
    assert len(first) == len(second)
