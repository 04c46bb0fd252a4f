"""From groups' features to captions: choose distractors, search, and judge the result."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

from torch import Tensor
from tqdm import tqdm

from rsa_caption.collection.lookalikes import Task, plan_each, plan_together
from rsa_caption.decoding.decode import Scorer, decode
from rsa_caption.decoding.hypotheses import Hypothesis
from rsa_caption.decoding.likelihood import log_likelihoods
from rsa_caption.decoding.options import Options
from rsa_caption.decoding.trials import Trial
from rsa_caption.speakers.cnn_lstm import LSTMSpeaker

CHUNK = {"cpu": 60, "cuda": 1_000}  # targets between updates of the progress bar
MARGIN = math.log(2)  # a distinct caption is twice as likely of its image as of any distractor


class Description(NamedTuple):
    """What was found for one target."""

    hypotheses: list[Hypothesis]
    literal: str
    distractors: tuple[int, ...]
    distinct: bool


def describe(
    speaker: LSTMSpeaker,
    features: Tensor,
    tasks: Sequence[Task],
    distractors: int,
    options: Options,
    guide: Scorer | None = None,
    progress: bool = False,
) -> list[dict[int, Description]]:
    """For each group, its targets' descriptions by row. Groups share the search's batches."""
    plans = []
    for task in tasks:
        vectors = speaker.decoder.standardise(features[task.images])
        plan = plan_together if options.method == "issue" else plan_each
        plans.append(list(plan(task, vectors, distractors)))

    trials = [trial for plan in plans for trial, _ in plan]
    described: list[Description] = []
    size, hidden = CHUNK.get(features.device.type, 60), None if progress else True
    with tqdm(None, "captioning", len(trials), leave=False, unit="image", disable=hidden) as bar:
        for first in range(0, len(trials), size):
            chunk = trials[first : first + size]
            described += _describe_trials(speaker, features, chunk, options, guide)
            bar.update(len(chunk))

    remaining, groups = iter(described), []
    for planned in plans:
        found = list(islice(remaining, len(planned)))
        uses = Counter(description.hypotheses[0].text for description in found)
        group: dict[int, Description] = {}
        for (trial, has_copy), d in zip(planned, found, strict=True):
            distinct = d.distinct and not has_copy and uses[d.hypotheses[0].text] == 1
            group |= dict.fromkeys(trial.targets, d._replace(distinct=distinct))
        groups.append(group)
    return groups


def _describe_trials(
    speaker: LSTMSpeaker,
    features: Tensor,
    trials: list[Trial],
    options: Options,
    guide: Scorer | None,
) -> list[Description]:
    listed: list[list[int | Sequence[int]]] = [[t.targets, *t.distractors] for t in trials]
    found = literal = decode(speaker, features, listed, options, guide=guide)
    if options.method != "literal":
        literal = decode(speaker, features, listed, options.baseline())
    captions = [hypotheses[0].text for hypotheses in found]
    scores = log_likelihoods(speaker, features, [trial.images for trial in trials], captions)
    described = []
    for hypotheses, plain, trial, score in zip(found, literal, trials, scores, strict=True):
        ours, theirs = score.tensor_split([len(trial.targets)])
        distinct = bool((ours.min() - theirs >= MARGIN).all())
        described.append(Description(hypotheses, plain[0].text, trial.distractors, distinct))
    return described
