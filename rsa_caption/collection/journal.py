"""Work that is done, kept so that a later run need not do it again."""

import json
import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

from rsa_caption.errors import check_version
from rsa_caption.files import write_atomically
from rsa_caption.parallel import from_leader, spread

VERSION = 1

Job = TypeVar("Job")


class Journal:
    """Results by key, in memory and, given a path, in a file with one JSON line for each chunk.

    A line that a kill or a full disk cut short is passed over. The next run then meets the same
    chunk again, so it computes what an unbroken run would have, to the last digit.
    """

    def __init__(self, path: Path | None = None) -> None:
        self._path, self._used = path, dict[str, Any]()
        self._known: dict[str, Any] = from_leader(_read(path) if path else {})
        self.computed = Counter[str]()  # jobs that this run did, by the name of their kind

    def map(
        self,
        name: str,
        work: Callable[[Sequence[Job]], Sequence[Any]],
        jobs: Sequence[Job],
        keys: Sequence[str],
        chunk: int,
    ) -> Iterator[Any]:
        """Each job's result, in order and as soon as it is there. Results are JSON values."""
        missing = {key: job for key, job in zip(keys, jobs, strict=True) if key not in self._known}
        self.computed[name] += len(missing)
        chunks = spread(lambda some: work([missing[key] for key in some]), list(missing), chunk)
        for key in keys:
            if key not in self._known:
                self._add(dict(zip(*next(chunks), strict=True)))
            self._used[key] = self._known[key]
            yield self._used[key]

    def compact(self) -> None:
        """Forget what this run had no use for."""
        if self._path:
            write_atomically(self._path, _line(self._used))

    def _add(self, results: dict[str, Any]) -> None:
        self._known |= results
        if self._path:
            with self._path.open("ab") as file:
                file.write(_line(results))
                file.flush()
                os.fsync(file.fileno())


def _line(results: dict[str, Any]) -> bytes:
    """It starts with the line break, which closes any line that was cut short."""
    return b"\n" + json.dumps({"version": VERSION, "results": results}).encode()


def _read(path: Path) -> dict[str, Any]:
    known: dict[str, Any] = {}
    for line in path.read_bytes().splitlines() if path.exists() else []:
        try:
            record = json.loads(line)
            version, results = record["version"], dict(record["results"])
        except (ValueError, KeyError, TypeError):
            continue
        check_version(str(path), version, VERSION)
        known |= results
    return known
