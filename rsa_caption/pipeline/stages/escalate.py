"""Escalate: say more than the plain caption, but only where it fits another image too.

The pragmatic speaker is asked first to extend the plain caption, and then to replace it. A new
caption is taken only if the checker finds that it singles the photo out and is truer of it.
Otherwise the plain one stays.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from rsa_caption.decoding.hypotheses import Hypothesis
from rsa_caption.decoding.trials import Trial
from rsa_caption.pipeline import wording
from rsa_caption.pipeline.draft import Draft
from rsa_caption.pipeline.runner import Job
from rsa_caption.pipeline.scales import DETAIL_GAIN
from rsa_caption.pipeline.stages.tidy import different, tidied
from rsa_caption.pipeline.workspace import Workspace

MOST_RIVALS = 2  # in one search: the images that the caption fits best
LEAST_BEAM = 3  # so that the checker has a few candidates to choose from

Rivals = Mapping[int, Sequence[int]]  # images, by the position of a draft


def escalate(drafts: list[Draft], work: Workspace) -> list[Draft]:
    """For the scored drafts whose caption fits one of their distractors nearly as well."""
    rivals = {position: _close_rivals(draft, work) for position, draft in enumerate(drafts)}
    return _settle(drafts, {position: some for position, some in rivals.items() if some}, work)


def escalate_twins(drafts: list[Draft], work: Workspace) -> list[Draft]:
    """For the scored drafts that share a caption, and have not been told from their twins yet."""
    rivals = {
        position: twins[:MOST_RIVALS]
        for position, twins in work.twins(drafts).items()
        if not set(twins) <= set(_close_rivals(drafts[position], work))
    }
    return _settle(drafts, rivals, work)


def _close_rivals(draft: Draft, work: Workspace) -> list[int]:
    least = draft.scores[draft.photo] - work.scale.margin
    close = [image for image in draft.compared.distractors if draft.scores[image] > least]
    return sorted(close, key=lambda image: -draft.scores[image])[:MOST_RIVALS]


def _settle(drafts: list[Draft], rivals: Rivals, work: Workspace) -> list[Draft]:
    drafts = list(drafts)
    taken = {draft.caption_key for draft in drafts}
    unsettled = list(rivals)
    for extends in (True, False):
        searched = [Trial((drafts[n].photo,), tuple(rivals[n])) for n in unsettled]
        proposals = _proposals([drafts[n] for n in unsettled], searched, extends, work)
        jobs = [_scoring(proposal) for some in proposals for proposal in some]
        scores = dict(zip(jobs, work.listen(jobs), strict=True))
        still_unsettled = []
        for position, some in zip(unsettled, proposals, strict=True):
            plain = drafts[position]
            for proposal in some:
                scored = replace(proposal, scores=scores[_scoring(proposal)])
                if scored.caption_key not in taken and _is_confirmed(scored, plain, work):
                    taken.add(scored.caption_key)
                    drafts[position] = replace(scored, plain=plain.plain or plain.text)
                    break
            else:
                still_unsettled.append(position)
        unsettled = still_unsettled
    return drafts


def _proposals(
    drafts: Sequence[Draft], trials: Sequence[Trial], extends: bool, work: Workspace
) -> list[list[Draft]]:
    """For each draft, what it might become, in the order of preference."""
    width = max(work.options.beam, LEAST_BEAM)
    options = replace(work.options, beam=width, n_best=width)
    stems = (
        [wording.without_full_stop(draft.text) for draft in drafts]
        if extends
        else [""] * len(drafts)
    )
    jobs = list(map(Draft.job, drafts, trials, stems))
    beams = work.search("extending" if extends else "replacing", jobs, options)
    if extends:
        beams = [_shortest_first(beam, stem) for beam, stem in zip(beams, stems, strict=True)]
    beams = [[hypothesis for hypothesis in beam if not hypothesis.truncated] for beam in beams]
    if work.stages.tidy:
        beams = tidied(drafts, beams, work)
    return [
        [
            draft.with_hypotheses([hypothesis, *draft.hypotheses][: work.options.n_best], trial)
            for hypothesis in different(beam)
            if len(hypothesis.text) <= (draft.context.room(options.max_characters) or math.inf)
        ]
        for draft, trial, beam in zip(drafts, trials, beams, strict=True)
    ]


def _shortest_first(beam: Sequence[Hypothesis], stem: str) -> list[Hypothesis]:
    """Each extension of the stem, after the versions of it that stop at an earlier clause."""
    candidates = []
    for hypothesis in beam:
        if len(wording.words_of(hypothesis.text)) > len(wording.words_of(stem)):
            for text in wording.shortenings(hypothesis.text, keep=len(stem) + 1):
                candidates.append(Hypothesis(text, hypothesis.score, truncated=False))
            candidates.append(hypothesis)
    return candidates


def _scoring(draft: Draft) -> Job:
    return draft.job(draft.compared, draft.text)


def _is_confirmed(new: Draft, plain: Draft, work: Workspace) -> bool:
    if _close_rivals(new, work):
        return False
    gain = new.scores[new.photo] - plain.scores[plain.photo]
    return gain >= DETAIL_GAIN or not work.scale.compares_captions
