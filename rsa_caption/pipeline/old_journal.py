"""Results from a journal of format 1, so that a run which it records goes on.

Format 1 has three kinds of entry, each under a hash of its kind, a text and its images:

    captioning   [hypotheses, the literal caption, the best hypothesis's scores]
    separating   a list of [hypothesis, its scores], from the second search
    judging      the scores of the text
"""

import hashlib
from collections.abc import Sequence
from typing import Any

from rsa_caption.decoding.hypotheses import Hypothesis
from rsa_caption.pipeline.runner import Job


class OldJournal:
    """Looks up a task's result. `context` is the encoder's signature and any guide's digest."""

    def __init__(self, results: dict[str, Any], context: str, keys: Sequence[str]) -> None:
        self._results = results
        self._context = context
        self._keys = keys

    def __call__(self, task: str, job: Job) -> Any:
        if task == "scoring":
            return self._scores(job)
        if task == "separating":
            beam = self._entry("separating", job)
            return None if beam is None else [Hypothesis(*hypothesis) for hypothesis, _ in beam]
        if entry := self._entry("captioning", job):
            hypotheses, literal, _ = entry
            if task == "captioning":
                return [Hypothesis(*hypothesis) for hypothesis in hypotheses]
            if task == "literal":  # only its text was kept, and only its text is used
                return [Hypothesis(literal, score=0.0, truncated=False)]
        return None

    def _scores(self, job: Job) -> Any:
        scored = list(self._entry("separating", job) or [])
        if entry := self._entry("captioning", job):
            hypotheses, _, scores = entry
            scored.append((hypotheses[0], scores))
        for hypothesis, scores in scored:
            if Hypothesis(*hypothesis).text == job.text:
                return scores
        return self._entry("judging", job, job.text)

    def _entry(self, kind: str, job: Job, text: str = "") -> Any:
        images = [[self._keys[image] for image in part] for part in job.trial]
        content = ascii([self._context + kind, text, *images])
        return self._results.get(hashlib.sha256(content.encode()).hexdigest()[:24])
