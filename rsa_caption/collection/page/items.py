"""What the page's script is told of a row. The row may have been through a spreadsheet."""

from difflib import SequenceMatcher
from string import punctuation
from typing import Any

from rsa_caption.collection.fields import (
    CHANCE_TRUE,
    CONFLICTING,
    DOUBTFUL_WORDS,
    FIELDS,
)
from rsa_caption.collection.page.pictures import Pictures
from rsa_caption.collection.rows import Row
from rsa_caption.pipeline.reasons import UNFAMILIAR

Item = dict[str, Any]

DECORATIVE_STATUS = "decorative"  # on the page. In a record, it is `edited` with a field of its own


def item_of(row: Row, pictures: Pictures) -> Item:
    fields = row.fields
    rival = fields.get("rival")
    cells = (fields | row.cells | row.added).items()
    columns = [(name, cell) for name, cell in cells if name not in FIELDS]

    def photo(image: str) -> Item:
        return {"name": image, "picture": pictures.number_of(row.group, image)}

    others = [photo(image) for image in _texts(row, "distractors") if image != rival]
    return {
        "id": row.id,
        "group": row.group,
        "photo": photo(row.image),
        "rival": photo(str(rival)) if rival else None,
        "others": [other for other in others if other["picture"] is not None],
        "columns": [(name, str(cell)) for name, cell in columns if cell not in ("", None)],
        "caption": str(row.caption or ""),
        "frame": row.frame,
        "choices": _choices(row),
        "status": DECORATIVE_STATUS if row.is_decorative else row.status,
        "isReviewed": row.is_reviewed,
        "error": fields.get("error"),
        "notDistinct": fields.get("reason"),
        "reasons": list(dict.fromkeys(_texts(row, "reason") + _texts(row, "review"))),
        "probability": _share(row, "probability"),
        "chance": None if row.is_edited or UNFAMILIAR in row.review else _share(row, CHANCE_TRUE),
        "doubtfulWords": [] if row.is_edited else _texts(row, DOUBTFUL_WORDS),
    }


def _choices(row: Row) -> list[Item]:
    """The other texts that the user can take, as they would be published, each with its key."""
    caption = str(row.caption or "")
    choices = dict.fromkeys(_texts(row, CONFLICTING), ("The other text", "O"))
    for bare in _texts(row, "literal"):
        choices.setdefault(row.framed(bare), ("Literal: the photo seen alone", "L"))
    for number, bare in enumerate(_texts(row, "alternatives"), start=1):
        choices.setdefault(row.framed(bare), (f"Runner-up {number}", str(number)))
    return [
        {"label": label, "key": key, "text": text, "runs": mark_differences(text, caption)}
        for text, (label, key) in choices.items()
        if text != caption
    ]


def mark_differences(text: str, other: str) -> list[str]:
    """The text as runs of words that are in turn shared with the other and its own.

    Letter case and punctuation do not count. A run may be empty.
    """
    words = text.split()
    runs = [""]
    done = 0
    matcher = SequenceMatcher(None, _compared(text), _compared(other), autojunk=False)
    for match in matcher.get_matching_blocks():
        runs.append(" ".join(words[done : match.a]))
        done = match.a + match.size
        runs.append(" ".join(words[match.a : done]))
    return runs


def _compared(text: str) -> list[str]:
    return [word.strip(punctuation).casefold() for word in text.split()]


def _texts(row: Row, field: str) -> list[str]:
    value = row.fields.get(field)
    return [str(each) for each in (value if isinstance(value, list) else [value]) if each]


def _share(row: Row, field: str) -> float | None:
    value = row.fields.get(field)
    return value if isinstance(value, int | float) and 0 <= value <= 1 else None
