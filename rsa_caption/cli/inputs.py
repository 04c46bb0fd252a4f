"""Reading the photos, and loading the model, that a command's flags name."""

import gc
import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from rsa_caption.cli.common import arguments_for
from rsa_caption.datasets.folders import group_of_inputs, groups_of_folders
from rsa_caption.datasets.groups import Group, groups_of
from rsa_caption.datasets.photo_table import TableSource
from rsa_caption.errors import InputError

if TYPE_CHECKING:
    from rsa_caption.pipeline.captioner import Captioner

TABLE_FLAGS = ("image_column", "group_column", "image_root", "where", "text_column")


def read_inputs(arguments: Mapping[str, Any]) -> tuple[list[Group], TableSource | None]:
    """The groups that a command's arguments name, and their file if they have one."""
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


def load_captioner(arguments: Mapping[str, Any]) -> "Captioner":
    """Call `load` with the flags that are named as its arguments are."""
    is_first_import = "torch" not in sys.modules
    gc.disable()  # the import makes many lasting objects, which need never be scanned
    try:
        from rsa_caption.pipeline.captioner import load
    finally:
        if is_first_import:
            gc.freeze()
        gc.enable()
    return load(**arguments_for(load, {**arguments, "model": arguments["model"] or None}))
