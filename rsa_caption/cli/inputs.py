"""The flags that say which photos `caption` and `check` work on."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from rsa_caption.errors import InputError

if TYPE_CHECKING:
    from rsa_caption.datasets.groups import Group
    from rsa_caption.datasets.photo_table import TableSource

Photos = Annotated[
    list[str] | None, Argument(metavar="INPUT...", help="Images and folders, which form one group.")
]
Groups = Annotated[
    Path | None,
    Option(help="Many groups instead: JSON Lines, or a table with columns group and image."),
]
ImageColumn = Annotated[
    list[str] | None, Option(help="The column of --groups that names photos. May be repeated.")
]
GroupColumn = Annotated[
    str | None, Option(help="The column of --groups whose value makes a group.")
]
ImageRoot = Annotated[
    Path | None, Option(help="Where the paths in --groups start. [default: its folder]")
]
Where = Annotated[
    list[str] | None,
    Option(
        metavar="COLUMN=PATTERN", help="Keep only these rows, as in sku=*-M-*. May be repeated."
    ),
]
Recursive = Annotated[bool, Option("--recursive", help="Read subfolders too.")]
GroupByFolder = Annotated[
    bool, Option("--group-by-folder", help="Read subfolders too, each as a group of its own.")
]
Exclude = Annotated[
    list[str] | None,
    Option(metavar="PATTERN", help="Leave out files and subfolders of this name. May be repeated."),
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
