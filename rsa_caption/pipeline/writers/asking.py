"""Asking a speaker of whole captions about photos, several at a time."""

import logging
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from multiprocessing.pool import ThreadPool
from threading import Event

from PIL.Image import Image

from rsa_caption.errors import InputError
from rsa_caption.images.pictures import quiet_pillow, reading
from rsa_caption.options import MAX_BEAM
from rsa_caption.parallel import spread, world
from rsa_caption.pipeline.run import Run
from rsa_caption.pipeline.runner import Job, key_of
from rsa_caption.pipeline.writers.replies import said
from rsa_caption.pipeline.writers.stored_replies import StoredReplies
from rsa_caption.speakers.whole import LONGEST_SIDE, NoAnswer, Question, Reply, WholeSpeaker

THINKING_TOKENS = 3_000  # more for a model that reasons first
SEEDS = 2**31  # that every server takes
SECONDS_TO_NOTICE_CTRL_C = 0.1  # on Windows it cannot interrupt a wait for a lock or a socket

log = logging.getLogger(__name__)


@dataclass
class Answer:
    """All that the speaker said for one job.

    Attributes:
        replies: The greedy one, and then the samples.
        failure: Why there are no more of them.
        keys: Those under which the replies are stored.
        new: The replies that this run had to ask for, by key.
    """

    replies: list[Reply] = field(default_factory=list)
    failure: NoAnswer | None = None
    keys: list[str] = field(default_factory=list)
    new: dict[str, list[Reply]] = field(default_factory=dict)


def is_unfinished(reply: Reply) -> bool:
    """Whether the limit on tokens came while the model was still reasoning."""
    text = said(reply)
    return reply.truncated and not reply.refused and not 0 < len(text) < THINKING_TOKENS


class Asker:
    """Puts one run's questions. A job's trial holds its photo, and perhaps one rival to show."""

    def __init__(self, run: Run, speaker: WholeSpeaker) -> None:
        self.stored = StoredReplies(run, speaker.address)
        self._run = run
        self._speaker = speaker
        self._stopped = Event()
        self._spent_before = speaker.spent.copy()
        self._has_asked = False
        self._used: set[str] = set()  # the keys of answers

    def ask(self, jobs: Sequence[Job], samples: Sequence[int]) -> list[Answer]:
        """Each job's greedy reply, and so many samples. Under torchrun, the processes share."""
        rank, processes = world()
        pairs = list(zip(jobs, samples, strict=True))
        shares = spread(self._ask_side_by_side, pairs, math.ceil(len(pairs) / processes))
        answers = []
        for process, (_, (some, spent)) in enumerate(shares):
            answers += some
            if process != rank:
                self._speaker.spend(**spent)
                for key, replies in (item for answer in some for item in answer.new.items()):
                    self.stored.put(key, replies)
        self._has_asked |= bool(answers)
        self._used.update(key for answer in answers for key in answer.keys)
        return answers

    def report_cost(self) -> None:
        """Log what the run has spent, unless its first request ended it."""
        spent = self._speaker.spent - self._spent_before
        if spent["prompt_tokens"] or self._has_asked:
            log.info(
                f"{spent['requests']:,} request(s), with {spent['prompt_tokens']:,} prompt and "
                f"{spent['reply_tokens']:,} reply tokens; "
                f"{len(self._used - self.stored.new):,} answer(s) were stored already"
            )

    def _ask_side_by_side(
        self, pairs: Sequence[tuple[Job, int]]
    ) -> tuple[list[Answer], Counter[str]]:
        """The answers, and their cost. After an error, requests under way are still waited for."""
        before = self._speaker.spent.copy()
        if self._speaker.address:
            answers = self._ask_on_threads(pairs)
        else:
            answers = [self._ask_about(*pair) for pair in pairs]
        return answers, self._speaker.spent - before

    def _ask_on_threads(self, pairs: Sequence[tuple[Job, int]]) -> list[Answer]:
        """Ask on a `ThreadPool`. An executor's threads would hold the program up after Ctrl-C."""
        with quiet_pillow(), ThreadPool(min(self._speaker.concurrency, len(pairs))) as pool:
            try:
                answers = pool.starmap_async(self._ask_about, pairs, chunksize=1)
                while not answers.ready():
                    answers.wait(SECONDS_TO_NOTICE_CTRL_C)
            except KeyboardInterrupt:
                self._stopped.set()
                raise
        return answers.get()

    def _ask_about(self, job: Job, samples: int) -> Answer:
        """Put one job's questions in a row, so that a server can reuse its work on the picture."""
        options = self._run.options
        answer = Answer()
        pictures: list[Image] = []  # read for the first question that has no stored answer
        question = Question(pictures=pictures, prompt=job.prompt, max_tokens=options.max_length)
        attempt = 0  # an earlier release numbered its attempts at a photo, and the last one counts
        while self.stored.get(self._key(job, question, attempt + 1)):
            attempt += 1

        def replies_to(question: Question) -> list[Reply]:
            key = self._key(job, question, attempt)
            replies = self.stored.get(key)
            if not replies:
                if self._stopped.is_set():
                    raise NoAnswer("the run has stopped")
                pictures[:] = pictures or map(self._picture, job.trial.images)
                replies = self._speaker.answer(question) or [Reply("")]
                answer.new[key] = replies
                self.stored.put(key, replies)
            answer.keys.append(key)
            return replies[: question.count]

        try:
            while len(answer.replies) <= samples:
                if answer.replies:  # a server that ignores `n` is asked for the rest
                    seed = (options.seed * MAX_BEAM + len(answer.replies)) % SEEDS
                    question = replace(question, count=1 + samples - len(answer.replies), seed=seed)
                replies = replies_to(question)
                has_had_room = question.max_tokens > options.max_length
                if not has_had_room and any(map(self._lacks_room, replies)):
                    question = replace(question, max_tokens=options.max_length + THINKING_TOKENS)
                    replies = replies_to(question)
                answer.replies += replies
                if is_unfinished(answer.replies[0]):  # samples would cost as much, for nothing
                    break
        except NoAnswer as error:
            answer.failure = error.with_traceback(None)
        except Exception:
            self._stopped.set()
            raise
        return answer

    def _lacks_room(self, reply: Reply) -> bool:
        """Whether reasoning may have cut the reply short. Only a long JSON field shows it did not.

        Reasoning may have no marks, or be hidden and leave room for only the first few words.
        """
        text = said(reply)
        is_a_long_field = text.startswith("{") and len(text) > 2 * self._run.options.max_length
        may_hide_it = self._speaker.may_reason and not is_a_long_field
        return reply.truncated and not reply.refused and (may_hide_it or not text)

    def _key(self, job: Job, question: Question, attempt: int) -> str:
        """The key of an answer. Paid answers are found by it, so it must never change."""
        images = [self._run.images.keys[image] for image in job.trial.images]
        asked = [images, job.prompt, question.max_tokens, question.count, question.seed, attempt]
        return key_of(["answer", 1, [self._speaker.digest, self._speaker.precision], asked])

    def _picture(self, image: int) -> Image:
        try:
            with reading(self._run.images.sources[image], LONGEST_SIDE) as shown:
                return self._speaker.encoder.shrink(shown.picture)
        except InputError as error:  # the file has changed since the run began
            raise NoAnswer(str(error)) from None
