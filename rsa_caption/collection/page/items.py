"""What the page's script is told of a record."""

from typing import Any

from rsa_caption.collection.fields import CONFLICTING
from rsa_caption.collection.page.differences import mark_differences
from rsa_caption.collection.page.entries import Entries, Entry
from rsa_caption.collection.page.pictures import Pictures
from rsa_caption.collection.rows import NO_FRAME
from rsa_caption.pipeline.context import Frame

Item = dict[str, Any]


def item_of(entry: Entry, entries: Entries, pictures: Pictures, frame: Frame = NO_FRAME) -> Item:
    """The literal caption and the runners-up are put in `frame`, as they would be published."""
    record = entry.record

    def photo(image: str) -> Item:
        return {"name": image, "picture": pictures.number_of(entry.group, image)}

    def framed(bare: str) -> str:
        return frame.before + bare + frame.after

    def choice(text: str) -> Item:
        return {"text": text, "runs": mark_differences(text, entry.caption)[0]}

    rival = None
    if record.get("rival"):
        rival = photo(str(record["rival"]))
        if its_entry := entries.of_image(entry.group, rival["name"]):
            rival |= {"id": its_entry.id, "caption": its_entry.caption}
    others = [photo(image) for image in entry.texts("distractors") if image != record.get("rival")]
    literal = str(record.get("literal") or "")
    runners_up = [bare for bare in entry.texts("alternatives") if bare != literal]
    probability = record.get("probability")
    columns = entry.columns
    if entries.has_groups:
        columns.insert(0, ("group", entry.group))
    return {
        "id": entry.id,
        "photo": photo(entry.image),
        "columns": columns,
        "caption": entry.caption,
        "status": entry.status,
        "error": record.get("error"),
        "filters": entry.filters,
        "reasons": entry.reasons,
        "probability": probability if isinstance(probability, int | float) else None,
        "literal": choice(framed(literal)) if literal else None,
        "runnersUp": [choice(framed(bare)) for bare in runners_up],
        "conflicting": [choice(text) for text in entry.texts(CONFLICTING)],
        "rival": rival,
        "others": [other for other in others if other["picture"] is not None],
    }
