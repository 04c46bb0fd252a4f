"""How true, and how telling, a speaker's captions are on products, garments and everyday scenes.

Run it once with --sheets, fill in each set's sheets/labels.csv, and run it again with --labels.
"""

import csv
import itertools
import json
import random
import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer
from scipy.stats import binomtest

from rsa_caption import Captioner, Report, evaluate, load
from rsa_caption.cli.common import DEFAULT_CACHE, CacheDir, Device
from rsa_caption.errors import check_choice
from rsa_caption.evaluation.clusters import save_clusters
from rsa_caption.presets import DEFAULT_MODEL

SIZE = 6  # photos in a group
# The first test groups were read while the stages were designed, so no figure includes them.
SEEN_GROUPS = {"shop": 7, "colourways": 6, "coco256": 5}
GROUPS = {"shop": 29, "colourways": 10, "coco256": 5}
LABELLED_GROUPS = {"shop": 7, "colourways": 7, "coco256": 5}  # about a hundred photos in all

Groups = dict[str, list[Path]]


class TestData(NamedTuple):
    """What `evaluate` reads, and the groups to caption."""

    data: Path
    groups: Groups
    attribute: str | None = None


def dealt(by_kind: Mapping[str, list[Path]]) -> Groups:
    """Random groups of one kind, taking each kind in turn."""
    hands = []
    for kind, images in sorted(by_kind.items()):
        images = sorted(images)
        random.Random(0).shuffle(images)
        starts = range(0, len(images) - SIZE + 1, SIZE)
        hands.append([(f"{kind} {n // SIZE + 1}", images[n : n + SIZE]) for n in starts])
    return dict(group for turn in itertools.zip_longest(*hands) for group in turn if group)


def shop(folder: Path, split: str) -> TestData:
    """Products of one type."""
    by_type = defaultdict(list)
    for row in read_csv(folder / "products.csv"):
        if row["split"] == split:
            by_type[row["type"]].append(folder / row["image"])
    return TestData(folder / "products.csv", dealt(by_type), "colour")


def colourways(folder: Path, split: str, table: Path) -> TestData:
    """One garment in all its colours and views: men's for dev, and women's for test."""
    rows = {}
    for row in read_csv(folder / "products.csv"):
        if colour := re.search(r"color=(\w+)", row["additional_attributes"]):
            for name in filter(None, [row["base_image"], *row["additional_images"].split(",")]):
                rows[folder / "images" / name.lstrip("/")] = (row["name"], colour[1])
    photos = sorted((folder / "images" / ("m" if split == "dev" else "w")).rglob("*.jpg"))
    with table.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["image", "name", "colour"])
        writer.writerows([photo, *rows.get(photo, ("", ""))] for photo in photos)
    by_garment = defaultdict(list)
    for photo in photos:
        by_garment[photo.name.partition("-")[0]].append(photo)
    garments = sorted(by_garment)
    random.Random(0).shuffle(garments)
    return TestData(table, {garment: by_garment[garment] for garment in garments}, "colour")


def coco(folder: Path, split: str) -> TestData:
    """Photos whose largest object is of one supercategory."""
    path = folder / f"instances_{split}.json"
    content = json.loads(path.read_bytes())
    kinds = {category["id"]: category["supercategory"] for category in content["categories"]}
    by_area = sorted(content["annotations"], key=lambda box: box["bbox"][2] * box["bbox"][3])
    largest = {box["image_id"]: kinds[box["category_id"]] for box in by_area}
    by_kind = defaultdict(list)
    for image in content["images"]:
        if image["id"] in largest:
            by_kind[largest[image["id"]]].append(folder / "images" / image["file_name"])
    return TestData(path, dealt(by_kind))


def read_csv(path: Path) -> list[dict[str, Any]]:
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def count_labels(report: Report) -> Counter[tuple[str, str]]:
    """By method, how many captions are labelled, true, in review, and false and in review."""
    counts = Counter[tuple[str, str]]()
    for row in report.rows:
        for verdict, in_review in zip(row.verdicts, row.in_review, strict=False):
            if verdict is not None:
                counts[row.method, "labelled"] += 1
                counts[row.method, "true"] += verdict
                counts[row.method, "in review"] += in_review
                counts[row.method, "caught"] += in_review and not verdict
    return counts


def percent(count: float, total: int) -> str:
    """A share of so many photos, with Wilson's 95% interval. Ties make a count fractional."""
    low, high = binomtest(round(count), total).proportion_ci(method="wilson")
    return f"{100 * count / total:.0f} [{100 * low:.0f}, {100 * high:.0f}]"


def share(count: int, total: int) -> str:
    return f"{count} of {total}, {percent(count, total)} %" if total else "0 of 0"


def main(
    data: Annotated[Path, typer.Argument(help="Holds shop/, colourways/ and coco256/.")],
    output: Annotated[Path, typer.Option(help="A folder for each set is made here.")],
    preset: Annotated[str | None, typer.Option(help="[default: alt-text, if no --model]")] = None,
    model: Annotated[str | None, typer.Option(help="Alone, or as --preset's speaker.")] = None,
    only: Annotated[str | None, typer.Option(help="One set: shop, colourways or coco256.")] = None,
    split: str = "test",
    listener: Annotated[list[str] | None, typer.Option(help="[default: siglip]")] = None,
    labelled_only: Annotated[bool, typer.Option(help="Only the groups for labelling.")] = False,
    sheets: Annotated[bool, typer.Option(help="Write sheets of all the photos.")] = False,
    labels: Annotated[Path | None, typer.Option(help="A folder with SET.csv for each set.")] = None,
    exact: Annotated[bool, typer.Option(help="No approximations, but for the judge's.")] = False,
    cache_dir: CacheDir = DEFAULT_CACHE,
    device: Device = "auto",
) -> None:
    """Print each set's table and, given labels, the shares over all of them."""
    data = data.resolve()
    output.mkdir(parents=True, exist_ok=True)
    sets = {
        "shop": shop(data / "shop", split),
        "colourways": colourways(data / "colourways", split, output / "colourways.csv"),
        "coco256": coco(data / "coco256", split),
    }
    if only is not None:
        check_choice("only", only, tuple(sets))
        sets = {only: sets[only]}
    models: list[str | Captioner] = [model] if model else []
    if not model:
        preset = preset or "alt-text"
    if exact or (model and preset):
        speaker = model or DEFAULT_MODEL  # which a preset replaces with its own
        models = [load(speaker, preset=preset, device=device, cache_dir=cache_dir, exact=exact)]
    counts = Counter[tuple[str, str]]()
    for name, test in sets.items():
        first = SEEN_GROUPS[name] if split == "test" else 0
        count = LABELLED_GROUPS[name] if labelled_only else GROUPS[name]
        ids = list(test.groups)[first : first + count]
        clusters = [test.groups[each] for each in ids]
        save_clusters(clusters, ids, output / f"{name}.jsonl")
        report = evaluate(
            test.data,
            split=split,
            clusters=output / f"{name}.jsonl",
            models=models,
            presets=[preset] if preset and not models else [],
            listeners=listener or ["siglip"],
            attribute=test.attribute,
            sheets=sum(map(len, clusters)) if sheets else 0,
            truth=labels and labels / f"{name}.csv",
            output=output / name,
            cache_dir=cache_dir,
            device=device,
        )
        print(f"## {name}\n\n{report.to_markdown(all_scores=True)}", flush=True)
        counts += count_labels(report)
    for method in dict.fromkeys(method for method, _ in counts):
        total = counts[method, "labelled"]
        true = counts[method, "true"]
        print(f"{method}: true {share(true, total)}")
        print(f"  in review {share(counts[method, 'in review'], total)}")
        print(f"  of the false ones, in review {share(counts[method, 'caught'], total - true)}")


if __name__ == "__main__":
    from command import run_script

    run_script(main)
