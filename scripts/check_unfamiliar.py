"""How often a model calls photos unfamiliar: those like its training photos, and those unlike.

python scripts/check_unfamiliar.py DATA [--split dev] [--model word]
"""

import argparse
import csv
import io
import random
import string
from pathlib import Path

from matplotlib.figure import Figure
from PIL import Image, ImageDraw, ImageFont

from rsa_caption import load
from rsa_caption.cli.common import DEFAULT_CACHE
from rsa_caption.evaluation.data import load_data
from rsa_caption.images.pictures import ImageLike
from rsa_caption.speakers.abilities import unfamiliar_of

DRAWINGS = 40  # of each kind
COCO_FILES = {"dev": "captions_val.json", "test": "captions_test.json"}


def chart(draw: random.Random) -> Image.Image:
    """A bar, line, scatter or pie chart of random numbers."""
    figure = Figure(figsize=(draw.uniform(4, 7), draw.uniform(3, 5)))
    axes = figure.subplots()
    values = [draw.uniform(1, 100) for _ in range(draw.randint(3, 12))]
    kind = draw.choice(["bar", "plot", "scatter", "pie"])
    if kind == "pie":
        axes.pie(values)
    else:
        getattr(axes, kind)(range(len(values)), values, color=f"C{draw.randrange(10)}")
    axes.set_title(words(draw, 3))
    content = io.BytesIO()
    figure.savefig(content, format="png")
    return Image.open(content).convert("RGB")


def page(draw: random.Random) -> Image.Image:
    """A heading above paragraphs of random words."""
    picture = Image.new("RGB", (620, 877), draw.choice(["white", "ivory", "whitesmoke"]))
    pen = ImageDraw.Draw(picture)
    size = draw.randint(11, 20)
    pen.text((50, 40), words(draw, 3), "black", ImageFont.load_default(2 * size))
    for top in range(110, draw.randint(500, 830), int(1.5 * size)):
        if draw.random() > 0.15:
            pen.text((50, top), words(draw, 160 // size), "black", ImageFont.load_default(size))
    return picture


def words(draw: random.Random, count: int) -> str:
    lengths = [draw.randint(2, 8) for _ in range(count)]
    return " ".join("".join(draw.choices(string.ascii_lowercase, k=n)) for n in lengths)


def picture_sets(data: Path, split: str) -> dict[str, list[ImageLike]]:
    """The pictures of each kind. Drawings have a seed for each split."""
    with (data / "shop/products.csv").open(encoding="utf-8") as file:
        products = [row for row in csv.DictReader(file) if row["split"] == split]
    draw = random.Random(split)
    return {
        "flickr8k": [*load_data(data / "flickr8k", split).captions],
        "coco22k": [*load_data(data / "coco22k" / COCO_FILES[split], split).captions],
        "clothing dev": [*sorted((data / "clothing/dev").glob("*/*"))],
        "watches": [data / "shop" / row["image"] for row in products if row["type"] == "Watches"],
        "bags": [data / "shop" / row["image"] for row in products if row["type"] == "Bags"],
        "charts": [chart(draw) for _ in range(DRAWINGS)],
        "pages": [page(draw) for _ in range(DRAWINGS)],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--split", choices=list(COCO_FILES), default="test")
    parser.add_argument("--model", default="char")
    parser.add_argument("--cache-dir", type=Path, default=DEFAULT_CACHE)
    arguments = parser.parse_args()
    captioner = load(arguments.model, cache_dir=arguments.cache_dir)
    for name, pictures in picture_sets(arguments.data, arguments.split).items():
        marked = sum(unfamiliar_of(captioner.speaker, captioner.encode(pictures)))
        print(f"{name}: {marked} of {len(pictures)}, {marked / len(pictures):.1%}")


if __name__ == "__main__":
    main()
