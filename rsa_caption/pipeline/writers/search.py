"""The writer for a speaker that runs a token at a time: the beam search finds the captions."""

from collections.abc import Sequence
from dataclasses import replace

from rsa_caption.decoding.decode import decode_trials
from rsa_caption.decoding.hypotheses import Hypothesis, best_first
from rsa_caption.decoding.trials import Trial
from rsa_caption.listeners.protocol import listener_signature
from rsa_caption.options import Options
from rsa_caption.pipeline.draft import Draft
from rsa_caption.pipeline.run import Run
from rsa_caption.pipeline.runner import CAPTIONING, Job
from rsa_caption.pipeline.signature import changed_options
from rsa_caption.pipeline.stages.edit import edit
from rsa_caption.pipeline.writers.writer import Rivals, Writer

KEPT_DISTRACTORS = 2  # of the first search, in the one against a photo's twins


class SearchWriter(Writer):
    """Searches with the listener from the first word on, so it has nothing to contrast later."""

    def propose(self, drafts: list[Draft]) -> list[Draft]:
        return searched(drafts, self._run.options, self._run)

    def separate(self, drafts: list[Draft], twins: Rivals) -> list[Draft]:
        """Search again, against the twins. Take the best free caption that fits none of them as
        well as its own photo. A photo that has no such caption keeps the shared one.
        """
        run = self._run
        searches = [drafts[n].job(_against(twins[n], drafts[n])) for n in twins]
        beams = search("separating", searches, replace(run.options, n_best=run.options.beam), run)
        beams = [[hypothesis for hypothesis in beam if not hypothesis.truncated] for beam in beams]
        pairs = zip(searches, beams, strict=True)
        jobs = [job._replace(text=hypothesis.text) for job, beam in pairs for hypothesis in beam]
        scores = dict(zip(jobs, run.listen(jobs), strict=True))

        changed = {}
        taken = {draft.caption_key for draft in drafts}
        for position, job, beam in zip(twins, searches, beams, strict=True):
            draft = drafts[position]
            usable = []
            for hypothesis in beam:
                fit = scores[job._replace(text=hypothesis.text)]
                beats_twins = all(fit[draft.photo] > fit[twin] for twin in twins[position])
                if beats_twins and draft.with_hypotheses([hypothesis]).caption_key not in taken:
                    usable.append(hypothesis)
            if usable:
                changed[position] = draft.with_hypotheses(usable[: run.options.n_best], job.trial)
                taken.add(changed[position].caption_key)
        edited = dict(zip(changed, edit(list(changed.values()), run), strict=True))
        return [edited.get(position, draft) for position, draft in enumerate(drafts)]


def searched(drafts: list[Draft], options: Options, run: Run) -> list[Draft]:
    """Fill empty drafts with what these options find, and a literal caption."""
    jobs = [draft.job(draft.trial) for draft in drafts]
    found = search(CAPTIONING, jobs, options, run)
    literal = found if options.is_literal else search("literal", jobs, options.baseline(), run)
    return [
        replace(draft.with_hypotheses(hypotheses, draft.trial), literal=plain[0].text)
        for draft, hypotheses, plain in zip(drafts, found, literal, strict=True)
    ]


def search(name: str, jobs: Sequence[Job], options: Options, run: Run) -> list[list[Hypothesis]]:
    """Each job's best captions under these options. `name` labels the progress bar.

    If the jobs have texts, the captions go on from those.
    """
    if options.one_sentence and not run.language.is_english:
        # The search would stop at the first point, which may be an abbreviation's.
        beams = search(name, jobs, replace(options, one_sentence=False), run)
        return [
            best_first([_first_sentence(each, job.text or options.prefix, run) for each in beam])
            for job, beam in zip(jobs, beams, strict=True)
        ]
    if not (options.has_listener or options.reranks):  # one stored result serves any distractors
        jobs = [job._replace(trial=Trial(job.trial.targets)) for job in jobs]
    guide = run.captioner.guide if options.reranks else None
    score = run.scorer(guide) if guide else None

    def work(jobs: Sequence[Job]) -> list[list[Hypothesis]]:
        trials = [job.trial for job in jobs]
        stems = [job.text for job in jobs] if any(job.text for job in jobs) else []
        return decode_trials(
            run.speaker_for(jobs), run.images.features, trials, options, score, stems
        )

    guide_key = guide and listener_signature(guide)
    settings = ["search", run.speaker_key, changed_options(options), guide_key]
    return run.runner.run(name, settings, jobs, work, list[Hypothesis])


def _first_sentence(hypothesis: Hypothesis, given: str, run: Run) -> Hypothesis:
    """Cut a hypothesis at the first end of a sentence that follows its `given` start."""
    text = run.language.first_sentence(hypothesis.text, keep=len(given))
    truncated = hypothesis.truncated and text == hypothesis.text
    return replace(hypothesis, text=text, truncated=truncated)


def _against(twins: Sequence[int], draft: Draft) -> Trial:
    others = [image for image in draft.trial.distractors if image not in twins]
    return Trial(draft.trial.targets, (*twins, *others[:KEPT_DISTRACTORS]))
