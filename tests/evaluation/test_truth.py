"""The truth scores, on captions whose right scores were worked out by hand."""

import csv
import json
from pathlib import Path

import pytest
from PIL import Image

import rsa_caption
from rsa_caption import InputError, Report
from rsa_caption.evaluation.blind import read_blind_labels
from rsa_caption.evaluation.truth import chance_of_picking, invents_text, names_value
from tests.toys import ByColourWord, drawing

ROW = {"name": "Puma Men Faas 300 Shoes", "brand": "Puma"}


@pytest.mark.parametrize(
    ("caption", "expected"),
    [
        ("A pair of Puma shoes.", False),
        ("A man in a T-shirt. He smiles at the girls' dog.", False),
        ('a shoe with "Faas 300" on it', False),
        ("A pair of Reebok shoes.", True),
        ("Nike shoes.", True),
        ("a watch showing 10:10", True),
        ("a shirt that says hello", True),
        ("a sign with 'stop' on it", True),
    ],
)
def test_invented_text(caption, expected):
    assert invents_text(caption, ROW, {"Puma", "Nike"}) == expected


def test_near_shades_agree_and_other_values_need_their_words():
    assert names_value("A teal hoodie.", "Blue")
    assert names_value("a dark-blue bag", "Navy Blue")
    assert not names_value("a covered bag", "Red")
    assert not names_value("a black bag", "White")
    assert [names_value(c, "Flip Flops") for c in ("red flip-flops", "sandals")] == [True, False]


@pytest.mark.parametrize(
    ("caption", "chance"),
    [
        ("a blue top and black pants", 1),
        ("black pants and a blue top", 0),
        ("white shoes and a navy top", 1),
        ("a teal top", 1 / 2),
        ("a top", 1 / 3),
    ],
)
def test_the_listener_with_no_model(caption, chance):
    assert chance_of_picking(caption, "Blue", ["Blue", "Green", "Black", "Blue"]) == chance


@pytest.fixture
def evaluate(cli):
    """Scores two tools' captions of four photos, in two clusters."""
    Path("images").mkdir()
    for name, colour in zip("abcd", ["red", "blue", "green", "black"], strict=True):
        drawing(colour, "ball").save(f"images/{name}.png")
    Path("groups.csv").write_text(
        "group,image\n1,images/a.png\n1,images/b.png\n2,images/c.png\n2,images/d.png"
    )
    captions = {
        "one.csv": ["A red dog.", "A Nike ball", "oranges", "a black cat"],
        "two.csv": ["a red dog", "a blue dog", "a green ball", "a black ball"],
    }
    for file, texts in captions.items():
        rows = (f"{name}.png,{text}" for name, text in zip("abcd", texts, strict=True))
        Path(file).write_text("\n".join(["image,caption", *rows]))
    Path("shop.csv").write_text(
        "image;Colour;brand\n" + "a.png;Maroon;X\nb.png;Blue;X\nc.png;Green;X\nd.png;;X"
    )

    def run(data, *flags):
        given = ["--captions", "one.csv", "--captions", "two.csv", "--listener", "none"]
        return cli("evaluate", data, "--clusters", "groups.csv", *given, "--output", "o", *flags)

    return run


def scores(metric):
    return [row.scores[metric].value for row in Report.load("o").rows if metric in row.scores]


def test_a_table_with_no_captions(evaluate):
    assert "| attribute named |" in evaluate("shop.csv", "--attribute", "colour").out
    assert "invented text %" in Path("o/results.md").read_text()
    assert scores("invented") == [25, 0]
    assert scores("attribute_named") == pytest.approx([100 / 3, 100])
    assert scores("attribute_picked") == pytest.approx([250 / 3, 100])
    assert "no value of the attribute 'size'" in evaluate("shop.csv", "--attribute", "size").err
    assert "need reference captions" in evaluate("shop.csv", "--clusters", "ts2", "--size", 2).err


def test_chair(evaluate):
    names = {1: "dog", 2: "sports ball", 3: "orange"}
    instances = {
        "images": [{"id": n, "file_name": f"{name}.png"} for n, name in enumerate("abcd")],
        "categories": [{"id": n, "name": name} for n, name in names.items()],
        "annotations": [{"image_id": n, "category_id": n + 1} for n in range(3)],
    }
    Path("instances.json").write_text(json.dumps(instances))
    assert evaluate("instances.json").status == 0
    assert scores("chair") == [25, 75]


def test_sheets_are_blind_and_their_labels_are_read_back(evaluate):
    evaluate("shop.csv", "--sheets", 4)
    assert Image.open("o/sheets/sheet-01.png").width == 1600
    path = Path("o/sheets/labels.csv")
    rows = list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))
    assert len(rows) == 7  # the two tools agree on one photo
    assert "one.csv" not in path.read_text()
    assert "no labels yet" in evaluate("shop.csv", "--truth", path).err

    def fill(rows):
        lines = [
            f"{r['image']};{r['caption']};{'Yes' if 'ball' in r['caption'] else 'N'}" for r in rows
        ]
        path.write_text("\n".join(["image;caption;true", *lines]))

    fill([row for row in rows if row["caption"] != "oranges"])
    assert "no label for 'oranges'" in evaluate("shop.csv", "--truth", path).err
    assert scores("true") == [50]
    fill(rows)
    evaluate("shop.csv", "--truth", path, "--sheets", 2)
    assert scores("true") == [25, 50]
    assert Report.load("o").rows[0].scores["true"] == (25, None, None, None)  # on two clusters
    assert sum(map(len, read_blind_labels(path).by_image.values())) == 7  # none was lost


def test_frozen_labels():
    labels = read_blind_labels(Path(__file__).parents[1] / "frozen/labels-v1.csv")
    assert labels.by_image == {"a.png": {"a red ball": True, "a dog": False}}


def test_labels_name_false_words(tmp_path):
    labels = read_blind_labels(Path(__file__).parents[1] / "frozen/labels-v2.csv")
    assert labels.by_image == {"a.png": {"a red ball": True, "two blue balls": False}}
    assert labels.false_words == {("a.png", "two blue balls"): ("two", "blue")}

    path = tmp_path / "labels.csv"
    path.write_text("Image;Caption;True;False words\na.png;a red ball;;Red")
    assert read_blind_labels(path).by_image == {"a.png": {"a red ball": False}}
    for cells, cause in [("yes;red", "cannot have false words"), ("no;blue", "'blue' is not in")]:
        path.write_text(f"image;caption;true;false_words\na.png;a red ball;{cells}")
        with pytest.raises(InputError, match=f"line 2: .*{cause}"):
            read_blind_labels(path)


def test_true_and_found_counts_each_photo_once(tmp_path):
    captions = {"red": "a red ball", "blue": "a red ball", "green": "a big green ball"}
    labels = {"red": "yes", "blue": "yes", "green": "no"}
    for colour in captions:
        drawing(colour, "ball").save(tmp_path / f"{colour}.png")
    files = {
        "data.csv": ["image", *(f"{colour}.png" for colour in captions)],
        "groups.csv": ["group,image", "1,red.png", "1,blue.png", "2,red.png", "2,green.png"],
        "theirs.csv": ["image,caption", *(f"{c}.png,{text}" for c, text in captions.items())],
        "labels.csv": [
            "image,caption,true",
            *(f"{c}.png,{captions[c]},{labels[c]}" for c in labels),
        ],
    }
    for name, lines in files.items():
        (tmp_path / name).write_text("\n".join(lines))
    report = rsa_caption.evaluate(
        tmp_path / "data.csv",
        clusters=tmp_path / "groups.csv",
        models=[],
        captions=[tmp_path / "theirs.csv"],
        listeners=[ByColourWord()],
        truth=tmp_path / "labels.csv",
        output=tmp_path / "out",
    )
    (row,) = report.rows
    metrics = ["true_and_found/ByColourWord", "true", "found/ByColourWord", "accuracy/ByColourWord"]
    assert [row.scores[m].value for m in metrics] == pytest.approx([100 / 3, 200 / 3, 200 / 3, 75])
    assert report.to_markdown().split()[:9:2] == ["|"] * 5
    assert report.to_markdown().split()[1:9:2] == ["system", "true", "found", "both"]
    assert Image.open(tmp_path / "out/results.png").width > 500
