"""What a preset's approximations cost against --exact, in photos found by SigLIP.

The photos are groups of six look-alikes from the dev splits of Flickr8k, COCO and the shop.
"""

from functools import partial
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer
from check_approximations import with_interval
from measure_truth import SIZE, shop

from rsa_caption import load
from rsa_caption.cli.common import DEFAULT_CACHE, CacheDir, Device, Int8
from rsa_caption.devices import choose_device
from rsa_caption.evaluation.clusters import by_caption
from rsa_caption.evaluation.data import load_data
from rsa_caption.io.records import as_spreadsheet
from rsa_caption.listeners.loading import load_listener

COLUMNS = ["set", "image", "exact", "default", "found by exact", "found by default"]


def main(
    data: Annotated[Path, typer.Argument(help="Holds flickr8k/, coco22k/ and shop/.")],
    output: Annotated[Path, typer.Option(help="A CSV file for each photo's two captions.")],
    count: Annotated[int, typer.Option(help="Groups of each set.")] = 10,
    preset: str = "alt-text",
    int8: Int8 = False,
    cache_dir: CacheDir = DEFAULT_CACHE,
    device: Device = "auto",
) -> None:
    """Print the paired change from --exact to the defaults, after each round of groups."""
    sets = {
        name: by_caption(load_data(data / name, "dev").captions, SIZE, seed=0)
        for name in ("flickr8k", "coco22k/captions_val.json")
    }
    sets["shop"] = iter(shop(data / "shop", "dev").groups.values())
    judge = load_listener("siglip", choose_device(device), None, cache_dir, exact=True)
    load_preset = partial(load, preset=preset, device=device, cache_dir=cache_dir)
    captioners = {"exact": load_preset(exact=True), "default": load_preset(int8=int8)}
    rows = []
    changes: dict[str, list[int]] = {name: [] for name in sets}
    for groups in islice(zip(*sets.values(), strict=False), count):
        for name, group in zip(sets, groups, strict=True):
            new: list[dict[str, object]] = [{"set": name, "image": str(each)} for each in group]
            found = {}
            for way, captioner in captioners.items():
                texts = [caption.text for caption in captioner.caption(group)]
                scores = judge.score(judge.encode(group), [range(SIZE)] * SIZE, texts)
                found[way] = [int(each.argmax() == n) for n, each in enumerate(scores)]
                for row, text, is_found in zip(new, texts, found[way], strict=True):
                    row |= {way: text, f"found by {way}": is_found}
            changes[name] += [100 * (b - a) for a, b in zip(*found.values(), strict=True)]
            rows += new
            print(f"{name}: {with_interval(changes[name])} on {len(changes[name])}", flush=True)
        output.write_bytes(as_spreadsheet(rows, COLUMNS, "csv"))


if __name__ == "__main__":
    from command import run_script

    run_script(main)
