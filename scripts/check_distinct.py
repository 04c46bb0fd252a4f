"""How far `distinct` can be trusted, on Flickr8k, with SigLIP as the outside listener."""

import io
import itertools
import random
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, NamedTuple

import typer
from PIL import Image

from rsa_caption import Caption, Captioner, load
from rsa_caption.cli.common import DEFAULT_CACHE, CacheDir, Device, Model
from rsa_caption.evaluation import clusters
from rsa_caption.evaluation.data import load_data
from rsa_caption.images.pictures import load_picture
from rsa_caption.listeners.loading import load_listener
from rsa_caption.speakers.abilities import embeddings_of

BINS = (0, 0.5, 0.7, 0.9, 1.01)  # edges, for the caption's own probability


class Heard(NamedTuple):
    caption: Caption
    right: bool  # whether SigLIP picked its photo


def resaved(path: Path, draw: random.Random) -> Image.Image:
    """At 40 to 80% of its size, as a JPEG of quality 40 to 90."""
    picture = load_picture(path)
    share = draw.uniform(0.4, 0.8)
    small = picture.resize((round(picture.width * share), round(picture.height * share)))
    content = io.BytesIO()
    small.save(content, "JPEG", quality=draw.randint(40, 90))
    return Image.open(content)


def show(name: str, values: Iterable[bool]) -> None:
    """Print the share of the values that are true."""
    listed = list(values)
    share = listed.count(True) / len(listed) if listed else 0
    print(f"{name}: {share:.1%} of {len(listed)}", flush=True)


def copies(captioner: Captioner, groups: Sequence[Sequence[Path]]) -> None:
    """Groups of five different photos, each with a copy of its first."""
    draw = random.Random(0)
    found = [captioner.caption([*group, resaved(group[0], draw)]) for group in groups]
    show("copies marked as copies", (group[-1].reason == "copy" for group in found))
    show("the other photos distinct", (each.distinct for group in found for each in group[1:-1]))


def look_alikes(captioner: Captioner, groups: Sequence[Sequence[Path]], cache_dir: Path) -> None:
    """How often SigLIP picks the right photo, by what the model said of its own caption."""
    siglip = load_listener("siglip", captioner.encode(groups[0][:1]).device, None, cache_dir)
    heard = []
    for group in groups:
        captions = captioner.caption(group)
        whole_group = [range(len(group))] * len(group)
        scores = siglip.score(siglip.encode(group), whole_group, [each.text for each in captions])
        for target, caption in enumerate(captions):
            heard.append(Heard(caption, right=int(scores[target].argmax()) == target))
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
    images = list(load_data(data / "flickr8k", split).captions)
    at_random = clusters.at_random(images, size=5, seed=0)
    copies(captioner, clusters.first_different(at_random, count))
    embeddings = embeddings_of(captioner.speaker, captioner.encode(images))
    near = clusters.by_features(images, embeddings, size=10, seed=0)
    look_alikes(captioner, clusters.first_different(near, count), cache_dir)


if __name__ == "__main__":
    from command import run_script

    run_script(main)
