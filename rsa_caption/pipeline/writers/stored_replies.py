"""Where a speaker's replies are kept, since they may have cost money."""

import json
import logging
from contextlib import suppress
from threading import Lock

from pydantic import TypeAdapter

from rsa_caption.io.files import write_atomically
from rsa_caption.pipeline.run import Run
from rsa_caption.pipeline.runner import key_of
from rsa_caption.speakers.whole import Reply

REPLIES = TypeAdapter(list[Reply])

log = logging.getLogger(__name__)


class StoredReplies:
    """The replies to each question, by its key. Threads may share it.

    They are among the run's stored results, and also in the cache folder, a file each, so that any
    other output finds them.
    """

    def __init__(self, run: Run, address: str) -> None:
        cache_dir = run.captioner.cache_dir
        self._folder = cache_dir and cache_dir / "answers-v1" / key_of(address)
        self._stored = run.runner.stored
        self._ask_again = run.ask_again
        self.new: set[str] = set()  # the keys that this run has put
        self._lock = Lock()

    def get(self, key: str) -> list[Reply]:
        """There are none if the answer is missing or damaged, or is to be asked for again."""
        if self._ask_again and key not in self.new:
            return []
        with self._lock:
            answer = self._stored.get(key)
        with self._lock, suppress(OSError, ValueError, TypeError, KeyError):
            if answer is None and self._folder:
                answer = dict(json.loads((self._folder / key[:2] / key).read_bytes()))
                self._stored.update({key: answer})
            return REPLIES.validate_python((answer or {})["replies"])
        return []

    def put(self, key: str, replies: list[Reply]) -> None:
        """A folder that cannot be written does not end the run."""
        answer = {"replies": REPLIES.dump_python(replies)}
        with self._lock:
            self.new.add(key)
            self._stored.update({key: answer})
        if folder := self._folder:
            try:
                write_atomically(folder / key[:2] / key, json.dumps(answer).encode())
            except OSError as error:
                self._folder = None
                log.warning("replies are not cached: %s: %s", folder, error.strerror)

    def forget(self, key: str) -> None:
        """Delete an answer from both places, so that its question is put again."""
        self._stored.pop(key, None)
        if self._folder:
            with suppress(OSError):
                (self._folder / key[:2] / key).unlink()
