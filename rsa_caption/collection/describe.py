"""From groups' features to captions: search, separate the photos that got one caption, and judge.

Every search goes through the journal, under a key made of the images' content. A second run
therefore repeats only those whose images changed.
"""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import astuple, replace
from itertools import islice
from typing import Any, NamedTuple

from torch.nn.functional import normalize
from tqdm import tqdm

from rsa_caption.collection.features import Album
from rsa_caption.collection.journal import Journal
from rsa_caption.collection.lookalikes import Plan, Task, nearest, plan
from rsa_caption.collection.verdicts import Verdict, judge
from rsa_caption.decoding.decode import Scorer, decode_trials
from rsa_caption.decoding.hypotheses import Hypothesis
from rsa_caption.decoding.likelihood import log_likelihoods
from rsa_caption.decoding.options import Options
from rsa_caption.decoding.trials import Trial, trials_at_once
from rsa_caption.parallel import leads
from rsa_caption.speakers.protocol import Model

CAPTIONING = "captioning"
TWINS, BYSTANDERS = 3, 2  # photos with the same caption, and look-alikes, in a second search


class Draft(NamedTuple):
    """One plan's captions, and the log-likelihoods of the best by row."""

    plan: Plan
    hypotheses: list[Hypothesis]
    literal: str
    scores: dict[int, float]

    @property
    def text(self) -> str:
        return self.hypotheses[0].text


class Description(NamedTuple):
    """What was found for one target."""

    hypotheses: list[Hypothesis]
    literal: str
    distractors: tuple[int, ...]
    verdict: Verdict


class Describer:
    """Captions groups of one album's images. Groups share the search's batches."""

    def __init__(
        self,
        speaker: Model,
        album: Album,
        options: Options,
        guide: Scorer | None = None,
        journal: Journal | None = None,
        progress: bool = False,
        context: str = "",
    ) -> None:
        """`context` names what else the journal's results depend on."""
        self._context = context
        self.speaker, self.album, self.options, self.guide = speaker, album, options, guide
        self._journal, self._vectors = journal or Journal(), speaker.look(album.features)
        self._hidden = None if progress and leads() else True

    def describe(
        self,
        tasks: Sequence[Task],
        distractors: int,
        on_draft: Callable[[int, dict[int, Description]], None] | None = None,
    ) -> list[dict[int, Description]]:
        """For each group, its targets' descriptions by row.

        `on_draft` gets a group's index and descriptions as they come, before any are separated.
        """
        _, fingerprints, keys = self.album
        together = self.options.method == "issue"
        plans = [
            (group, each)
            for group, task in enumerate(tasks)
            for each in plan(task, self._vectors, fingerprints, keys, distractors, together)
        ]
        groups: list[list[Draft]] = [[] for _ in tasks]
        found = self._map(CAPTIONING, self._draft, [(each.trial, "") for _, each in plans])
        for (group, each), (hypotheses, literal, scores) in zip(plans, found, strict=True):
            by_row = dict(zip(self._sorted(each.trial).images, scores, strict=True))
            draft = Draft(each, [Hypothesis(*h) for h in hypotheses], literal, by_row)
            groups[group].append(draft)
            if on_draft:
                on_draft(group, self._judged([draft]))
        if distractors and self.options.has_listener:
            self._separate(groups)
        return [self._judged(drafts) for drafts in groups]

    def _separate(self, groups: list[list[Draft]]) -> None:
        """Search again for photos that share a caption, now against each other."""
        again = []
        for drafts in groups:
            for place, twins in self._twins(drafts).items():
                trial = drafts[place].plan.trial
                others = [row for row in trial.distractors if row not in twins][:BYSTANDERS]
                again.append((drafts, place, twins, Trial(trial.targets, (*twins, *others))))
        beams = self._map("separating", self._contrast, [(trial, "") for *_, trial in again])

        taken = {id(drafts): {draft.text for draft in drafts} for drafts in groups}
        changed = []
        for (drafts, place, twins, trial), beam in zip(again, beams, strict=True):
            rows, used = self._sorted(trial).images, taken[id(drafts)]
            telling = [
                Hypothesis(*hypothesis)
                for hypothesis, scores in beam
                if hypothesis[0] not in used
                and all(scores[0] > scores[rows.index(t)] for t in twins)
            ]
            if telling:
                used.add(telling[0].text)
                drafts[place] = drafts[place]._replace(hypotheses=telling[: self.options.n_best])
                rivals = dict.fromkeys([*drafts[place].plan.trial.distractors, *twins])
                changed.append((drafts, place, Trial(trial.targets, tuple(rivals))))
        jobs = [(trial, drafts[place].text) for drafts, place, trial in changed]
        heard = self._map("judging", self._listen, jobs)
        for (drafts, place, trial), scores in zip(changed, heard, strict=True):
            by_row = dict(zip(self._sorted(trial).images, scores, strict=True))
            drafts[place] = drafts[place]._replace(scores=by_row)

    def _twins(self, drafts: Sequence[Draft]) -> dict[int, list[int]]:
        """For each draft that shares its caption, the rows of the nearest photos that do too."""
        sharing, twins = defaultdict(list), {}
        rows = [draft.plan.trial.targets[0] for draft in drafts]
        for place in sorted(range(len(drafts)), key=lambda n: self.album.keys[rows[n]]):
            sharing[drafts[place].text].append(place)
        for places in (places for places in sharing.values() if len(places) > 1):
            units = normalize(self._vectors[[rows[place] for place in places]].float(), dim=1)
            for place, near in zip(places, nearest(units, range(len(places)), TWINS), strict=True):
                twins[place] = [rows[places[n]] for n in near]
        return twins

    def _judged(self, drafts: Sequence[Draft]) -> dict[int, Description]:
        twins, described = self._twins(drafts), {}
        for place, ((trial, targets, copies), hypotheses, literal, scores) in enumerate(drafts):
            own = [scores[row] for row in trial.targets]
            rivals = {row: score for row, score in scores.items() if row not in trial.targets}
            for row in targets:
                others = list(islice((copy for copy in copies if copy != row), 1_000))
                verdict = judge(own, rivals, others, twins[place][0] if place in twins else None)
                described[row] = Description(hypotheses, literal, trial.distractors, verdict)
        return described

    def _map(
        self,
        name: str,
        work: Callable[[Sequence[tuple[Trial, str]]], list[Any]],
        jobs: Sequence[tuple[Trial, str]],
    ) -> Iterator[Any]:
        jobs = [(self._sorted(trial), text) for trial, text in jobs]
        content = (
            [self._context + name, text, *([self.album.keys[r] for r in rows] for rows in trial)]
            for trial, text in jobs
        )
        keys = [hashlib.sha256(ascii(each).encode()).hexdigest()[:24] for each in content]
        chunk = trials_at_once(self.speaker, self.album.features)
        results = self._journal.map(name, work, jobs, keys, chunk)
        return iter(tqdm(results, name, len(jobs), leave=False, unit="image", disable=self._hidden))

    def _sorted(self, trial: Trial) -> Trial:
        return Trial(*(tuple(sorted(rows, key=self.album.keys.__getitem__)) for rows in trial))

    def _draft(self, jobs: Sequence[tuple[Trial, str]]) -> list[Any]:
        trials = [trial for trial, _ in jobs]
        found = literal = self._decode(trials, self.options, self.guide)
        if self.options.method != "literal":
            literal = self._decode(trials, self.options.baseline(), None)
        scores = self._listen(
            [(trial, beam[0].text) for trial, beam in zip(trials, found, strict=True)]
        )
        return [
            ([astuple(hypothesis) for hypothesis in beam], plain[0].text, heard)
            for beam, plain, heard in zip(found, literal, scores, strict=True)
        ]

    def _contrast(self, jobs: Sequence[tuple[Trial, str]]) -> list[Any]:
        """Each trial's whole beam, with every caption's log-likelihoods."""
        trials, options = [trial for trial, _ in jobs], self.options
        beams = self._decode(trials, replace(options, n_best=options.beam), self.guide)
        beams = [[hypothesis for hypothesis in beam if not hypothesis.truncated] for beam in beams]
        pairs = [(trial, h.text) for trial, beam in zip(trials, beams, strict=True) for h in beam]
        scores = iter(self._listen(pairs))
        return [[(astuple(hypothesis), next(scores)) for hypothesis in beam] for beam in beams]

    def _listen(self, jobs: Sequence[tuple[Trial, str]]) -> list[Any]:
        rows, texts = [trial.images for trial, _ in jobs], [text for _, text in jobs]
        found = log_likelihoods(self.speaker, self.album.features, rows, texts)
        return [[round(score, 4) for score in scores.tolist()] for scores in found]

    def _decode(
        self, trials: list[Trial], options: Options, guide: Scorer | None
    ) -> list[list[Hypothesis]]:
        return decode_trials(self.speaker, self.album.features, trials, options, guide)
