"""`rsa-caption train`."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from rsa_caption.cli.common import DEFAULT_CACHE, CacheDir, Device, EncoderFolder
from rsa_caption.errors import InputError
from rsa_caption.io.outputs import show
from rsa_caption.io.text import printable


def train(
    config: Annotated[
        Path, Argument(help="A TOML file, or a built-in config such as adapt or word.")
    ],
    data: Annotated[
        Path | None,
        Option(help="Your captioned photos, or where the config's data paths start."),
    ] = None,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="DIR", help="The run's folder. [default: runs/CONFIG]"),
    ] = None,
    encoder: EncoderFolder = None,
    cache_dir: CacheDir = DEFAULT_CACHE,
    device: Device = "auto",
) -> None:
    """Train a captioner, or adapt one to your photos.

    Examples:
        rsa-caption train adapt --data my-photos/
        rsa-caption train my-config.toml -o runs/first

    The same command resumes a run that was stopped.
    """
    from rsa_caption.cli.early import try_reading
    from rsa_caption.collection.migrate import has_old_files
    from rsa_caption.collection.output import Output
    from rsa_caption.datasets.captions import read_examples
    from rsa_caption.training.config import find_config, load_config

    found = find_config(config)
    if found != config and data is None:  # its paths would start from inside the package
        raise InputError(f"the config {config.stem} needs your captioned photos: add --data")
    settings = load_config(found, data)
    settings.encoder.folder = encoder or settings.encoder.folder
    output = output or settings.output or Path("runs", config.stem)
    for each in settings.data:
        if not each.path.exists():
            raise InputError(f"the data {each.path} does not exist: give its place with --data")
        if each.path.is_file():
            if has_old_files(each.path):  # opening the output gives it a store, with its photos
                Output(each.path).close()
            try_reading(partial(read_examples, each.path, each.images))

    from rsa_caption.devices import choose_device
    from rsa_caption.training import run

    checkpoint = run.train(settings, output, choose_device(device), cache_dir)
    show(printable(str(checkpoint)))
