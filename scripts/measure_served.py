"""How our choice among a server's captions compares with its greedy ones, on a shop's products.

Run it once, fill in the output's sheets/labels.csv, and run it again with --labels. The replies
are stored, so only the first run makes requests.
"""

from pathlib import Path
from typing import Annotated, Any

import typer
from measure_truth import SEEN_GROUPS, count_labels, share, shop

from rsa_caption import evaluate, load
from rsa_caption.cli.common import DEFAULT_CACHE, CacheDir, Concurrency, Device
from rsa_caption.evaluation.clusters import save_clusters

JUDGE = "siglip"


def main(
    data: Annotated[Path, typer.Argument(help="Holds shop/.")],
    server: Annotated[str, typer.Option(help="The endpoint's URL.")],
    model: Annotated[str, typer.Option(help="The model's name there.")],
    output: Annotated[Path, typer.Option(help="A folder for the results and the sheets.")],
    split: str = "test",
    count: Annotated[int, typer.Option(help="Groups of six photos.")] = 10,
    labels: Annotated[Path | None, typer.Option(help="The sheets' table, filled in.")] = None,
    concurrency: Concurrency = 1,
    cache_dir: CacheDir = DEFAULT_CACHE,
    device: Device = "auto",
) -> None:
    """Print the requests for each photo, the judge's errors and, given labels, the true shares."""
    test = shop(data.resolve() / "shop", split)
    first = SEEN_GROUPS["shop"] if split == "test" else 0
    ids = list(test.groups)[first : first + count]
    clusters = [test.groups[each] for each in ids]
    photos = sum(map(len, clusters))
    output.mkdir(parents=True, exist_ok=True)
    save_clusters(clusters, ids, output / "groups.jsonl")

    captioner = load(
        model, server=server, concurrency=concurrency, cache_dir=cache_dir, device=device
    )
    speaker: Any = captioner.speaker
    # Before `evaluate` asks for all greedy captions, so that the server's prompt cache serves.
    for cluster in clusters:
        captioner.caption(cluster)
    report = evaluate(
        test.data,
        split=split,
        clusters=output / "groups.jsonl",
        models=[captioner],
        listeners=[JUDGE],
        attribute=test.attribute,
        sheets=photos,
        truth=labels,
        output=output,
        cache_dir=cache_dir,
        device=device,
    )
    print(report.to_markdown(all_scores=True))

    print(f"{speaker.spent['requests'] / photos:.2f} requests a photo")
    counts = count_labels(report)
    for row in report.rows:
        errors = photos * (1 - row.scores[f"accuracy/{JUDGE}"].value / 100)
        true = share(counts[row.method, "true"], counts[row.method, "labelled"])
        print(f"{row.method}: {errors:.1f} errors of {JUDGE} in {photos}; true {true}")


if __name__ == "__main__":
    from command import run_script

    run_script(main)
