"""What the listener costs the search of `char`, and what the default model's whole choice costs.

Both start from the features of Flickr8k's dev photos. Each photo is told from its nine nearest.
"""

import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from rsa_caption import decode, load
from rsa_caption.cli.common import DEFAULT_CACHE, CacheDir
from rsa_caption.evaluation.data import load_data
from rsa_caption.features.neighbours import nearest
from rsa_caption.options import DEFAULT_DISTRACTORS
from rsa_caption.pipeline.plan import GroupIndices
from rsa_caption.speakers.abilities import embeddings_of

LISTENER_ALONE = {  # the settings that suit `char` without a lexicon
    "lexicon_weight": 0,
    "alpha": 2,
    "final_alpha": 0.3,
    "beam": 5,
    "cutoff": 0.08,
    "repeat_penalty": 3,
}
LOOK_ALIKES = 100  # that the default model captions, as one group


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def main(
    data: Annotated[Path, typer.Argument(help="The folder that holds flickr8k/.")],
    count: Annotated[int, typer.Option(min=2, help="How many photos.")] = 1_000,
    repeats: Annotated[int, typer.Option(min=1)] = 3,
    cache_dir: CacheDir = DEFAULT_CACHE,
) -> None:
    """Print the median times on the CPU, and the median of the turns' ratios."""
    photos = list(load_data(data / "flickr8k", "dev").captions)[:count]
    char = load("char", device="cpu", cache_dir=cache_dir)
    features = char.encode(photos)
    embeddings = embeddings_of(char.speaker, features)
    neighbours = nearest(embeddings, range(len(photos)), DEFAULT_DISTRACTORS)
    trials = [[target, *others] for target, others in enumerate(neighbours)]
    options = char.options_with(**LISTENER_ALONE)
    pragmatic = partial(decode, char.speaker, features, trials, options)
    literal = partial(decode, char.speaker, features, trials, options.baseline())

    default = load(device="cpu", cache_dir=cache_dir).configured()
    (alike,) = nearest(embeddings, [0], LOOK_ALIKES)
    everyone = list(range(len(alike)))
    images = default.read([photos[n] for n in alike])
    whole_choice = partial(default.run, images, [GroupIndices(everyone, everyone)])

    turns = [[seconds(work) for work in (pragmatic, literal, whole_choice)] for _ in range(repeats)]
    ours, baseline, choice = map(statistics.median, zip(*turns, strict=True))
    ratio = statistics.median(turn[0] / turn[1] for turn in turns)
    print(f"char, {len(photos)} photos: {ours:.2f} s against {baseline:.2f} s, or {ratio:.2f}")
    print(f"the default model, {len(alike)} photos: {1e3 * choice / len(alike):.1f} ms a photo")


if __name__ == "__main__":
    from command import run_script

    run_script(main)
