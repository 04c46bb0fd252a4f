"""`train` reads back whatever `caption` wrote."""

import shutil
from pathlib import Path

import pytest

from rsa_caption.training.config import DataConfig
from rsa_caption.training.corpus import gather_examples
from tests.spreadsheet import change

EXPECTED = {"blue ball.png": "a ball", "球  flag.png": "a flag", "red ball.png": "a red ball"}


@pytest.fixture
def photos(caption):
    Path("photos/blue flag.png").rename("photos/球  flag.png")
    Path("photos/a broken one.png").write_text("")


def trained_on(path):
    return {e.image.name: e.caption for e in gather_examples([DataConfig(path=path)], 0.3)}


@pytest.mark.parametrize("format_", ["table", "json", "jsonl", "csv", "tsv", "xlsx", "coco"])
@pytest.mark.parametrize("name", ["results/out.csv", "results/out.json"])
def test_every_format_under_any_name_in_another_folder(caption, photos, format_, name):
    caption("photos", "--format", format_, "--output", name, "--n-best", 2)
    assert trained_on(Path(name)) == EXPECTED


@pytest.mark.parametrize("format_", ["jsonl", "csv", "coco"])
def test_what_was_printed(caption, photos, format_):
    Path("printed").write_text(caption("photos", "--format", format_).out, "utf-8")
    assert trained_on(Path("printed")) == EXPECTED


@pytest.mark.parametrize("name", ["results/out.csv", "results/out.jsonl"])
def test_edits_count_and_rejected_captions_do_not(caption, photos, name):
    caption("photos", "--output", name)
    change(name, "flag", status="Rejected")
    change(name, "red", caption="ours")
    for _ in range(2):  # before the store has the edits, and after
        assert trained_on(Path(name)) == {"blue ball.png": "a ball", "red ball.png": "ours"}
        caption("photos", "--output", name)


@pytest.mark.parametrize("extension", ["txt", ".caption", ".CAP", "json"])
def test_sidecars_of_any_extension(caption, photos, extension):
    caption("photos", "--sidecar-extension", extension)
    for picture in list(Path("photos").glob("*.png")):
        picture.with_suffix(".xmp").write_text("<x:xmpmeta/>")
        shutil.copy("photos/red ball.png", picture.with_suffix(".bin"))
    assert trained_on(Path("photos")) == EXPECTED
