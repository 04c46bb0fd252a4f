"""The pipeline's one result type, and how a notebook shows it."""

import base64
import io
import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from html import escape
from typing import Any

from rsa_caption.decoding.hypotheses import Hypothesis
from rsa_caption.errors import InputError
from rsa_caption.images.pictures import ImageLike, load_picture
from rsa_caption.images.regions import identity

MOST_SHOWN = 50  # captions of a list
THUMBNAIL_SIDE = 160  # pixels
JPEG_URL = "data:image/jpeg;base64,"
# The classes keep a notebook from reading the text between two dollar signs as mathematics.
TABLE = """<table class="tex2jax_ignore mathjax_ignore">
<tr><th style="{left}">photo</th><th style="{left}">caption</th><th style="{left}">rival</th></tr>
{rows}</table>"""
LEFT = "text-align: left; max-width: 32em"


@dataclass(frozen=True, kw_only=True)
class Caption:
    """One image's caption; `str()` gives its text.

    Attributes:
        text: The best caption.
        literal: What the same search finds with no listener.
        distractors: Positions in the input of the images it was told from, most similar first.
        distinct: Whether the caption singles the image out, by the checker or else by the speaker.
        hypotheses: The `n_best` captions with their scores, `text` first.
        reason: Why it is not distinct: "copy", "same caption", "fits a rival" or "unfamiliar".
        probability: How likely the listener is to pick this image, given the caption.
        rival: The position of a copy, or of an image with the same caption, or else of the other
            image that the caption fits best.
        review: Plain reasons to look at the caption before it is published, if there are any.
        chance_true: The probability that the caption is true in every detail. It is None for a
            model that gives whole captions, and rough for one that has no fitted lexicon.
        doubtful_words: The words that may well be false.
    """

    text: str
    literal: str
    distractors: tuple[int, ...]
    distinct: bool
    hypotheses: tuple[Hypothesis, ...]
    reason: str | None = None
    probability: float = 1.0
    rival: int | None = None
    review: tuple[str, ...] = ()
    chance_true: float | None = None
    doubtful_words: tuple[str, ...] = ()
    # The photo and its rival, each as a file's path or a thumbnail's URL.
    _photos: tuple[str, str] = field(default=("", ""), repr=False, compare=False)

    @property
    def truncated(self) -> bool:
        """Whether the caption was cut at a word boundary, to keep it within a limit."""
        return self.hypotheses[0].truncated

    def __str__(self) -> str:
        return self.text

    def _repr_html_(self) -> str:
        return Captions([self])._repr_html_()


class Captions(list[Caption]):
    """A list that a notebook shows as a table of photos, captions and rivals."""

    def __getitem__(self, index: Any) -> Any:
        found = super().__getitem__(index)
        return Captions(found) if isinstance(index, slice) else found

    def _repr_html_(self) -> str:
        table = TABLE.format(left=LEFT, rows="".join(map(_row, self[:MOST_SHOWN])))
        if len(self) <= MOST_SHOWN:
            return table
        rest = f"<code>captions[{MOST_SHOWN}:]</code>"
        return f"{table}<p>There are {len(self) - MOST_SHOWN:,} more, which {rest} shows.</p>"


def with_photos(captions: Sequence[tuple[int, Caption]], images: Sequence[ImageLike]) -> Captions:
    """Let captions show themselves. Each comes with the position of its image.

    A file is read only when it is shown. Of a picture in memory a thumbnail is made now, so that
    the caption does not keep the whole picture alive.
    """

    @cache
    def photo(position: int | None) -> str:
        if position is None:
            return ""
        image = images[position]
        return identity(image) if isinstance(image, str | os.PathLike) else _thumbnail_url(image)

    return Captions(replace(each, _photos=(photo(n), photo(each.rival))) for n, each in captions)


def _row(caption: Caption) -> str:
    notes = ["distinct" if caption.distinct else f"not distinct: {caption.reason}"]
    if doubts := [reason for reason in caption.review if reason != caption.reason]:
        notes.append(f"review: {', '.join(doubts)}")
    if caption.literal != caption.text:
        notes.append(f"with no listener: {caption.literal}")
    words = f'<p dir="auto"><b>{escape(caption.text)}</b></p>' + "<br>".join(map(escape, notes))
    photo, rival = caption._photos
    cells = (_picture(photo, "the photo"), words, _picture(rival, "its rival"))
    return "<tr>" + "".join(f'<td style="{LEFT}">{cell}</td>' for cell in cells) + "</tr>\n"


def _picture(photo: str, label: str) -> str:
    if not photo:
        return ""
    try:
        url = photo if photo.startswith(JPEG_URL) else _thumbnail_url(photo)
    except InputError as error:  # the file has gone since it was captioned
        return escape(str(error))
    return f'<img src="{url}" alt="{label}">'


def _thumbnail_url(image: ImageLike) -> str:
    picture = load_picture(image, THUMBNAIL_SIDE).copy()  # it may be the caller's own
    picture.thumbnail((THUMBNAIL_SIDE, THUMBNAIL_SIDE))
    content = io.BytesIO()
    picture.save(content, "JPEG", comment=b"")
    return JPEG_URL + base64.b64encode(content.getvalue()).decode()
