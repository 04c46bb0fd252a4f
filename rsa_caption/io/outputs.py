"""Where results go: a file, a pipe or standard output."""

import codecs
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from rsa_caption.errors import InputError
from rsa_caption.images.paths import SUFFIXES
from rsa_caption.images.regions import identity, split_region
from rsa_caption.io.files import write_atomically

STANDARD_OUTPUT = ("-", "/dev/stdout", "/dev/fd/1")


def is_stream(output: Path) -> bool:
    """Whether it is standard output, a pipe or a device, which can only be written once."""
    return str(output) in STANDARD_OUTPUT or (output.exists() and not output.is_file())


def check_output(flag: str, output: Path, inputs: Sequence[Path]) -> None:
    """Refuse, before any work, a file that cannot be written or would replace an input."""
    if output.is_dir():
        raise InputError(f"{flag} {output} is a folder: give a file name")
    taken = (identity(split_region(path)[0]) for path in inputs)
    if output.suffix.lower() in SUFFIXES or identity(output) in taken:
        raise InputError(f"{flag} {output} names a picture or an input: choose another file")
    output.parent.mkdir(parents=True, exist_ok=True)
    if not os.access(output if output.exists() else output.parent, os.W_OK):
        raise InputError(f"{flag} {output} cannot be written: permission denied")


def emit(content: bytes, output: Path | None) -> None:
    """Write to standard output or a pipe, or replace a file in one step."""
    if output is None or str(output) in STANDARD_OUTPUT:
        sys.stdout.buffer.write(content if output else content.removeprefix(codecs.BOM_UTF8))
        sys.stdout.buffer.flush()
    elif is_stream(output):
        output.write_bytes(content)
    else:
        write_atomically(output, content)
