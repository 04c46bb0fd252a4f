"""Gives the scripts the command's logging, one-line errors and support for torchrun."""

import sys
from collections.abc import Callable

import typer

from rsa_caption.cli import run


def run_script(function: Callable[..., None]) -> None:
    """Run a script's main function as a command."""
    script = typer.Typer(
        add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
    )
    script.command()(function)
    run(script, None, sys.argv[0])
