"""From groups' features to captions: choose distractors, search, and judge the result."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from torch import Tensor
from tqdm import tqdm

from rsa_caption.collection.lookalikes import find_lookalikes
from rsa_caption.decoding.hypotheses import Hypothesis
from rsa_caption.decoding.likelihood import log_likelihoods
from rsa_caption.decoding.options import Options
from rsa_caption.decoding.search import decode
from rsa_caption.speakers.cnn_lstm import LSTMSpeaker

CHUNK = {"cpu": 60, "cuda": 1_000}  # targets between updates of the progress bar
MARGIN = math.log(2)  # a distinct caption is twice as likely of its image as of any distractor


class Task(NamedTuple):
    """A group, as rows of the features."""

    images: list[int]
    targets: list[int]


class Description(NamedTuple):
    """What was found for one target."""

    hypotheses: list[Hypothesis]
    literal: str
    distractors: list[int]
    distinct: bool


def describe(
    speaker: LSTMSpeaker,
    features: Tensor,
    tasks: Sequence[Task],
    distractors: int,
    options: Options,
    progress: bool = False,
) -> list[dict[int, Description]]:
    """For each group, its targets' descriptions by row. Groups share the search's batches."""
    trials, copied = [], []
    for images, targets in tasks:
        vectors = speaker.decoder.standardise(features[images])
        position = {row: index for index, row in enumerate(images)}
        found = find_lookalikes(vectors, [position[row] for row in targets], distractors)
        for target, (nearest, has_copy) in zip(targets, found, strict=True):
            trials.append([target, *(images[index] for index in nearest)])
            copied.append(has_copy)

    described: list[Description] = []
    size, hidden = CHUNK.get(features.device.type, 60), None if progress else True
    with tqdm(None, "captioning", len(trials), leave=False, unit="image", disable=hidden) as bar:
        for first in range(0, len(trials), size):
            described += _describe_trials(speaker, features, trials[first : first + size], options)
            bar.update(len(described) - bar.n)

    remaining, groups = zip(described, copied, strict=True), []
    for _, targets in tasks:
        group = dict(zip(targets, remaining, strict=False))
        uses = Counter(found.hypotheses[0].text for found, _ in group.values())
        groups.append(
            {
                row: d._replace(distinct=False) if copy or uses[d.hypotheses[0].text] > 1 else d
                for row, (d, copy) in group.items()
            }
        )
    return groups


def _describe_trials(
    speaker: LSTMSpeaker, features: Tensor, trials: list[list[int]], options: Options
) -> list[Description]:
    found = decode(speaker, features, trials, options)
    baseline = replace(options, method="literal")
    literal = found if options == baseline else decode(speaker, features, trials, baseline)
    scores = log_likelihoods(speaker, features, trials, [best.text for best, *_ in found])
    return [
        Description(hypotheses, plain[0].text, trial[1:], bool((s[0] - s[1:] >= MARGIN).all()))
        for hypotheses, plain, trial, s in zip(found, literal, trials, scores, strict=True)
    ]
