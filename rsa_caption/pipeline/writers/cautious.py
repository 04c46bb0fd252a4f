"""The cautious writer starts from the literal caption, and changes it only where that pays.

A doubtful last clause may be dropped. If the caption fits another image too, the pragmatic speaker
is asked to extend it, and then to replace it. The candidates compete by S1 over whole captions,
which weighs each one's chance of being true against the listener's chance of finding the photo.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice

import torch

from rsa_caption.decoding.hypotheses import Hypothesis
from rsa_caption.decoding.trials import Trial
from rsa_caption.pipeline import wording
from rsa_caption.pipeline.draft import Draft
from rsa_caption.pipeline.run import Run
from rsa_caption.pipeline.scales import DETAIL_GAIN, DOUBTFUL
from rsa_caption.pipeline.stages.edit import different, tidied
from rsa_caption.pipeline.stages.score import score
from rsa_caption.pipeline.writers.search import search, searched
from rsa_caption.pipeline.writers.writer import Rivals, Writer
from rsa_caption.rsa import literal_listener, truthful_speaker

MOST_RIVALS = 2  # in one search: the images that the caption fits best
LEAST_BEAM = 3  # so that there are a few candidates to choose from
ROOM_TO_EXTEND = 45  # characters
FEWEST_WORDS = 4  # that a caption may be shortened to

# These were chosen on dev photos. A speaker that listens to itself is far too sure that it will be
# understood, so the listener is tempered, and an image is a rival well before it is a tie.
RIVAL_MARGINS = 2  # times the margin of `distinct`
SHARPNESS = 0.45  # of the listener's logits
SURE = 0.95  # a listener that is surer than this gains nothing more
ALPHA = 0.3
FIT_WEIGHT = 0.05  # of the checker's score of the photo, which is a further sign of truth


class CautiousWriter(Writer):
    """Its first search is the literal one."""

    def propose(self, drafts: list[Draft]) -> list[Draft]:
        options = self._run.options
        return searched(drafts, replace(options.baseline(), n_best=options.n_best), self._run)

    def contrast(self, drafts: list[Draft]) -> list[Draft]:
        """Choose each scored draft's caption, against its distractors."""
        run = self._run
        rivals = {n: some for n, draft in enumerate(drafts) if (some := _close_rivals(draft, run))}
        choice = _Choice(drafts, run)
        if run.options.has_lexicon:
            choice.offer(dict(enumerate(_without_doubtful_ends(drafts, run))))
        return choice.after_searching(rivals)

    def separate(self, drafts: list[Draft], twins: Rivals) -> list[Draft]:
        """Choose again for the drafts that have not been told from their twins yet."""
        rivals = {
            position: some[:MOST_RIVALS]
            for position, some in twins.items()
            if not set(some) <= set(_close_rivals(drafts[position], self._run))
        }
        drafts = [each.against(rivals[n]) if n in rivals else each for n, each in enumerate(drafts)]
        return _Choice(score(drafts, self._run), self._run).after_searching(rivals)


class _Choice:
    """Holds each draft's best candidate so far. No draft may take another's caption."""

    def __init__(self, drafts: list[Draft], run: Run) -> None:
        self._plain = drafts
        self._best = list(drafts)
        self._run = run
        self._taken = {draft.caption_key for draft in drafts}

    def after_searching(self, rivals: Rivals) -> list[Draft]:
        """The best drafts, once those with rivals have been extended and, if need be, replaced."""
        for extends in (True, False):
            positions = [n for n in rivals if extends or _close_rivals(self._best[n], self._run)]
            plain = [self._plain[position] for position in positions]
            trials = [Trial((self._plain[n].photo,), tuple(rivals[n])) for n in positions]
            proposals = _proposals(plain, trials, extends, self._run)
            self.offer(dict(zip(positions, proposals, strict=True)))
        return self._best

    def offer(self, proposals: Mapping[int, Sequence[Draft]]) -> None:
        """Replace the draft at each position with its best proposal, if S1 prefers that one."""
        run = self._run
        contests = {n: [self._best[n], *some] for n, some in proposals.items() if some}
        candidates = score([each for contest in contests.values() for each in contest], run)
        rated = iter(zip(candidates, _log_truths(candidates, run), strict=True))
        for position, contest in contests.items():
            holder, *others = islice(rated, len(contest))
            allowed = [each for each in others if self._may_take(position, each[0])]
            self._best[position], _ = max([holder, *allowed], key=lambda each: self._s1(*each))
            self._taken.add(self._best[position].caption_key)

    def _may_take(self, position: int, new: Draft) -> bool:
        """With no lexicon to weigh the risk, a caption must be confirmed instead."""
        run = self._run
        if new.caption_key in self._taken:
            return False
        if run.options.has_lexicon:
            return True
        if not run.scale.compares_captions:  # a likelihood cannot say which caption is truer
            return not new.close_rivals(run.scale.margin)
        return new.scores[new.photo] - self._plain[position].scores[new.photo] >= DETAIL_GAIN

    def _s1(self, draft: Draft, log_truth: float) -> float:
        """Log S1 of a scored candidate, up to a constant."""
        run = self._run
        logits = torch.tensor([[draft.scores[image]] for image in draft.compared.images])
        l0 = literal_listener(logits, torch.zeros(len(logits)), SHARPNESS)[0].item()
        if run.options.has_lexicon and run.scale.compares_captions:
            log_truth += FIT_WEIGHT * draft.scores[draft.photo]
        utility = ALPHA * min(l0, math.log(SURE))
        return truthful_speaker(utility, log_truth, run.options.lexicon_weight)


def _close_rivals(draft: Draft, run: Run) -> list[int]:
    return draft.close_rivals(RIVAL_MARGINS * run.scale.margin)[:MOST_RIVALS]


def _log_truths(drafts: Sequence[Draft], run: Run) -> list[float]:
    if not run.options.has_lexicon:
        return [0.0] * len(drafts)
    return [sum(word.log_truth for word in words) for words in run.weigh(drafts)]


def _without_doubtful_ends(drafts: Sequence[Draft], run: Run) -> list[list[Draft]]:
    """For each draft, the ways to end its caption before clauses that may well be false."""
    prefix = run.options.prefix
    shortened = []
    for draft, words in zip(drafts, run.weigh(drafts), strict=True):
        texts = []
        for text in run.language.shortenings(draft.text, keep=len(prefix) - 1):
            length = len(text.split())
            dropped = words[length - len(prefix.split()) :]
            if length >= FEWEST_WORDS and math.prod(word.truth for word in dropped) < DOUBTFUL:
                texts.append(text)
        best, *others = draft.hypotheses
        shortened.append([draft.with_hypotheses([replace(best, text=t), *others]) for t in texts])
    return shortened


def _proposals(
    drafts: Sequence[Draft], trials: Sequence[Trial], extends: bool, run: Run
) -> list[list[Draft]]:
    """For each draft, what it might become, in the order of preference."""
    width = max(run.options.beam, LEAST_BEAM)
    options = replace(run.options, beam=width, n_best=width)
    stems = [_stem(draft, run) if extends else "" for draft in drafts]
    jobs = list(map(Draft.job, drafts, trials, stems))
    beams = search("extending" if extends else "replacing", jobs, options, run)
    if extends:
        beams = [_shortest_first(b, stem, run) for b, stem in zip(beams, stems, strict=True)]
    beams = [[hypothesis for hypothesis in beam if not hypothesis.truncated] for beam in beams]
    return [
        [
            draft.with_hypotheses([new, *draft.hypotheses][: run.options.n_best], trial)
            for new in different(beam)
            if len(new.text) <= run.room(draft)
        ]
        for draft, trial, beam in zip(drafts, trials, tidied(drafts, beams, run), strict=True)
    ]


def _stem(draft: Draft, run: Run) -> str:
    """What to extend: the caption or, if that leaves too little room, as many clauses as do."""
    whole = run.language.without_full_stop(draft.text)
    stems = [*run.language.shortenings(whole, keep=len(run.options.prefix) - 1), whole]
    stems = [run.language.without_full_stop(stem) for stem in stems]
    roomy = [stem for stem in stems if stem and len(stem) + ROOM_TO_EXTEND <= run.room(draft)]
    return roomy[-1] if roomy else whole


def _shortest_first(beam: Sequence[Hypothesis], stem: str, run: Run) -> list[Hypothesis]:
    """Each extension of the stem, after the versions of it that stop at an earlier clause."""
    candidates = []
    for hypothesis in beam:
        if _letters(hypothesis.text) > _letters(stem):
            for text in run.language.shortenings(hypothesis.text, keep=len(stem) + 1):
                candidates.append(Hypothesis(text, hypothesis.score, truncated=False))
            candidates.append(hypothesis)
    return candidates


def _letters(text: str) -> int:
    """Measure a text in letters, since not every language has spaces to count words by."""
    return sum(map(len, wording.words_of(text)))
