"""A person at `review`, without the browser."""

from pathlib import Path

from rsa_caption.collection.output import Output
from rsa_caption.collection.review.desk import Correction, Desk


def shown_rows(path):
    """The rows that `review` would show."""
    with Output.for_reading(Path(path)) as output:
        return [row for row in output.store.rows().values() if row.is_shown]


def correct(path, image, text, status):
    """Save the rows whose image's name holds this text, or the row of this id.

    With None for the text, each keeps its own.
    """
    with Output.for_reading(Path(path)) as output:
        desk = Desk(output)
        for row in map(output.store.row, output.store.rows()):
            if row.is_shown and (image in row.image or image == row.id):
                seen = {"id": row.id, "seen": row.caption or "", "reasons": row.review}
                caption = seen["seen"] if text is None else text
                desk.correct([Correction(**seen, caption=caption, status=status)])
        output.merge()
        output.catch_up()
