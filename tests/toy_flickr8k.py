"""A few drawings, laid out as Flickr8k is."""

import itertools

from tests.toys import drawing

SHIFTS = {"train": (0, 1, 2), "dev": (3, 4, 5), "test": (6, 7, 8)}


def write_flickr8k(data):
    """Make `data`/flickr8k with twelve drawings in each split, and give each split's names."""
    folder = data / "flickr8k"
    (folder / "images").mkdir(parents=True)
    names = {split: [] for split in SHIFTS}
    lines = []
    for split, shifts in SHIFTS.items():
        for colour, shape, shift in itertools.product(("red", "blue"), ("ball", "flag"), shifts):
            name = f"{colour}_{shape}_{shift}.png"
            drawing(colour, shape, shift).save(folder / "images" / name)
            names[split].append(name)
            lines += [f"{name}#0\tA {shape} .", f"{name}#1\tA {colour} {shape} ."]
        (folder / f"Flickr_8k.{split}Images.txt").write_text("\n".join(names[split]))
    (folder / "Flickr8k.token.txt").write_text("\n".join(lines))
    return names
