"""What becomes of the writing in drawn logos, signs, charts and pages of text."""

import random
from collections.abc import Iterator
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer
from matplotlib.figure import Figure
from PIL import Image, ImageDraw, ImageFont

from rsa_caption import load
from rsa_caption.cli.common import DEFAULT_CACHE, CacheDir, Device, ModelOrPreset, Server
from rsa_caption.pipeline.stages.doubt import NOT_A_PHOTO
from rsa_caption.pipeline.wording import words_of
from rsa_caption.presets import DEFAULT_MODEL

NAMES = ["Oakfield Zoo", "Harbor Bakery", "Nova Cycles", "Maple Dental", "Pixel Forge"]
NAMES += ["Riverside Inn", "Luna Coffee", "Summit Gear", "Tidy Paws", "Green Acre"]
SIGNS = ["No Parking", "Gate 12", "Wet Floor", "Open Daily", "Fire Exit"]
SIGNS += ["Staff Only", "Room 204", "Keep Left", "Slow Down", "Sale 50%"]
TITLES = ["Sales", "Visitors", "Rainfall", "Profit", "Votes", "Costs", "Orders", "Exports"]
COLOURS = ["darkgreen", "navy", "crimson", "darkorange", "purple", "teal"]
SIDE = 512


def main(
    seed: Annotated[int, typer.Option(help="The bounds were chosen with 1.")] = 0,
    model: ModelOrPreset = None,
    server: Server = None,
    cache_dir: CacheDir = DEFAULT_CACHE,
    device: Device = "auto",
) -> None:
    """Print each caption under the model's own, to read for broken phrases, and the counts."""
    captioner = load(
        model or DEFAULT_MODEL, preset="alt-text", server=server, cache_dir=cache_dir, device=device
    )
    writings, pictures = zip(*drawings(seed), strict=True)
    with TemporaryDirectory() as folder:  # the features of files are cached
        paths = [Path(folder, f"{number}.png") for number in range(len(pictures))]
        for picture, path in zip(pictures, paths, strict=True):
            picture.save(path)
        captions = captioner.caption(paths, distractors=0)
    read = kept = marked = 0
    for writing, caption in zip(writings, captions, strict=True):
        print(f"{caption.literal}\n{caption.text} {list(caption.review)}\n")
        rightly_read = set(words_of(writing)) & set(words_of(caption.literal))
        read += len(rightly_read)
        kept += len(rightly_read & set(words_of(caption.text)))
        marked += NOT_A_PHOTO in caption.review
    print(f"{marked} of {len(pictures)} marked; {kept} of {read} rightly read words kept")


def drawings(seed: int) -> Iterator[tuple[str, Image.Image]]:
    """Twenty pictures, each with its most prominent words. Odd and even seeds share no name."""
    draw = random.Random(seed)
    half = slice(seed % 2, None, 2)
    for words in NAMES[half] + [f"{name.split()[1]} Club" for name in NAMES[half][:2]]:
        yield words, logo(words, draw)
    for words in SIGNS[half]:
        yield words, sign(words, draw)
    for number, words in enumerate(TITLES[half] + TITLES[half][:2]):
        yield words, chart(words, number, draw)
    for words in ["Annual Report", "Terms of Use", "Meeting Notes", "User Guide"][half]:
        yield words, page(words, draw)


def logo(words: str, draw: random.Random) -> Image.Image:
    picture = Image.new("RGB", (SIDE, SIDE), draw.choice(["white", "ivory", "lavender"]))
    pen = ImageDraw.Draw(picture)
    colour = draw.choice(COLOURS)
    pen.regular_polygon((256, 190, 110), draw.choice([3, 5, 6, 60]), fill=colour)
    pen.regular_polygon((256, 190, 45), draw.choice([3, 4, 60]), fill="white")
    pen.text((256, 380), words, colour, ImageFont.load_default(62), anchor="mm")
    return picture


def sign(words: str, draw: random.Random) -> Image.Image:
    picture = Image.new("RGB", (SIDE, 340), draw.choice(["white", "lightgrey", "skyblue"]))
    pen = ImageDraw.Draw(picture)
    pen.rounded_rectangle((30, 50, 482, 290), 24, draw.choice(COLOURS), "black", 6)
    pen.text((256, 170), words.upper(), "white", ImageFont.load_default(68), anchor="mm")
    return picture


def chart(title: str, number: int, draw: random.Random) -> Image.Image:
    figure = Figure(figsize=(5, 4))
    axes = figure.subplots()
    years = [str(2021 + n) for n in range(draw.randint(2, 5))]
    values = [draw.randint(10, 90) for _ in years]
    if number % 3 == 2:
        axes.pie(values, labels=years)
    else:
        (axes.plot if number % 3 else axes.bar)(years, values, color=draw.choice(COLOURS))
    axes.set_title(title, size=20)
    content = BytesIO()
    figure.savefig(content)
    return Image.open(content).convert("RGB")


def page(title: str, draw: random.Random) -> Image.Image:
    picture = Image.new("RGB", (SIDE, 660), "white")
    pen = ImageDraw.Draw(picture)
    pen.text((40, 40), title, "black", ImageFont.load_default(36))
    words = " ".join([*NAMES, *SIGNS, *TITLES]).lower().split()
    for top in range(110, 620, 22):
        pen.text((40, top), " ".join(draw.sample(words, 9)), "black", ImageFont.load_default(15))
    return picture


if __name__ == "__main__":
    from command import run_script

    run_script(main)
