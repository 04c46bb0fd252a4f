"""What the page's script is told of a record."""

from collections.abc import Callable
from typing import Any

from rsa_caption.collection.page.differences import mark_differences
from rsa_caption.collection.page.entries import Entries, Entry
from rsa_caption.collection.page.pictures import Pictures
from rsa_caption.io.records import Record

Item = dict[str, Any]
Framer = Callable[[Record, str], str]  # puts the record's template around a bare caption


def item_of(
    entry: Entry, entries: Entries, pictures: Pictures, framed: Framer | None = None
) -> Item:
    """With `framed`, the literal caption and the runners-up are as they would be published."""
    record = entry.record

    def photo(image: str) -> Item:
        return {"name": image, "picture": pictures.number_of(entry.group, image)}

    def choice(bare: str) -> Item:
        text = framed(record, bare) if framed else bare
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
        "literal": choice(literal) if literal else None,
        "runnersUp": [choice(bare) for bare in runners_up],
        "rival": rival,
        "others": [other for other in others if other["picture"] is not None],
    }
