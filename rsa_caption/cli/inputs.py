"""The flags that say which photos `caption` and `check` work on."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from rsa_caption.cli.common import Files
from rsa_caption.errors import InputError

if TYPE_CHECKING:
    from rsa_caption.datasets.groups import Group
    from rsa_caption.datasets.photo_table import TableSource

SourceOption = partial(Option, rich_help_panel="Reading folders and tables")

Photos = Annotated[list[str] | None, Files(help="Images and folders, which form one group.")]
Recursive = Annotated[bool, Option("--recursive", help="Read subfolders too.")]
Groups = Annotated[
    Path | None,
    Option(metavar="FILE", help="Read the photos from a table or a shop's export, not from INPUT."),
]
GroupByFolder = Annotated[
    bool, SourceOption("--group-by-folder", help="Read subfolders too, each as its own group.")
]
Exclude = Annotated[
    list[str] | None,
    SourceOption(metavar="PATTERN", help="Skip files and folders with such a name. Repeatable."),
]
ImageColumn = Annotated[
    list[str] | None, SourceOption(metavar="NAME", help="The table's column of photos. Repeatable.")
]
GroupColumn = Annotated[
    str | None, SourceOption(metavar="NAME", help="Rows that agree in this column form a group.")
]
ImageRoot = Annotated[
    Path | None,
    SourceOption(metavar="DIR", help="Where the table's paths start. [default: its folder]"),
]
Where = Annotated[
    list[str] | None,
    SourceOption(
        metavar="COLUMN=PATTERN", help="Keep the rows that match; != drops them. Repeatable."
    ),
]
TABLE_FLAGS = ("image_column", "group_column", "image_root", "where", "text_column")


def read_inputs(arguments: Mapping[str, Any]) -> tuple[list["Group"], "TableSource | None"]:
    """The groups that a command's arguments name, and their file if they have one."""
    from rsa_caption.datasets.folders import group_of_inputs, groups_of_folders
    from rsa_caption.datasets.groups import groups_of
    from rsa_caption.datasets.photo_table import TableSource

    if bool(arguments["inputs"]) == bool(arguments["groups"]):
        raise InputError("give either images and folders, or --groups FILE")
    if arguments["inputs"]:
        if any(arguments[flag] for flag in TABLE_FLAGS):
            raise InputError("columns, --where and --image-root are for a table: add --groups FILE")
        given = [*arguments["inputs"], *(arguments.get("target") or [])]
        exclude = arguments["exclude"] or []
        if arguments["group_by_folder"]:
            return groups_of_folders(given, exclude), None
        return [group_of_inputs(given, arguments["recursive"], exclude)], None

    if arguments["recursive"] or arguments["group_by_folder"]:
        raise InputError("--recursive and --group-by-folder read folders, not a --groups file")
    if arguments["exclude"]:
        raise InputError("--exclude is for folders: leave out a table's rows with --where")
    root = arguments["image_root"]
    if root and not root.is_dir():
        raise InputError(f"--image-root {root} is not a folder")
    table = TableSource(
        arguments["groups"],
        image_columns=tuple(arguments["image_column"] or ()),
        group_column=arguments["group_column"],
        image_root=root,
        where=tuple(arguments["where"] or ()),
        text_columns=tuple(arguments["text_column"] or ()),
        cache_dir=arguments["cache_dir"],
    )
    return groups_of(table), table
