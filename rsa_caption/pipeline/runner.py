"""Running costly work: only what the cache lacks, in chunks that the processes share."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from pydantic import TypeAdapter

from rsa_caption.decoding.trials import Trial
from rsa_caption.parallel import from_main_process, is_main_process, spread, world
from rsa_caption.pipeline.cache import Cache, key_of
from rsa_caption.progress import showing_progress

Item = TypeVar("Item")
Result = TypeVar("Result")

CAPTIONING = "captioning"  # the task that gives photos their first candidates


class Job(NamedTuple):
    """One piece of work: some images and, if needed, a text and a photo's own prompt."""

    trial: Trial
    text: str = ""
    prompt: str | None = None


@dataclass(frozen=True)
class Task(Generic[Result]):
    """A kind of costly work.

    Attributes:
        name: Labels the progress bar.
        settings: All that the results depend on beside the jobs, as JSON values.
        work: Gives a result for each job of a chunk.
        result_type: What pydantic stores and restores a result as. It may not be stored as a dict.
    """

    name: str
    settings: object
    work: Callable[[Sequence[Job]], Sequence[Result]]
    result_type: type[Result]


class Runner:
    """Runs tasks on the images that `keys` name, `chunk` jobs at a time.

    `computed` counts the jobs that the cache lacked, by the name of their task.
    """

    def __init__(self, cache: Cache, keys: Sequence[str], chunk: int, progress: bool) -> None:
        self.computed = Counter[str]()
        self._cache = cache
        self._keys = keys
        self._chunk = from_main_process(chunk)  # it may go by a device's free memory
        self._round = self._chunk * world()[1]  # a chunk for each process
        self._progress = progress and is_main_process()

    def run(self, task: Task[Result], jobs: Sequence[Job]) -> list[Result]:
        """Each job's result. The work sees a job's images in the order of `in_order`."""
        jobs = [job._replace(trial=self.in_order(job.trial)) for job in jobs]
        keys = [self._key(task, job) for job in jobs]
        adapter = TypeAdapter(task.result_type)

        # A job's chunk goes by its position, so a resumed run computes the same last digits.
        results: dict[str, Any] = {}
        chunks: dict[int, dict[str, Job]] = {}
        for position, (key, job) in enumerate(zip(keys, jobs, strict=True)):
            if key not in results:
                results[key] = self._cache.get(key)
                if results[key] is None:
                    chunks.setdefault(position // self._chunk, {})[key] = job

        def work(own_chunks: Sequence[dict[str, Job]]) -> dict[str, Any]:
            (chunk,) = own_chunks
            found = task.work(list(chunk.values()))
            return dict(zip(chunk, map(adapter.dump_python, found), strict=True))

        missing = sum(map(len, chunks.values()))
        self.computed[task.name] += missing
        with showing_progress(task.name, missing, self._progress and missing > self._round) as bar:
            for _, found in spread(work, list(chunks.values()), 1):
                self._cache.update(found)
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
        key = self._keys.__getitem__
        targets = sorted(trial.targets, key=key)
        distractors = sorted(trial.distractors, key=key)
        return Trial(tuple(targets), tuple(distractors))

    def _key(self, task: Task[Any], job: Job) -> str:
        targets = [self._keys[image] for image in job.trial.targets]
        distractors = [self._keys[image] for image in job.trial.distractors]
        content = [task.settings, job.text, targets, distractors]
        return key_of(content if job.prompt is None else [*content, job.prompt])
