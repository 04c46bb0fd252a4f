"""The layout of `--help`: a summary, examples, and then the flags or the commands in groups.

A command's docstring has the text, with the examples in a paragraph that starts with "Examples:".
A flag's group is its `rich_help_panel`. The flags that have none are the common ones.
"""

import re
from collections import defaultdict
from textwrap import dedent, fill, indent
from typing import Any

from typer.core import TyperCommand, TyperGroup

from rsa_caption.io.text import beside

Sections = dict[str, list[tuple[str, str]]]  # by heading, each name with its description

ARGUMENTS = "Arguments"
COMMON = "Common flags"
NAME_WIDTH = 24  # characters; a longer name gets a line of its own
TYPE_NAME = re.compile(r"<(?:list\[)?(\w+)\]?>")  # as Typer writes it, such as <list[int]>
NO_BREAK = "\N{NO-BREAK SPACE}"
PLACEHOLDERS = {"int": "N", "float": "X", "path": "PATH", "str": "TEXT"}


class Command(TyperCommand):
    """One of the commands."""

    def format_help(self, ctx: Any, formatter: Any) -> None:
        sections = self.sections(ctx)
        arguments = [name for name, _ in sections.get(ARGUMENTS, [])]
        _write_help(formatter, [ctx.command_path, *arguments], self.help or "", sections)

    def sections(self, ctx: Any) -> Sections:
        """The arguments, the common flags, and then the other groups in the order of their use."""
        sections: Sections = defaultdict(list, {ARGUMENTS: [], COMMON: []})
        parameters: list[Any] = self.params
        for each in parameters:
            if each.param_type_name == "argument":
                sections[ARGUMENTS].append((each.metavar or each.name.upper(), each.help))
            else:
                name, description = each.get_help_record(ctx)
                name = TYPE_NAME.sub(lambda kind: PLACEHOLDERS[kind[1].lower()], name)
                description = " ".join(description.split())
                sections[each.rich_help_panel or COMMON].append((name, description))
        return {heading: rows for heading, rows in sections.items() if rows}


class Commands(TyperGroup):
    """The program, which lists its commands."""

    def format_help(self, ctx: Any, formatter: Any) -> None:
        sections: Sections = defaultdict(list)
        commands: dict[str, Any] = dict(self.commands)
        for name, command in commands.items():
            sections[command.rich_help_panel].append((name, command.help.splitlines()[0]))
        sections["Flags"] = [
            ("-h, --help", "Show help. After a command, show its examples and flags."),
            ("--version", "Show the version."),
        ]
        _write_help(formatter, [ctx.command_path, "COMMAND"], self.help or "", sections)


def _write_help(formatter: Any, usage: list[str], docstring: str, sections: Sections) -> None:
    formatter.write(f"Usage: {' '.join(usage)} [FLAGS]\n")
    for paragraph in docstring.split("\n\n"):
        if paragraph.startswith("Examples:"):
            examples = dedent(paragraph.removeprefix("Examples:"))
            formatter.write(f"\nExamples:{indent(examples, '  ')}\n")
        else:
            formatter.write(f"\n{fill(paragraph, formatter.width, break_on_hyphens=False)}\n")

    # Every section has the same two columns.
    names = [name for rows in sections.values() for name, _ in rows]
    margin = min(max(map(len, names)), NAME_WIDTH) + 4
    for heading, rows in sections.items():
        formatter.write(f"\n{heading}:\n")
        for name, description in rows:
            text = description.replace("[default: ", f"[default:{NO_BREAK}")
            lines = beside(f"  {name}", [text], margin, formatter.width)
            formatter.write(lines.replace(NO_BREAK, " "))
