"""How often the checker takes a true caption for one that does not fit, and chat for a caption."""

import csv
from pathlib import Path
from typing import Annotated

import typer

from rsa_caption import load
from rsa_caption.cli.common import DEFAULT_CACHE, CacheDir, Device
from rsa_caption.pipeline.fit import are_graphics, fits
from rsa_caption.pipeline.run import Run

LABELS = Path(__file__).parents[1] / "docs/labels/pretrained"
NO_CAPTIONS = [
    "Please send the picture that I should describe.",
    "Of course!",
    "Error: the request could not be processed",
    "Leider kann ich dieses Bild nicht beschreiben.",
    "Aucune image n'est jointe à votre message.",
    "¡Hola! ¿En qué puedo ayudarte?",
    "Não posso ajudar com isso.",
    "画像が表示されていません。",
]


def main(
    data: Annotated[Path, typer.Argument(help="Holds the labelled photos, in any subfolders.")],
    labels: Annotated[Path, typer.Option(help="A folder of labelled captions.")] = LABELS,
    cache_dir: CacheDir = DEFAULT_CACHE,
    device: Device = "auto",
) -> None:
    """Print the counts, for the presets' checker."""
    paths = {path.name: path for path in data.rglob("*")}
    true = set()
    for table in labels.glob("*.csv"):
        with table.open(newline="", encoding="utf-8-sig") as file:
            rows = [row for row in csv.DictReader(file) if row.get("true") == "yes"]
        true |= {(paths[row["image"]], row["caption"]) for row in rows}
    photos = sorted({photo for photo, _ in true})

    # A served model has no encoder, so only the checker is loaded. No request is made.
    captioner = load("unused", server="http://127.0.0.1", cache_dir=cache_dir, device=device)
    run = Run(captioner.configured(), captioner.read(photos), groups=[])
    images = range(len(photos))
    for name, pairs in [
        ("true captions", [(photos.index(photo), text) for photo, text in sorted(true)]),
        ("replies that are no captions", [(n, text) for n in images for text in NO_CAPTIONS]),
    ]:
        found = fits(run, pairs)
        rejected = sum(not fit.is_description for fit in found)
        marked = sum(fit.is_description and fit.is_poor for fit in found)
        print(f"{len(pairs)} {name}: {rejected} rejected, and {marked} more marked")
    print(f"{len(photos)} photos: {sum(are_graphics(run, images))} taken for no photo")


if __name__ == "__main__":
    from command import run_script

    run_script(main)
