"""Escalate: say more than the plain caption, but only where it fits another image too.

The pragmatic speaker is asked first to extend the plain caption, and then to replace it. A new
caption must be truer of the photo, by the checker. The first that singles the photo out is taken,
or else the one that rules out most rivals. If none rules out any, the plain caption stays.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import islice

from rsa_caption.decoding.hypotheses import Hypothesis
from rsa_caption.decoding.trials import Trial
from rsa_caption.options import Options
from rsa_caption.pipeline import wording
from rsa_caption.pipeline.draft import Draft
from rsa_caption.pipeline.run import Run
from rsa_caption.pipeline.runner import Job
from rsa_caption.pipeline.scales import DETAIL_GAIN
from rsa_caption.pipeline.stages.edit import different, tidied
from rsa_caption.pipeline.stages.score import score
from rsa_caption.pipeline.writers.protocol import Rivals

MOST_RIVALS = 2  # in one search: the images that the caption fits best
LEAST_BEAM = 3  # so that the checker has a few candidates to choose from
ROOM_TO_EXTEND = 45  # characters

Search = Callable[[str, Sequence[Job], Options], list[list[Hypothesis]]]  # `SearchWriter.search`


def escalate(drafts: list[Draft], run: Run, search: Search) -> list[Draft]:
    """For the scored drafts whose caption fits one of their distractors nearly as well."""
    rivals = {n: some for n, draft in enumerate(drafts) if (some := _close_rivals(draft, run))}
    return _settle(drafts, rivals, run, search)


def escalate_twins(drafts: list[Draft], twins: Rivals, run: Run, search: Search) -> list[Draft]:
    """For the scored drafts that share a caption, and have not been told from their twins yet."""
    rivals = {
        position: some[:MOST_RIVALS]
        for position, some in twins.items()
        if not set(some) <= set(_close_rivals(drafts[position], run))
    }
    return _settle(drafts, rivals, run, search)


def _close_rivals(draft: Draft, run: Run) -> list[int]:
    return draft.close_rivals(run.scale.margin)[:MOST_RIVALS]


def _settle(drafts: list[Draft], rivals: Rivals, run: Run, search: Search) -> list[Draft]:
    margin = run.scale.margin
    best = list(drafts)
    taken = {draft.caption_key for draft in drafts}
    rivals_left = {n: len({*rivals[n], *drafts[n].close_rivals(margin)}) for n in rivals}
    for extends in (True, False):
        unsettled = [position for position in rivals if rivals_left[position]]
        plain = [drafts[position] for position in unsettled]
        trials = [Trial((drafts[n].photo,), tuple(rivals[n])) for n in unsettled]
        proposals = _proposals(plain, trials, extends, run, search)
        scored = iter(score([each for some in proposals for each in some], run))
        for position, some in zip(unsettled, proposals, strict=True):
            for proposal in islice(scored, len(some)):
                left = len(proposal.close_rivals(margin))
                is_better = left < rivals_left[position] and proposal.caption_key not in taken
                if is_better and _is_confirmed(proposal, drafts[position], run):
                    best[position] = proposal
                    rivals_left[position] = left
            taken.add(best[position].caption_key)
    return best


def _proposals(
    drafts: Sequence[Draft], trials: Sequence[Trial], extends: bool, run: Run, search: Search
) -> list[list[Draft]]:
    """For each draft, what it might become, in the order of preference."""
    width = max(run.options.beam, LEAST_BEAM)
    options = replace(run.options, beam=width, n_best=width)
    stems = [_stem(draft, run) if extends else "" for draft in drafts]
    jobs = list(map(Draft.job, drafts, trials, stems))
    beams = search("extending" if extends else "replacing", jobs, options)
    if extends:
        beams = [_shortest_first(b, stem, run) for b, stem in zip(beams, stems, strict=True)]
    beams = [[hypothesis for hypothesis in beam if not hypothesis.truncated] for beam in beams]
    if run.stages.tidy:
        beams = tidied(drafts, beams, run)
    proposals = []
    for draft, trial, beam in zip(drafts, trials, beams, strict=True):
        room = draft.context.room(options.max_characters) or math.inf
        before = replace(draft, plain=draft.plain or draft.text)
        proposals.append(
            [
                before.with_hypotheses([new, *draft.hypotheses][: run.options.n_best], trial)
                for new in different(beam)
                if len(new.text) <= room
            ]
        )
    return proposals


def _stem(draft: Draft, run: Run) -> str:
    """What to extend: the caption or, if that leaves too little room, as many clauses as do."""
    whole = run.language.without_full_stop(draft.text)
    room = draft.context.room(run.options.max_characters) or math.inf
    stems = [*run.language.shortenings(whole, keep=len(run.options.prefix) - 1), whole]
    stems = [run.language.without_full_stop(stem) for stem in stems]
    roomy = [stem for stem in stems if stem and len(stem) + ROOM_TO_EXTEND <= room]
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
    """Not every language has spaces to count words by."""
    return sum(map(len, wording.words_of(text)))


def _is_confirmed(new: Draft, plain: Draft, run: Run) -> bool:
    """A likelihood cannot say which caption is truer, so then it must single the photo out."""
    if not run.scale.compares_captions:
        return not new.close_rivals(run.scale.margin)
    return new.scores[new.photo] - plain.scores[plain.photo] >= DETAIL_GAIN
