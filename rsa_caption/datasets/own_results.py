"""The outputs of `caption`, as a source of training captions."""

import json
import re
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from rsa_caption.io.database import Database, database_of
from rsa_caption.io.ownership import content_of, sha256

JSON_START = re.compile(r'\{"image": |\[\s*\{"image_id": ')
SPREADSHEET_START = re.compile(r"image[,\t]group[,\t]caption[,\t]")
REJECTED = "rejected"


class StoredResults(NamedTuple):
    """What the store beside an output knows of it."""

    photos: dict[str, Path]  # where each image lies, by its name
    captions: list[tuple[str, str]] | None  # after their images; None if the file has newer edits


def stored_results(output: Path) -> StoredResults:
    """Read the output's store, if it has one. Rejected captions are left out."""
    if not database_of(output).is_file():
        return StoredResults({}, None)
    with closing(Database(database_of(output))) as database:
        if database.is_empty():
            return StoredResults({}, None)
        state = {key: json.loads(value) for key, value in database.run("SELECT * FROM state")}
        rows = {id_: json.loads(data) for id_, data in database.run("SELECT id, data FROM rows")}

    shown = [rows[id_] for id_ in state.get("order", []) if rows[id_]["is_shown"]]
    photos = {row["fields"]["image"]: output.parent / row["place"] for row in shown if row["place"]}
    digest, _, _, fault = state.get("file", [None] * 4)
    if fault or digest != sha256(content_of(output)):
        return StoredResults(photos, None)
    records = [row["fields"] for row in shown if not is_rejected(row["fields"].get("status"))]
    return StoredResults(photos, [(r["image"], r["caption"]) for r in records if "caption" in r])


def is_rejected(status: Any) -> bool:
    """Whether a record's status says that a person has rejected its caption."""
    return str(status).strip().casefold() == REJECTED
