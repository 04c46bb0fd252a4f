"""Where results go: a file, a pipe or standard output."""

import codecs
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from rsa_caption.errors import InputError, check_choice
from rsa_caption.images.paths import SUFFIXES
from rsa_caption.images.regions import identity, split_region
from rsa_caption.io.files import naming
from rsa_caption.io.text import printable_lines

STANDARD_OUTPUT = ("-", "/dev/stdout", "/dev/fd/1")
FORMAT_BY_SUFFIX = {".csv": "csv", ".tsv": "tsv", ".xlsx": "xlsx", ".json": "json", ".txt": "table"}


def choose_format(name: str | None, output: Path | None, choices: tuple[str, ...]) -> str:
    """The format that was asked for, or else the one that the output's name says."""
    if name is None:
        if output is None:
            return "table"
        by_name = FORMAT_BY_SUFFIX.get(output.suffix.lower(), "jsonl")
        return by_name if by_name in choices else "jsonl"
    format_ = name.lower()
    check_choice("--format", format_, choices)
    if format_ == "xlsx" and (output is None or is_terminal(output)):
        raise InputError("--format xlsx needs a file: add --output")
    return format_


def is_stream(output: Path) -> bool:
    """Whether it is standard output, a pipe or a device, which can only be written once."""
    return str(output) in STANDARD_OUTPUT or (output.exists() and not output.is_file())


def is_terminal(output: Path | None) -> bool:
    """Whether what is written there appears on a screen."""
    return (output is None or str(output) in STANDARD_OUTPUT) and sys.stdout.isatty()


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


def show(text: str, end: str = "\n") -> None:
    """Print at once. If that fails, as on a full disk, the error names standard output."""
    with naming("standard output"):
        print(text, end=end, flush=True)


def emit(content: bytes, output: Path | None, kind: str) -> None:
    """Write to standard output or a pipe, or else save a file as `ownership.save` does."""
    if output is None or str(output) in STANDARD_OUTPUT:
        if output is None:
            content = content.removeprefix(codecs.BOM_UTF8)
        if is_terminal(output):
            content = printable_lines(content.decode()).encode()
        with naming("standard output"):
            sys.stdout.buffer.write(content)
            sys.stdout.buffer.flush()
    elif is_stream(output):
        with naming(output):
            output.write_bytes(content)
    else:
        from rsa_caption.io.ownership import save  # `--help` need not wait for pydantic

        save(output, content, kind)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Refuse a second run on one file. The lock ends with its process."""
    target = Path(os.path.realpath(path))
    lock = FileLock(target.with_name(f".{target.name}.lock"), blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(f"another run is writing {path}") from None
    try:
        yield
    finally:
        lock.release()
        with suppress(OSError):
            Path(lock.lock_file).unlink()
