"""Pictures that differ in one detail, each kind drawn from a seed."""

import io
import random

from PIL import Image, ImageDraw, ImageFont

STONES = ["#c0182c", "#1c3fb8", "#169c4c", "#7d2fb0", "#e8c21a", "#202020", "#f08ab4", "#6fd0e0"]


def saved_again(picture, scale=1.0, format_="JPEG", quality=75, resample=None):
    size = round(picture.width * scale), round(picture.height * scale)
    content = io.BytesIO()
    picture.resize(size, resample).save(content, format_, quality=quality)
    return Image.open(content).convert("RGB")


def invoice(seed):
    """One form, with another number and another total."""
    draw = random.Random(seed)
    page = Image.new("RGB", (827, 1169), "white")
    pen = ImageDraw.Draw(page)
    font = ImageFont.load_default(16)
    pen.rectangle([0, 0, 827, 90], "#203060")
    for line in range(8):
        pen.text((60, 260 + 40 * line), f"Item {line}: a ream of paper, 80 g", "black", font)
        pen.line([60, 288 + 40 * line, 767, 288 + 40 * line], "grey")
    pen.text((60, 140), f"Invoice {draw.randrange(1000, 9999)}", "black", font)
    pen.text((620, 620), f"Total {draw.randrange(100, 999)}.00", "black", font)
    return page


def chart(seed):
    """One thin, pale line under a dark heading."""
    draw = random.Random(seed)
    page = Image.new("RGB", (900, 600), "white")
    pen = ImageDraw.Draw(page)
    pen.rectangle([0, 0, 900, 50], "#202848")
    pen.line([(80 + 80 * n, draw.randrange(120, 540)) for n in range(10)], "#6fa8dc", 2)
    return page


def ring(seed, stone_width=0.03):
    """A gold ring whose stone is that share of the picture's width."""
    large = Image.new("RGB", (1200, 1200), "white")
    pen = ImageDraw.Draw(large)
    pen.ellipse([330, 400, 870, 940], outline="#c8a040", width=44)
    radius = 600 * stone_width
    for reach, colour in [(radius + 8, "#8a6a20"), (radius, STONES[seed % len(STONES)])]:
        pen.ellipse([600 - reach, 390 - reach, 600 + reach, 390 + reach], colour)
    return large.reduce(2)
