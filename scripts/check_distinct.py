"""How far `distinct` can be trusted, on Flickr8k, with SigLIP as the outside listener."""

import io
import itertools
import random
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import fmean
from typing import Annotated

import typer
from PIL import Image

from rsa_caption import Captioner, load
from rsa_caption.cli import run_script
from rsa_caption.cli.common import DEFAULT_CACHE, CacheDir, Device, Model
from rsa_caption.datasets.references import load_references
from rsa_caption.evaluation import clusters
from rsa_caption.images.pictures import load_picture
from rsa_caption.listeners.loading import load_listener
from rsa_caption.speakers.abilities import embeddings_of, encoder_of

BINS = (0, 0.5, 0.7, 0.9, 1.01)


def resaved(path: Path, draw: random.Random) -> Image.Image:
    """At 40 to 80% of its size, as a JPEG of quality 40 to 90."""
    picture, share = load_picture(path), draw.uniform(0.4, 0.8)
    small = picture.resize((round(picture.width * share), round(picture.height * share)))
    small.save(content := io.BytesIO(), "JPEG", quality=draw.randint(40, 90))
    return Image.open(content)


def show(name: str, values: Iterable[bool]) -> None:
    listed = list(values)
    print(f"{name}: {fmean(listed or [0]):.1%} of {len(listed)}", flush=True)


def copies(captioner: Captioner, groups: Sequence[Sequence[Path]]) -> None:
    """Groups of five different photos, each with a copy of its first."""
    draw = random.Random(0)
    found = [captioner.caption([*group, resaved(group[0], draw)]) for group in groups]
    show("copies marked as copies", (group[-1].reason == "copy" for group in found))
    show("the other photos distinct", (each.distinct for group in found for each in group[1:-1]))


def look_alikes(captioner: Captioner, groups: Sequence[Sequence[Path]], cache_dir: Path) -> None:
    siglip, heard = (
        load_listener("siglip", encoder_of(captioner.speaker).device, None, cache_dir),
        [],
    )
    for group in groups:
        captions, everyone = captioner.caption(group), [range(len(group))] * len(group)
        scores = siglip.score(siglip.encode(group), everyone, [each.text for each in captions])
        heard += [(each, int(scores[n].argmax()) == n) for n, each in enumerate(captions)]
    show("SigLIP right, distinct", (right for each, right in heard if each.distinct))
    show("SigLIP right, the rest", (right for each, right in heard if not each.distinct))
    for low, high in itertools.pairwise(BINS):
        within = (right for each, right in heard if low <= each.probability < high)
        show(f"SigLIP right, probability from {low}", within)


def main(
    data: Annotated[Path, typer.Argument(help="The folder that holds flickr8k/.")],
    split: str = "test",
    model: Model = "char",
    count: Annotated[int, typer.Option(help="Groups of each kind.")] = 50,
    cache_dir: CacheDir = DEFAULT_CACHE,
    device: Device = "auto",
) -> None:
    """Print the shares for copies, for random groups of five, and for ten nearest neighbours."""
    captioner = load(model, device=device, cache_dir=cache_dir)
    images = list(load_references(data / "flickr8k", split, None).captions)
    copies(captioner, clusters.first_different(clusters.at_random(images, 5, 0), count))
    embeddings = embeddings_of(captioner.speaker, captioner.encode(images))
    near = clusters.by_features(images, embeddings, 10, 0)
    look_alikes(captioner, clusters.first_different(near, count), cache_dir)


if __name__ == "__main__":
    run_script(main)
