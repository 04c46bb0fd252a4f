"""What the default model's whole choice costs, beside the search of `char` with no lexicon.

Both start from features. Each photo is told from its nine nearest, so the distractors are alike.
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
from rsa_caption.datasets.groups import read_groups
from rsa_caption.features.neighbours import nearest
from rsa_caption.pipeline.context import GroupIndices
from rsa_caption.speakers.abilities import by_tokens, embeddings_of

LISTENER_ALONE = {  # the settings that suit `char` without a lexicon
    "lexicon_weight": 0,
    "alpha": 2,
    "final_alpha": 0.3,
    "beam": 5,
    "cutoff": 0.08,
    "repeat_penalty": 3,
}


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def main(
    groups: Annotated[Path, typer.Argument(help="A groups file. Its photos form one group.")],
    repeats: int = 3,
    cache_dir: CacheDir = DEFAULT_CACHE,
) -> None:
    """Print the median times, and their ratio."""
    paths = list(
        dict.fromkeys(each.path for group in read_groups(groups) for each in group.members)
    )
    everyone = list(range(len(paths)))
    default, char = load(cache_dir=cache_dir).configured(), load("char", cache_dir=cache_dir)
    whole_choice = partial(default.run, default.read(paths), [GroupIndices(everyone, everyone)])

    speaker, features = by_tokens(char.speaker, "searching"), char.encode(paths)
    neighbours = nearest(embeddings_of(speaker, features), everyone, 9)
    trials = [[target, *others] for target, others in enumerate(neighbours)]
    search = partial(decode, speaker, features, trials, char.options_with(**LISTENER_ALONE))

    turns = [(seconds(whole_choice), seconds(search)) for _ in range(repeats)]
    ours, baseline = (statistics.median(each) for each in zip(*turns, strict=True))
    print(f"{len(paths)} photos: {ours:.2f} s against {baseline:.2f} s, or {ours / baseline:.2f}")


if __name__ == "__main__":
    from command import run_script

    run_script(main)
