"""What a notebook shows of captions."""

import base64
import gc
import io
import json
import pickle
import weakref
from dataclasses import asdict, replace
from html.parser import HTMLParser

import pytest
from PIL import Image, ImageColor

from rsa_caption import Captioner, Options
from rsa_caption.pipeline.caption import MOST_SHOWN
from tests.toys import Palette, drawing

COLOURS = ("red", "blue")
SPEAKER = Palette({colour: {"ball": 0.7, f"{colour} ball": 0.3} for colour in COLOURS})
CAPTIONER = Captioner(speaker=SPEAKER, options=Options(alpha=3, length_penalty=0))


class Page(HTMLParser):
    """The texts of a notebook's output, and the colour in the middle of each picture."""

    def __init__(self, shown):
        super().__init__()
        self.texts, self.colours = [], []
        self.feed(shown._repr_html_())

    def handle_data(self, data):
        self.texts.append(data)

    def handle_starttag(self, tag, attributes):
        if tag == "img":
            content = base64.b64decode(dict(attributes)["src"].partition(",")[2])
            middle = Image.open(io.BytesIO(content)).getpixel((24, 24))
            self.colours += [
                each for each in COLOURS if middle == pytest.approx(ImageColor.getrgb(each), abs=20)
            ]


@pytest.mark.parametrize("are_files", [True, False])
def test_each_caption_is_beside_its_photo_and_its_rival(are_files, tmp_path, monkeypatch):
    images = [drawing(colour, "ball") for colour in COLOURS]
    if are_files:
        monkeypatch.chdir(tmp_path)
        for colour, picture in zip(COLOURS, images, strict=True):
            picture.save(f"{colour}.png")
        images = [f"{colour}.png" for colour in COLOURS]
    captions = CAPTIONER.caption(images, targets=[1, 0])
    monkeypatch.chdir(tmp_path.parent)
    page = Page(captions)
    assert page.colours == ["blue", "red", "red", "blue"]
    assert [text for text in page.texts if text.endswith(" ball")] == [
        *("blue ball", "with no listener: ball"),
        *("red ball", "with no listener: ball"),
    ]
    assert Page(captions[1]).colours == ["red", "blue"]


def test_text_stays_text_and_a_lost_file_is_named(tmp_path):
    drawing("red", "ball").save(path := tmp_path / "a&lt;b.png")
    (caption,) = CAPTIONER.caption([path])
    path.unlink()
    text = '<b>5 & "6"</b> {left}'
    page = Page(replace(caption, text=text, literal=f"<i>{text}"))
    assert {text, f"with no listener: <i>{text}"} <= set(page.texts)
    assert any("cannot read" in each and path.name in each for each in page.texts)


def test_the_result_is_still_a_list_of_plain_data_that_holds_no_picture():
    images = [drawing(colour, "ball") for colour in COLOURS]
    picture = weakref.ref(images[0])
    captions = CAPTIONER.caption(images)
    del images
    gc.collect()
    assert picture() is None
    assert isinstance(captions, list)
    assert pickle.loads(pickle.dumps(captions)) == [*captions]
    assert json.loads(json.dumps(asdict(captions[0])))["text"] == "red ball"
    assert "base64" not in repr(captions)


def test_a_long_list_is_cut_short():
    captions = CAPTIONER.caption([drawing("red", "ball")], targets=[0] * (MOST_SHOWN + 7))
    page = Page(captions)
    assert len(page.colours) == MOST_SHOWN
    assert "There are 7 more" in "".join(page.texts)
    assert len(Page(captions[MOST_SHOWN:]).colours) == 7
