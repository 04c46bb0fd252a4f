"""Separate: search again for photos that got the same caption, now against each other."""

from dataclasses import replace

from rsa_caption.decoding.hypotheses import Hypothesis
from rsa_caption.decoding.trials import Trial
from rsa_caption.pipeline.draft import Draft
from rsa_caption.pipeline.workspace import Workspace

KEPT_DISTRACTORS = 2  # of the first search, beside the twins


def separate(drafts: list[Draft], work: Workspace) -> list[Draft]:
    """Give each such photo the best caption that is free and fits it better than its twins.

    A photo that has no such caption keeps the shared one.
    """
    twins = work.twins(drafts)
    searches = [drafts[n].job(_against(twins[n], drafts[n])) for n in twins]
    whole_beam = replace(work.options, n_best=work.options.beam)
    beams = work.search("separating", searches, whole_beam)
    beams = [[hypothesis for hypothesis in beam if not hypothesis.truncated] for beam in beams]
    jobs = [
        job._replace(text=h.text) for job, beam in zip(searches, beams, strict=True) for h in beam
    ]
    scores = dict(zip(jobs, work.listen(jobs), strict=True))

    drafts = list(drafts)
    taken = {draft.caption_key for draft in drafts}
    for position, search, beam in zip(twins, searches, beams, strict=True):
        draft = drafts[position]
        usable: list[Hypothesis] = []
        for hypothesis in beam:
            fit = scores[search._replace(text=hypothesis.text)]
            beats_twins = all(fit[draft.photo] > fit[twin] for twin in twins[position])
            if beats_twins and draft.with_hypotheses([hypothesis]).caption_key not in taken:
                usable.append(hypothesis)
        if usable:
            drafts[position] = draft.with_hypotheses(usable[: work.options.n_best], search.trial)
            taken.add(drafts[position].caption_key)
    return drafts


def _against(twins: list[int], draft: Draft) -> Trial:
    others = [image for image in draft.trial.distractors if image not in twins]
    return Trial(draft.trial.targets, (*twins, *others[:KEPT_DISTRACTORS]))
