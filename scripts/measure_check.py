"""How often `check` passes a product's own name, and finds the name of another product."""

import csv
import random
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from rsa_caption.cli.common import DEFAULT_CACHE, CacheDir, Device
from rsa_caption.collection import verdicts
from rsa_caption.datasets.groups import Member, make_group
from rsa_caption.devices import choose_device
from rsa_caption.listeners.loading import load_listener
from rsa_caption.options import DEFAULT_DISTRACTORS
from rsa_caption.pipeline.reasons import DOES_NOT_FIT, FITS_A_RIVAL, SAME_CAPTION
from rsa_caption.presets import CHECKER

SWAPS = 10  # for each photo


def main(
    data: Annotated[Path, Argument(help="The folder that holds shop/.")],
    split: Annotated[str, Option(help="dev, to choose the bounds, or test.")] = "test",
    least_fit: Annotated[float, Option(help="A bound to try.")] = verdicts.LEAST_FIT,
    rival_lead: Annotated[float, Option(help="A bound to try.")] = verdicts.RIVAL_LEAD,
    cache_dir: CacheDir = DEFAULT_CACHE,
    device: Device = "auto",
) -> None:
    """Print the share of names that get each finding. The photos are one group."""
    verdicts.LEAST_FIT, verdicts.RIVAL_LEAD = least_fit, rival_lead
    with (data / "shop/products.csv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row["split"] == split]
    group = make_group(1, (Member(row["image"], data / "shop" / row["image"]) for row in rows))
    checker = load_listener(CHECKER, choose_device(device), None, cache_dir)
    draw = random.Random(0)

    def swaps(row: dict[str, str], is_same_type: bool) -> list[str]:
        others = [each for each in rows if each["name"].lower() != row["name"].lower()]
        names = [each["name"] for each in others if (each["type"] == row["type"]) == is_same_type]
        return draw.choices(names, k=SWAPS) if names else []

    kinds = {
        "own name": [[row["name"]] for row in rows],
        "another type's": [swaps(row, False) for row in rows],
        "the same type's": [swaps(row, True) for row in rows],
    }
    for kind, names in kinds.items():
        pairs = zip(group.members, names, strict=True)
        texts = [
            verdicts.Text(0, each.identity, each.name, name) for each, its in pairs for name in its
        ]
        records = verdicts.judge_texts([group], texts, checker, DEFAULT_DISTRACTORS, cache_dir, {})
        findings = [[DOES_NOT_FIT], [DOES_NOT_FIT, FITS_A_RIVAL]]
        if kind == "own name":  # a swap repeats names only because each is drawn many times
            findings += [[SAME_CAPTION], [DOES_NOT_FIT, SAME_CAPTION]]
        for reasons in findings:
            count = sum(not set(reasons).isdisjoint(record["review"]) for record in records)
            share = count / len(records)
            print(f"{kind}: {' or '.join(reasons)}: {count} of {len(records)}, {share:.1%}")


if __name__ == "__main__":
    from command import run_script

    run_script(main)
