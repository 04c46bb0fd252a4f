"""Distilling S1 into S0: learn the captions that a model gives when it has a listener.

Each photo's distractors are its look-alikes among the training photos. The student then says what
usually sets such a photo apart, at the cost of a literal search.
"""

from collections.abc import Sequence
from pathlib import Path

from rsa_caption.decoding.decode import decode_trials
from rsa_caption.decoding.trials import Trial
from rsa_caption.features.neighbours import nearest
from rsa_caption.io.journal import Journal
from rsa_caption.options import Options
from rsa_caption.parallel import is_main_process
from rsa_caption.pipeline.cache import Cache
from rsa_caption.pipeline.runner import Job, Runner, Task
from rsa_caption.pipeline.signature import changed_options
from rsa_caption.speakers.lstm_speaker import LSTMSpeaker
from rsa_caption.training.corpus import Split

CHUNK = 100  # photos whose captions are kept at a time


def pragmatic_captions(
    teacher: LSTMSpeaker,
    options: Options,
    split: Split,
    images: list[int],
    look_alikes: int,
    journal: Path,
) -> Split:
    """The split with the teacher's caption of each of these images, in place of the references."""
    features = split.features.to(teacher.encoder.device)
    distractors = nearest(teacher.embed(features), images, look_alikes)
    pairs = zip(images, distractors, strict=True)
    jobs = [Job(Trial((image,), tuple(others))) for image, others in pairs]

    def search(some: Sequence[Job]) -> list[str]:
        found = decode_trials(teacher, features, [job.trial for job in some], options)
        return [hypotheses[0].text for hypotheses in found]

    kept = Cache(Journal(journal) if is_main_process() else None)
    keys = [digest or str(path) for digest, path in zip(split.digests, split.paths, strict=True)]
    task = Task("distilling", [teacher.digest, changed_options(options)], search, str)
    return split.with_captions(images, Runner(kept, keys, CHUNK, progress=True).run(task, jobs))
