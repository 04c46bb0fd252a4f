"""The one cache of costly work: searches, scores and a server's answers."""

import hashlib
import json
import logging
from collections.abc import Mapping, MutableMapping
from contextlib import suppress
from pathlib import Path
from threading import Lock
from typing import Any

from rsa_caption.io.files import write_atomically
from rsa_caption.parallel import from_main_process, is_main_process, world

# JSON values by key. A speaker's answer, which may have cost money, is a dict. No other value is.
Stored = MutableMapping[str, Any]

log = logging.getLogger(__name__)


def key_of(content: object) -> str:
    """Hash JSON values to a cache key. Stored answers are found by it, so it must not change."""
    text = json.dumps(content, sort_keys=True, default=repr)
    return hashlib.sha256(text.encode()).hexdigest()[:24]


class Cache:
    """One run's view of the results in `stored`. Threads may share it.

    Args:
        stored: The caller's mapping, which only the main process need have.
        folder: Where answers are also kept, a file each, so that any other output finds them.
        ask_again: Ignore the answers that an earlier run stored.
    """

    def __init__(
        self, stored: Stored | None = None, folder: Path | None = None, ask_again: bool = False
    ) -> None:
        self._stored = {} if stored is None else stored
        if world()[1] > 1:
            copy = from_main_process(dict(self._stored))
            self._stored = self._stored if is_main_process() else copy
        self._folder = folder
        self._ask_again = ask_again
        self._used: set[str] = set()
        self._lock = Lock()

    def get(self, key: str) -> Any:
        """The stored result, or None."""
        with self._lock:
            self._used.add(key)
            return self._stored.get(key)

    def update(self, results: Mapping[str, Any]) -> None:
        """Store results. From then on a kill does not lose them."""
        with self._lock:
            self._used.update(results)
            self._stored.update(results)

    def get_answer(self, key: str) -> Any:
        """The stored answer, or None. The folder is searched too."""
        if self._ask_again and key not in self._used:
            return None
        answer = self.get(key)
        if answer is None and self._folder:
            with suppress(OSError, ValueError, TypeError):
                answer = dict(json.loads((self._folder / key[:2] / key).read_bytes()))
                self.update({key: answer})
        return answer

    def put_answer(self, key: str, answer: dict[str, Any]) -> None:
        """Store an answer in both places. A folder that cannot be written does not end the run."""
        self.update({key: answer})
        if folder := self._folder:
            try:
                write_atomically(folder / key[:2] / key, json.dumps(answer).encode())
            except OSError as error:
                self._folder = None
                log.warning("replies are not cached: %s: %s", folder, error.strerror)

    def forget_answer(self, key: str) -> None:
        """Delete an answer from both places, so that its question is put again."""
        self._stored.pop(key, None)
        if self._folder:
            with suppress(OSError):
                (self._folder / key[:2] / key).unlink()

    def stale(self) -> list[str]:
        """The keys of the results that this run did not use, and that are free to compute again."""
        unused = set(self._stored) - self._used
        return [key for key in unused if not isinstance(self._stored[key], dict)]
