"""The `rsa-caption` command. Commands import torch only when they run, so `--help` is quick."""

import atexit
import gc
import io
import logging
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack, redirect_stdout
from typing import Annotated

import typer

from rsa_caption import __version__
from rsa_caption.cli import (
    benchmark,
    caption,
    catalogue,
    check,
    demo,
    evaluate,
    explain,
    export,
    game,
    listen,
    review,
    train,
    tuna,
)
from rsa_caption.cli.help import Command, Commands
from rsa_caption.errors import InputError
from rsa_caption.io.outputs import show
from rsa_caption.io.text import printable

GC_THRESHOLD = 20_000  # new objects between collections

COMMANDS: dict[str, list[Callable[..., None]]] = {
    "Captions for your photos": [
        demo.demo,
        caption.caption,
        check.check,
        review.review,
        export.export,
    ],
    "Research on captioning": [
        explain.explain,
        listen.listen,
        evaluate.evaluate,
        train.train,
        benchmark.benchmark,
    ],
    "Objects and attributes, without photos": [
        game.game,
        catalogue.select,
        catalogue.fit,
        tuna.tuna,
    ],
}

app = typer.Typer(
    cls=Commands,
    context_settings={"help_option_names": ["-h", "--help"]},
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for group, commands in COMMANDS.items():
    for command in commands:
        app.command(cls=Command, rich_help_panel=group)(command)


@app.callback(invoke_without_command=True)
def _program(
    context: typer.Context, version: Annotated[bool, typer.Option("--version")] = False
) -> None:
    """Write captions that tell an image apart from its look-alikes.

    Examples:
        rsa-caption demo
        rsa-caption caption photos/ --preset alt-text -o alt.csv
        rsa-caption review alt.csv
    """
    if version or context.invoked_subcommand is None:
        show(f"rsa-caption {__version__}" if version else context.get_help())
        raise typer.Exit


def main(args: Sequence[str] | None = None) -> None:
    """Run one of the commands."""
    if args is None:
        _collect_less_garbage()
    run(app, args, "rsa-caption")


def run(program: typer.Typer, args: Sequence[str] | None, name: str) -> None:
    """Run a program on `args`, or else on the command line's arguments.

    Bad input ends it with one line on standard error and exit status 2.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):  # a terminal may lack a name's characters
        sys.stdout.reconfigure(errors="backslashreplace")
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    logger = logging.getLogger("rsa_caption")
    handler = logging.StreamHandler()
    handler.setFormatter(_PrintableFormatter())
    logger.handlers = [handler]
    logger.setLevel(logging.INFO)
    try:
        with ExitStack() as stack:
            if "TORCHELASTIC_RUN_ID" in os.environ:
                _join_torchrun(stack, logger)
            # Typer would expand every argument on Windows, even a template or a pattern.
            status = program(args, prog_name=name, standalone_mode=False, windows_expand_args=False)
        sys.stdout.flush()
    except typer.TyperException as error:
        status = _refuse(error.format_message())
    except InputError as error:
        status = _refuse(str(error))
    except OSError as error:
        status = _refuse(_described(error))
    sys.exit(status or 0)


def _collect_less_garbage() -> None:
    """Torch's modules hold so many objects that scanning them is a fifth of a short run."""
    gc.set_threshold(GC_THRESHOLD)
    atexit.register(gc.freeze)  # Python would scan them all again as it exits


def _join_torchrun(stack: ExitStack, logger: logging.Logger) -> None:
    """Only the first process speaks, errors aside."""
    from rsa_caption.parallel import is_main_process, joined

    stack.enter_context(joined())
    if not is_main_process():
        logger.setLevel(logging.CRITICAL)
        stack.enter_context(redirect_stdout(io.TextIOWrapper(io.BytesIO())))


class _PrintableFormatter(logging.Formatter):
    """Every note is one line, whatever the names in it hold."""

    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))


def _described(error: OSError) -> str:
    try:
        sys.stdout.flush()
    except OSError:  # and Python would try again as it exits, with a traceback
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return f"{error.filename or 'standard output'}: {error.strerror}"
    return f"{error.filename}: {error.strerror}" if error.filename else str(error)


def _refuse(reason: str) -> int:
    print(f"error: {printable(reason)}", file=sys.stderr)
    return 2
