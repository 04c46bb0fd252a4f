"""The one place that journals costly work, cuts it into chunks and shows its progress."""

import hashlib
import json
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Generic, NamedTuple, TypeVar, cast

from pydantic import TypeAdapter

from rsa_caption.decoding.trials import Trial
from rsa_caption.parallel import from_main_process, is_main_process, spread, world
from rsa_caption.pipeline.journal import Journal
from rsa_caption.progress import showing_progress

Item = TypeVar("Item")
Result = TypeVar("Result")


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
        result_type: What pydantic stores and restores a result as.
        uses_distractors: False if only a job's targets matter.
    """

    name: str
    settings: object
    work: Callable[[Sequence[Job]], Sequence[Result]]
    result_type: type[Result]
    uses_distractors: bool = True


class Runner:
    """Runs tasks on the images whose content hashes are `keys`, `chunk` jobs at a time."""

    def __init__(
        self,
        journal: Journal,
        keys: Sequence[str],
        chunk: int,
        progress: bool,
    ) -> None:
        self._journal = journal
        self._keys = keys
        self._chunk = from_main_process(chunk)  # it may go by a device's free memory
        self._round = self._chunk * world()[1]  # a chunk for each process
        self._progress = progress and is_main_process()

    def run(self, task: Task[Result], jobs: Sequence[Job]) -> list[Result]:
        """Each job's result. Only those that the journal lacks are computed.

        A job's images are first put in the order of `in_order`, and the work sees them so.
        """
        jobs = [job._replace(trial=self.in_order(job.trial)) for job in jobs]
        keys = [self._key(task, job) for job in jobs]
        adapter = _adapter(cast(Hashable, task.result_type))

        def work(chunks: Sequence[dict[str, Job]]) -> dict[str, Any]:
            (chunk,) = chunks
            results = task.work(list(chunk.values()))
            return dict(zip(chunk, map(adapter.dump_python, results), strict=True))

        chunks = self._missing(keys, jobs)
        missing = sum(map(len, chunks))
        self._journal.computed[task.name] += missing
        with showing_progress(task.name, missing, self._progress and missing > self._round) as bar:
            for _, results in spread(work, chunks, 1):
                self._journal.add(results)
                bar.update(len(results))
        return [adapter.validate_python(self._journal[key]) for key in keys]

    def in_rounds(self, name: str, items: Sequence[Item]) -> Iterator[list[Item]]:
        """The items in lists that give each process one chunk of jobs."""
        with showing_progress(name, len(items), self._progress) as bar:
            for first in range(0, len(items), self._round):
                some = list(items[first : first + self._round])
                yield some
                bar.update(len(some))

    def in_order(self, trial: Trial) -> Trial:
        """The trial with its images sorted by content, so that their given order plays no part."""
        key = self._keys.__getitem__
        targets = sorted(trial.targets, key=key)
        distractors = sorted(trial.distractors, key=key)
        return Trial(tuple(targets), tuple(distractors))

    def _key(self, task: Task[Any], job: Job) -> str:
        targets = [self._keys[image] for image in job.trial.targets]
        distractors = [self._keys[image] for image in job.trial.distractors]
        content = [task.settings, job.text, targets, distractors if task.uses_distractors else []]
        if job.prompt is not None:
            content.append(job.prompt)
        text = json.dumps(content, sort_keys=True, default=repr)
        return hashlib.sha256(text.encode()).hexdigest()[:24]

    def _missing(self, keys: Sequence[str], jobs: Sequence[Job]) -> list[dict[str, Job]]:
        """The jobs still to do, by key, in chunks that the number of processes does not change."""
        chunks: dict[int, dict[str, Job]] = {}
        seen = set()
        for position, (key, job) in enumerate(zip(keys, jobs, strict=True)):
            if key not in self._journal and key not in seen:
                seen.add(key)
                chunks.setdefault(position // self._chunk, {})[key] = job
        return list(chunks.values())


@cache
def _adapter(result_type: Any) -> TypeAdapter[Any]:
    return TypeAdapter(result_type)
