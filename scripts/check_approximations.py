"""What the default approximations cost against --exact, in SigLIP's accuracy and in truth.

Every dev photo is the target twice: against its nine nearest by features, and by captions.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, NamedTuple

import torch
import typer
from torch import Tensor

from rsa_caption import Captioner, decode, load
from rsa_caption.cli.common import DEFAULT_CACHE, CacheDir, Device
from rsa_caption.devices import choose_device
from rsa_caption.evaluation.clusters import by_caption
from rsa_caption.evaluation.data import load_data
from rsa_caption.evaluation.objects import objects_named
from rsa_caption.features.neighbours import nearest
from rsa_caption.listeners.loading import load_listener
from rsa_caption.listeners.protocol import Listener
from rsa_caption.options import DEFAULT_DISTRACTORS
from rsa_caption.speakers.abilities import embeddings_of

References = Mapping[Path, Sequence[str]]  # each photo's captions by people


class Outcome(NamedTuple):
    captions: list[str]
    accuracy: Tensor  # [trial]: 100 where the listener picks the target, and otherwise 0
    unsupported: Tensor  # [trial]: 100 where the caption names an object that no reference does


def trials_for(captioner: Captioner, references: References) -> list[list[int]]:
    """Each image followed by its nearest neighbours, and then by those with like captions."""
    images = list(references)
    embeddings = embeddings_of(captioner.speaker, captioner.encode(images))
    neighbours = nearest(embeddings, range(len(images)), DEFAULT_DISTRACTORS)
    by_features = [[target, *others] for target, others in enumerate(neighbours)]
    index = {image: n for n, image in enumerate(images)}
    clusters = by_caption(references, size=10, seed=0)
    return by_features + [[index[image] for image in cluster] for cluster in clusters]


def play(
    captioner: Captioner, listener: Listener, references: References, trials: list[list[int]]
) -> Outcome:
    """Caption each trial's first image, and let the listener pick."""
    images = list(references)
    found = decode(captioner.speaker, captioner.encode(images), trials, captioner.options)
    captions = [best.text for (best,) in found]
    scores = torch.stack(listener.score(listener.encode(images), trials, captions))
    unsupported = [
        bool(objects_named([caption]) - objects_named(references[images[trial[0]]]))
        for caption, trial in zip(captions, trials, strict=True)
    ]
    return Outcome(captions, 100.0 * (scores.argmax(dim=1) == 0), 100.0 * torch.tensor(unsupported))


def pooled(outcomes: Sequence[Outcome]) -> Outcome:
    captions = [caption for each in outcomes for caption in each.captions]
    accuracy = torch.cat([each.accuracy for each in outcomes])
    return Outcome(captions, accuracy, torch.cat([each.unsupported for each in outcomes]))


def paired_change(before: Tensor, after: Tensor) -> str:
    """The mean, with its 95% interval."""
    change = after - before
    return f"{change.mean():+.1f} ± {1.96 * change.std() / len(change) ** 0.5:.1f}"


def summary(exact: Outcome, approximate: Outcome) -> str:
    same = [a for a, b in zip(exact.captions, approximate.captions, strict=True) if a == b]
    return (
        f"exact {exact.accuracy.mean():.1f}, approximate {approximate.accuracy.mean():.1f}, "
        f"change {paired_change(exact.accuracy, approximate.accuracy)}; "
        f"{len(same)} of {len(exact.captions)} the same; "
        f"unsupported {paired_change(exact.unsupported, approximate.unsupported)}"
    )


def main(
    data: Annotated[Path, typer.Argument(help="The folder that holds flickr8k/.")],
    cache_dir: CacheDir = DEFAULT_CACHE,
    device: Device = "auto",
    model: Annotated[list[str] | None, typer.Option(help="[default: char and word]")] = None,
    also: Annotated[list[Path] | None, typer.Option(help="Another set of dev captions.")] = None,
) -> None:
    """Print each model's accuracy with and without --exact, and the paired differences."""
    paths = [data / "flickr8k", *(also or [])]
    dev_sets = {path: load_data(path, "dev").captions for path in paths}
    siglip = load_listener("siglip", choose_device(device), None, cache_dir)
    for name in model or ("char", "word"):
        exact = load(name, device=device, cache_dir=cache_dir, exact=True)
        approximate = load(name, device=device, cache_dir=cache_dir)
        before, after = [], []
        for path, references in dev_sets.items():
            trials = trials_for(exact, references)
            before.append(play(exact, siglip, references, trials))
            after.append(play(approximate, siglip, references, trials))
            if also:
                print(f"{name} on {path.name}: {summary(before[-1], after[-1])}", flush=True)
        print(f"{name}: {summary(pooled(before), pooled(after))}", flush=True)


if __name__ == "__main__":
    from command import run_script

    run_script(main)
