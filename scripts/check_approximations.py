"""What the approximations cost: by SigLIP.

Every Flickr8k dev photo is the target twice: against its nine nearest by features, and by captions.
"""

from pathlib import Path
from typing import Annotated

import torch
import typer

from rsa_caption import decode, load
from rsa_caption.cli import run_script
from rsa_caption.cli.common import DEFAULT_CACHE, CacheDir, Device
from rsa_caption.datasets.references import load_references
from rsa_caption.devices import choose_device
from rsa_caption.evaluation.clusters import by_caption
from rsa_caption.features.neighbours import nearest
from rsa_caption.listeners.loading import load_listener
from rsa_caption.options import DEFAULT_DISTRACTORS
from rsa_caption.speakers.abilities import embeddings_of


def main(
    data: Annotated[Path, typer.Argument(help="The folder that holds flickr8k/.")],
    cache_dir: CacheDir = DEFAULT_CACHE,
    device: Device = "auto",
) -> None:
    """Print each model's accuracy with and without --exact, and the paired difference."""
    references = load_references(data / "flickr8k", "dev", None).captions
    images, row = list(references), {image: n for n, image in enumerate(references)}
    by_words = [[row[image] for image in cluster] for cluster in by_caption(references, 10, 0)]
    siglip = load_listener("siglip", choose_device(device), None, cache_dir)
    seen = siglip.encode(images)
    for model in ("char", "word"):
        trials, right, captions = list[list[int]](), [], []
        for exact in (True, False):
            captioner = load(model, device=device, cache_dir=cache_dir, exact=exact)
            features = captioner.encode(images)
            if exact:
                embeddings = embeddings_of(captioner.speaker, features)
                near = nearest(embeddings, range(len(images)), DEFAULT_DISTRACTORS)
                trials = [[n, *others] for n, others in enumerate(near)] + by_words
            found = decode(captioner.speaker, features, trials, captioner.options)
            captions.append([best.text for (best,) in found])
            scores = torch.stack(siglip.score(seen, trials, captions[-1]))
            right.append(100.0 * (scores.argmax(dim=1) == 0))
        change, same = right[1] - right[0], sum(a == b for a, b in zip(*captions, strict=True))
        print(
            f"{model}: exact {right[0].mean():.1f}, approximate "
            f"{right[1].mean():.1f}, change {change.mean():+.1f} "
            f"± {1.96 * change.std() / len(change) ** 0.5:.1f}; {same} of {len(change)} the same",
            flush=True,
        )


if __name__ == "__main__":
    run_script(main)
