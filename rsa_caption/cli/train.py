"""`rsa-caption train`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from rsa_caption.cli.common import DEFAULT_CACHE, CacheDir, Device, EncoderFolder
from rsa_caption.io.outputs import show
from rsa_caption.io.text import printable


def train(
    config: Annotated[Path, Argument(help="A TOML file, such as configs/char.toml.")],
    data: Annotated[
        Path | None, Option(help="The folder that the config's data paths start from.")
    ] = None,
    output: Annotated[
        Path | None, Option(help="The run's folder. [default: the config's, or runs/NAME]")
    ] = None,
    encoder: EncoderFolder = None,
    cache_dir: CacheDir = DEFAULT_CACHE,
    device: Device = "auto",
) -> None:
    """Train a speaker, or adapt one. The same command resumes a run that was stopped."""
    from rsa_caption.devices import choose_device
    from rsa_caption.training import run
    from rsa_caption.training.config import load_config

    settings = load_config(config, data)
    settings.encoder.folder = encoder or settings.encoder.folder
    output = output or settings.output or Path("runs", config.stem)
    checkpoint = run.train(settings, output, choose_device(device), cache_dir)
    show(printable(str(checkpoint)))
