"""Fuzz a reader: nothing but InputError may come out of it. Needs `pip install atheris`.

    python scripts/fuzz_readers.py tables --seconds 200

The readers are tables, groups and regions. An input that fails is saved in the working folder.
"""

import logging
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import atheris  # type: ignore[import-not-found, import-untyped, unused-ignore]
from PIL import Image

with atheris.instrument_imports(include=["rsa_caption"]):
    from rsa_caption.datasets.groups import read_groups
    from rsa_caption.errors import InputError, check_choice
    from rsa_caption.images.regions import crop, identity, image_exists, split_region
    from rsa_caption.io.lists import parse_list
    from rsa_caption.io.tables import CAPTION_HEADINGS, IMAGE_HEADINGS, read_table
    from rsa_caption.io.workbooks import as_workbook

TABLE = 'Shop\n---\ngroup,image,caption\nbus,é\\a.jpg,"red,\n""tall"""\nBus.,\'@b.jpg,x\n'
LISTS = [
    TABLE.encode(),
    TABLE.replace(",", ";").encode("cp1252"),
    TABLE.replace(",", "\t").encode("utf-16"),
    '```\n|group|image|caption|\n|:---|---|---|\n|赤いシャツ|a.jpg#xywh=1,2,3,4|"a|'.encode(
        "cp932"
    ),
    as_workbook([["group", "image", "caption"], [1, "a.jpg", 2.5]]),
    rb'{"id": 1, "images": ["a.jpg", "\udce9\u00e9.jpg"], "version": 1}' + b'\n{"images": ["b"]}',
    rb'[{"id": "\ud83d\ude00", "images": ["../a.jpg#xywh=percent:0,0,50,50"]}]',
]
REGIONS = [b"a.jpg#xywh=1,2,30,40", b"a.jpg#XYWH=percent:0.5, 10,50,50", b"a/b#xywh=pixel:0,0,1,1"]
PICTURE = Image.new("RGB", (64, 48))


def fuzz_tables(content: bytes, folder: Path) -> None:
    file = parse_list(content, folder / "table")
    list(read_table(file, {"image": IMAGE_HEADINGS}, {"caption": CAPTION_HEADINGS}))


def fuzz_groups(content: bytes, folder: Path) -> None:
    (folder / "groups").write_bytes(content)
    read_groups(folder / "groups")


def fuzz_regions(content: bytes, folder: Path) -> None:
    # Neither a command line nor a groups file lets a null character through.
    name = content.replace(b"\0", b"").decode(errors="surrogateescape")
    identity(name)
    image_exists(name)
    region = split_region(name)[1]
    if region:
        crop(PICTURE, region)


READERS: dict[str, tuple[Callable[[bytes, Path], None], list[bytes]]] = {
    "tables": (fuzz_tables, LISTS),
    "groups": (fuzz_groups, LISTS),
    "regions": (fuzz_regions, REGIONS),
}


def main(reader: str, seconds: int = 200, seed: int = 1, longest: int = 6_000) -> None:
    """Fuzz one reader, with inputs of up to `longest` bytes."""
    check_choice("READER", reader, tuple(READERS))
    read, samples = READERS[reader]
    logging.disable()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        corpus = folder / "corpus"
        corpus.mkdir()
        for number, sample in enumerate(samples):
            (corpus / str(number)).write_bytes(sample)

        def one_input(content: bytes) -> None:
            with suppress(InputError):
                read(content, folder)

        flags = [
            f"-max_total_time={seconds}",
            f"-seed={seed}",
            f"-max_len={longest}",
            "-timeout=20",
        ]
        atheris.Setup([sys.argv[0], str(corpus), *flags], one_input)
        atheris.Fuzz()


if __name__ == "__main__":
    from command import run_script

    run_script(main)
