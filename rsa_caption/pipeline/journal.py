"""Finished work, kept so that a later run need not do it again."""

from collections import Counter
from collections.abc import MutableMapping
from typing import Any

from rsa_caption.parallel import from_main_process, is_main_process, world


class Journal:
    """The caller's mapping of results, which only the main process has."""

    def __init__(self, stored: MutableMapping[str, Any] | None = None) -> None:
        self._known = {} if stored is None else stored
        if world()[1] > 1:
            copy = from_main_process(dict(self._known))
            self._known = self._known if is_main_process() else copy
        self._used: set[str] = set()
        self.computed = Counter[str]()

    def __contains__(self, key: str) -> bool:
        return key in self._known

    def __getitem__(self, key: str) -> Any:
        self._used.add(key)
        return self._known[key]

    def add(self, results: dict[str, Any]) -> None:
        """Keep results."""
        self._known.update(results)

    def keep(self, key: str, result: Any) -> None:
        """Add one result, unless it is here already."""
        if self._known.get(key) != result:
            self.add({key: result})

    def stale(self) -> list[str]:
        """The keys of free work that this run had no use for."""
        unused = set(self._known) - self._used
        return [key for key in unused if not isinstance(self._known[key], dict)]
