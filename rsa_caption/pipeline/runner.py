"""Running costly work: only what is not stored yet, in chunks that the processes share."""

import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, MutableMapping, Sequence
from typing import Any, NamedTuple, TypeVar

from pydantic import TypeAdapter

from rsa_caption.decoding.trials import Trial
from rsa_caption.parallel import from_main_process, is_main_process, spread, world
from rsa_caption.progress import showing_progress

Item = TypeVar("Item")
Result = TypeVar("Result")
# JSON values by key. A speaker's answer, which may have cost money, is a dict. No other value is.
Stored = MutableMapping[str, Any]

CAPTIONING = "captioning"  # the work that gives photos their first candidates


class Job(NamedTuple):
    """One piece of work: some images and, if needed, a text and a photo's own prompt."""

    trial: Trial
    text: str = ""
    prompt: str | None = None


def key_of(content: object) -> str:
    """Hash JSON values to a key. Stored answers are found by it, so it must not change."""
    text = json.dumps(content, sort_keys=True, default=repr)
    return hashlib.sha256(text.encode()).hexdigest()[:24]


class Runner:
    """Runs jobs on the images that `keys` name, `chunk` jobs at a time.

    Attributes:
        stored: The results. Only the main process need be given them, and the others get a copy.
        computed: How many jobs had no stored result, by the name of their work.
    """

    def __init__(
        self, stored: Stored | None, keys: Sequence[str], chunk: int, progress: bool
    ) -> None:
        self.stored = {} if stored is None else stored
        if world()[1] > 1:
            copy = from_main_process(dict(self.stored))
            self.stored = self.stored if is_main_process() else copy
        self.computed = Counter[str]()
        self._used: set[str] = set()
        self._keys = keys
        self._chunk = from_main_process(chunk)  # it may go by a device's free memory
        self._round = self._chunk * world()[1]  # a chunk for each process
        self._progress = progress and is_main_process()

    def run(
        self,
        name: str,
        settings: object,
        jobs: Sequence[Job],
        work: Callable[[Sequence[Job]], Sequence[Result]],
        result_type: type[Result],
    ) -> list[Result]:
        """Each job's result.

        Args:
            name: Labels the progress bar.
            settings: All that the results depend on beside the jobs, as JSON values.
            jobs: The work sees their images in the order of `in_order`.
            work: Gives a result for each of some jobs, which all have the same prompt.
            result_type: What pydantic stores and restores a result as. It may not be a dict.
        """
        jobs = [job._replace(trial=self.in_order(job.trial)) for job in jobs]
        keys = [self._key(settings, job) for job in jobs]
        self._used.update(keys)
        adapter = TypeAdapter(result_type)

        # A job's chunk goes by its position, so a resumed run computes the same last digits.
        results: dict[str, Any] = {}
        chunks: dict[int, dict[str, Job]] = defaultdict(dict)
        for position, (key, job) in enumerate(zip(keys, jobs, strict=True)):
            if key not in results:
                results[key] = self.stored.get(key)
                if results[key] is None:
                    chunks[position // self._chunk][key] = job

        def work_on(own_chunks: Sequence[dict[str, Job]]) -> dict[str, Any]:
            (chunk,) = own_chunks
            found: dict[str, Any] = {}
            for prompt in dict.fromkeys(job.prompt for job in chunk.values()):
                some = {key: job for key, job in chunk.items() if job.prompt == prompt}
                found |= zip(some, map(adapter.dump_python, work(list(some.values()))), strict=True)
            return found

        missing = sum(map(len, chunks.values()))
        self.computed[name] += missing
        with showing_progress(name, missing, self._progress and missing > self._round) as bar:
            for _, found in spread(work_on, list(chunks.values()), 1):
                self.stored.update(found)  # from now on a kill does not lose them
                results |= found
                bar.update(len(found))
        return [adapter.validate_python(results[key]) for key in keys]

    def in_rounds(self, name: str, items: Sequence[Item]) -> Iterator[list[Item]]:
        """The items in lists that give each process one chunk of jobs."""
        with showing_progress(name, len(items), self._progress) as bar:
            for first in range(0, len(items), self._round):
                some = list(items[first : first + self._round])
                yield some
                bar.update(len(some))

    def in_order(self, trial: Trial) -> Trial:
        """The trial with its images sorted by key, so that their given order plays no part."""
        return Trial(*(tuple(sorted(images, key=self._keys.__getitem__)) for images in trial))

    def stale(self) -> list[str]:
        """The keys of the results that this run did not use, and that are free to compute again."""
        unused = set(self.stored) - self._used
        return [key for key in unused if not isinstance(self.stored[key], dict)]

    def _key(self, settings: object, job: Job) -> str:
        targets, distractors = ([self._keys[image] for image in images] for images in job.trial)
        content = [settings, job.text, targets, distractors]
        return key_of(content if job.prompt is None else [*content, job.prompt])
