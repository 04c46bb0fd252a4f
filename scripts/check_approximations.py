"""What the default approximations cost against --exact, in photos found by SigLIP and in truth.

Each dev photo is the target once, against its nine nearest. A caption that keeps its words changes
neither figure, so SigLIP hears only those that were reworded.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, NamedTuple

import torch
import typer
from torch import Tensor

from rsa_caption import Captioner, decode, load
from rsa_caption.cli.common import DEFAULT_CACHE, CacheDir, Device
from rsa_caption.devices import choose_device
from rsa_caption.evaluation.data import load_data
from rsa_caption.evaluation.objects import objects_named
from rsa_caption.features.neighbours import nearest
from rsa_caption.io.ownership import save
from rsa_caption.io.records import as_spreadsheet
from rsa_caption.listeners.loading import load_listener
from rsa_caption.listeners.protocol import Listener
from rsa_caption.options import DEFAULT_DISTRACTORS
from rsa_caption.speakers.abilities import embeddings_of

References = Mapping[Path, Sequence[str]]  # each photo's captions by people
Trials = list[list[int]]
ALL = "all defaults"


class Pair(NamedTuple):
    """A photo's two captions. Each change is in points, so it is -100, 0 or 100."""

    image: Path
    exact: str
    default: str
    found: int = 0  # the change in whether the listener picks the photo
    unsupported: int = 0  # the change in whether an object is named that no reference names


def captions_of(captioner: Captioner, features: Tensor, trials: Trials) -> list[str]:
    return [best.text for (best,) in decode(captioner.speaker, features, trials, captioner.options)]


def one_at_a_time(
    exact: Captioner, default: Captioner, features: Tensor, rounded: Tensor
) -> dict[str, tuple[Captioner, Tensor]]:
    """Each approximation by itself, and a control: the encoder's errors, with random signs."""
    signs = 2 * torch.randint(2, features.shape, generator=torch.Generator().manual_seed(0)) - 1
    return {
        "the encoder's": (exact, rounded),
        "noise of that size": (exact, features + signs.to(features) * (rounded - features)),
        "the LSTM's": (replace(default, options=exact.options), features),
        "drop_below": (replace(exact, options=default.options), features),
    }


def paired(
    listener: Listener, references: References, trials: Trials, exact: list[str], default: list[str]
) -> list[Pair]:
    """Each photo's pair of captions, judged if they differ."""
    photos = list(references)
    pairs = list(map(Pair, photos, exact, default))
    reworded = [n for n, pair in enumerate(pairs) if pair.exact != pair.default]
    if not reworded:
        return pairs
    features = listener.encode(photos)

    def judged(captions: list[str]) -> Tensor:
        said = [captions[n] for n in reworded]
        scores = listener.score(features, [trials[n] for n in reworded], said)
        found = [bool(each.argmax() == 0) for each in scores]
        unsupported = [
            bool(objects_named([captions[n]]) - objects_named(references[photos[n]]))
            for n in reworded
        ]
        return 100 * torch.tensor([found, unsupported]).T

    changes = (judged(default) - judged(exact)).tolist()
    for n, (found, unsupported) in zip(reworded, changes, strict=True):
        pairs[n] = pairs[n]._replace(found=found, unsupported=unsupported)
    return pairs


def with_interval(changes: Sequence[int]) -> str:
    """The mean, with its 95% interval."""
    spread, mean = torch.std_mean(torch.tensor(changes).float())
    return f"{mean:+.1f} ± {1.96 * spread / len(changes) ** 0.5:.1f}"


def summary(pairs: Sequence[Pair]) -> str:
    return (
        f"{sum(pair.exact != pair.default for pair in pairs)} of {len(pairs)} reworded; "
        f"found {with_interval([pair.found for pair in pairs])}; "
        f"unsupported {with_interval([pair.unsupported for pair in pairs])}"
    )


def main(
    data: Annotated[Path, typer.Argument(help="The folder that holds flickr8k/.")],
    cache_dir: CacheDir = DEFAULT_CACHE,
    device: Device = "auto",
    model: Annotated[list[str] | None, typer.Option(help="[default: char and word]")] = None,
    also: Annotated[list[Path] | None, typer.Option(help="Another set of dev captions.")] = None,
    count: Annotated[int, typer.Option(min=2, help="Most photos of each set.")] = 1_000,
    parts: Annotated[bool, typer.Option(help="Measure each approximation alone too.")] = False,
    output: Annotated[Path | None, typer.Option(help="A folder for the reworded pairs.")] = None,
) -> None:
    """Print the paired changes from --exact to the defaults, for each set and for all together."""
    dev_sets = {
        path: dict(list(load_data(path, "dev").captions.items())[:count])
        for path in [data / "flickr8k", *(also or [])]
    }
    siglip = load_listener("siglip", choose_device(device), None, cache_dir, exact=True)
    for name in model or ("char", "word"):
        exact = load(name, device=device, cache_dir=cache_dir, exact=True)
        default = load(name, device=device, cache_dir=cache_dir)
        pooled: dict[str, list[Pair]] = {}
        for path, references in dev_sets.items():
            features, rounded = exact.encode(list(references)), default.encode(list(references))
            embeddings = embeddings_of(exact.speaker, features)
            neighbours = nearest(embeddings, range(len(features)), DEFAULT_DISTRACTORS)
            trials = [[target, *others] for target, others in enumerate(neighbours)]
            exact_captions = captions_of(exact, features, trials)
            variants = one_at_a_time(exact, default, features, rounded) if parts else {}
            for variant, speaking in ({ALL: (default, rounded)} | variants).items():
                captions = captions_of(*speaking, trials)
                pairs = paired(siglip, references, trials, exact_captions, captions)
                pooled.setdefault(variant, []).extend(pairs)
                if also:
                    print(f"{name} on {path.name}, {variant}: {summary(pairs)}", flush=True)
        for variant, pairs in pooled.items():
            print(f"{name}, {variant}: {summary(pairs)}", flush=True)
        if output:
            save_reworded(pooled[ALL], output / f"{Path(name).stem}.csv")


def save_reworded(pairs: Sequence[Pair], path: Path) -> None:
    """Write the pairs that differ, so that their truth can be labelled."""
    rows = [
        {"image": str(pair.image), "exact": pair.exact, "default": pair.default}
        for pair in pairs
        if pair.exact != pair.default
    ]
    save(path, as_spreadsheet(rows, ["image", "exact", "default"], "csv"), "reworded captions")


if __name__ == "__main__":
    from command import run_script

    run_script(main)
