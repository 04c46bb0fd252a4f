"""Write docs/commands.md, the reference of commands and flags, from the command's own help."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import typer.main

from rsa_caption.cli import app
from rsa_caption.cli.help import ARGUMENTS, COMMON

PAGE = Path(__file__).parents[1] / "docs" / "commands.md"
FLAG = re.compile(r"--[a-z-]+")
INTRODUCTION = """\
# Commands and flags

`rsa-caption COMMAND -h` shows examples and flags, and `rsa-caption --version` shows the version.
`python scripts/write_commands.py` writes this page from that help. A flag that several commands
share is described once."""


def reference() -> str:
    """The page. It starts with `caption`, whose flags the other commands borrow."""
    program: Any = typer.main.get_command(app)
    described: dict[tuple[str, str], str] = {}
    paragraphs = [INTRODUCTION]
    for name in dict.fromkeys(["caption", *program.commands]):
        paragraphs += _paragraphs(program.commands[name], described)
    return "\n\n".join(paragraphs) + "\n"


def _paragraphs(command: Any, described: dict[tuple[str, str], str]) -> Iterator[str]:
    """`described` has the command that first took each flag with each description."""
    sections = command.sections(typer.Context(command))
    arguments = [name for name, _ in sections.get(ARGUMENTS, [])]
    usage = " ".join(["rsa-caption", command.name, *arguments])
    yield f"## {command.name}"
    yield f"`{usage}`: {command.help.splitlines()[0]}"
    borrowed: dict[str, list[str]] = {}
    for heading, rows in sections.items():
        own = []
        for name, description in rows:
            flag = name.removeprefix("-o, ").split()[0]
            first = described.setdefault((flag, description), command.name)
            if first == command.name:
                own.append(f"- `{name.replace(' / ', '/')}`: {_plain(description)}")
            else:
                borrowed.setdefault(first, []).append(f"`{flag}`")
        if own and heading not in (ARGUMENTS, COMMON):
            yield f"### {heading}"
        if own:
            yield "\n".join(own)
    for first, flags in borrowed.items():
        yield f"As for [{first}](#{first}): {', '.join(flags)}."


def _plain(description: str) -> str:
    """The description as Markdown, where square brackets make a link and flags are code."""
    return FLAG.sub(r"`\g<0>`", description).replace("[", "(").replace("]", ")")


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
