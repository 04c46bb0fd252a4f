"""A small output, and a server for it."""

import json
import threading
import time
from contextlib import contextmanager

from PIL import Image

from rsa_caption.collection.output import Output
from rsa_caption.collection.review.server import ReviewServer
from tests.toys import drawing

HOSTILE = '</script><script>document.title = "run"</script><img src=x onerror="document.title=1">é'
REASONS = [
    *("copy", "same caption", "fits a rival", "truncated", "speaker unsure", "unconfirmed text"),
    *("photo replaced", "row changed", "no longer listed", "a later reason"),
]
REGION = "halves.png#xywh=40,0,40,20"


def name_of(number):
    return REGION if number == 1 else f"photo {number}.png"


def write_output(folder):
    """Seventy records. The last ten are doubtful, each for one of `REASONS`, and one failed.

    Three state a chance of being true.
    """
    records = []
    for number in range(70):
        drawing("red", "ball").save(folder / f"photo {number}.png")
        reasons = [REASONS[number - 60]] if number >= 60 else []
        records.append(
            {
                "image": name_of(number),
                "group": "shop",
                "caption": f"a {'red' if number % 2 else 'covered'} ball {number}",
                "literal": f"a small ball {number}",
                "alternatives": [f"a round thing {number}", f"a toy {number}"],
                "distractors": [name_of((number + step) % 70) for step in (1, 2, 3)],
                "rival": name_of((number + 3) % 70),
                "reason": reasons[0] if 60 <= number < 63 else None,
                "probability": 0.96,
                "review": reasons,
                "version": 1,
                "sku": f"S-{number}",
            }
        )
    records[0] |= {"caption": HOSTILE, "literal": f"{HOSTILE} <b>", "sku": HOSTILE}
    records[2]["caption"] = "Robe d'été, Straße, 赤いドレス"
    records[40] |= {"chance_true": 0.9, "doubtful_words": []}
    records[41] |= {
        "chance_true": 0.2,
        "doubtful_words": ["RED", "4"],
        "review": ["probably false"],
    }
    records[42] |= {"chance_true": 0.6, "doubtful_words": []}
    records[66]["status"] = "approved"  # and then its photo was replaced
    records[5] = {"image": "notes.png", "group": "shop", "error": "unreadable file", "version": 1}
    (folder / "notes.png").write_text("private")

    halves = Image.new("RGB", (80, 20), "red")
    halves.paste("blue", (40, 0, 80, 20))
    halves.save(folder / "halves.png")
    output = folder / "out.jsonl"
    output.write_text("".join(json.dumps(record) + "\n" for record in records))
    return output


def records_on_disk(output):
    """The records by image, read from the file once it has caught up."""
    with Output(output) as opened:
        for _ in range(2_000):
            if not opened.is_behind:
                break
            time.sleep(0.01)
    records = map(json.loads, output.read_text("utf-8").splitlines())
    return {record["image"]: record for record in records}


def on_disk(output, image):
    """The caption and the status of an image."""
    record = records_on_disk(output)[image]
    return record.get("caption"), record.get("status", "machine")


@contextmanager
def serving(output):
    with Output.for_reading(output) as opened:
        server = ReviewServer(opened)
        thread = threading.Thread(target=server.serve)
        thread.start()
        try:
            yield server
        finally:
            server.stop()
            thread.join()
