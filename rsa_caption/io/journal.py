"""A file of finished work, from which a stopped evaluation or training run goes on."""

import json
import os
from collections import UserDict
from pathlib import Path
from typing import Any

from rsa_caption.errors import check_version
from rsa_caption.io.files import naming

VERSION = 2  # version 1 held only work that is free to do again, and is passed over


class Journal(UserDict[str, Any]):
    """JSON values by key. Each change is appended to the file as one line; null deletes a key.

    A line that a kill or a full disk cut short is passed over.
    """

    def __init__(self, path: Path) -> None:
        self.data = {}
        self._path = path
        for line in path.read_bytes().splitlines() if path.exists() else []:
            try:
                record = json.loads(line)
                version, results = record["version"], dict(record["results"])
            except (ValueError, KeyError, TypeError):
                continue
            check_version(str(path), version, VERSION)
            if version == VERSION:
                self.data |= results
        self.data = {key: value for key, value in self.data.items() if value is not None}

    def update(self, results: Any = (), /, **more: Any) -> None:
        """Keep several results. They are on the disk when this returns."""
        results = dict(results, **more)
        line = json.dumps({"version": VERSION, "results": results})
        with naming(self._path), self._path.open("ab") as file:
            file.write(b"\n" + line.encode())  # the line break closes any line that was cut short
            file.flush()
            os.fsync(file.fileno())
        self.data |= results

    def __setitem__(self, key: str, value: Any) -> None:
        self.update({key: value})

    def __delitem__(self, key: str) -> None:
        self[key] = None
        del self.data[key]
