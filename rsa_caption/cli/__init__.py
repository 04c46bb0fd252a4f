"""The `rsa-caption` command. Commands import torch only when they run, so `--help` is quick."""

import io
import logging
import os
import sys
from collections.abc import Sequence

import typer

from rsa_caption.cli import caption, demo, evaluate, explain, listen, train
from rsa_caption.errors import InputError

app = typer.Typer(
    help="Write captions that tell an image apart from its look-alikes.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
COMMANDS = (
    caption.caption,
    demo.demo,
    listen.listen,
    explain.explain,
    evaluate.evaluate,
    train.train,
)
for command in COMMANDS:
    app.command()(command)


def main(args: Sequence[str] | None = None) -> None:
    """Run a command. Bad input ends it with one line on standard error and exit status 2."""
    args = sys.argv[1:] if args is None else args
    if isinstance(sys.stdout, io.TextIOWrapper):  # a terminal may lack a name's characters
        sys.stdout.reconfigure(errors="backslashreplace")
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    logger = logging.getLogger("rsa_caption")
    logger.handlers = [logging.StreamHandler()]
    logger.setLevel(logging.INFO)
    try:
        status = app(args or ["--help"], prog_name="rsa-caption", standalone_mode=False)
    except typer.TyperException as error:
        status = _refuse(error.format_message())
    except InputError as error:
        status = _refuse(str(error))
    except OSError as error:
        status = _refuse(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    sys.exit(status or 0)


def _refuse(reason: str) -> int:
    print(f"error: {reason}", file=sys.stderr)
    return 2
