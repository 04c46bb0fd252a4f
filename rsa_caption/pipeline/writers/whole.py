"""The writer for a speaker of whole captions: it proposes several, and RSA chooses one.

With `c` one of the photo's candidates, `i` an image of its trial, `t` the photo, and `fit` the
checker's score:

    L0(i | c) ∝ exp fit(c, i)
    S0(c | t) ∝ exp fit(c, t) · P(c)
    S1(c | t) ∝ S0(c | t) · L0(t | c)^alpha

P is flat but for the greedy caption, which a cautious run favours: a sample is more often false.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice

import torch

from rsa_caption.decoding.trials import log_prior
from rsa_caption.errors import InputError
from rsa_caption.pipeline.draft import Draft
from rsa_caption.pipeline.run import Run
from rsa_caption.pipeline.scales import DETAIL_GAIN
from rsa_caption.pipeline.stages.edit import different, edit
from rsa_caption.pipeline.stages.score import score
from rsa_caption.pipeline.writers.asking import Asker
from rsa_caption.pipeline.writers.candidates import Candidates
from rsa_caption.pipeline.writers.writer import Rivals, Writer
from rsa_caption.rsa import literal_listener, pragmatic_speaker
from rsa_caption.speakers.whole import WholeSpeaker

Ranking = list[Draft]  # a photo's candidates, each as a scored draft of its own, best first


class WholeWriter(Writer):
    """The speaker is shown a rival only where none of its candidates singles the photo out."""

    def __init__(self, run: Run, speaker: WholeSpeaker) -> None:
        prior = run.options.prior
        if isinstance(prior, Sequence) and len(prior) != len(run.images.keys):
            raise InputError(f"prior has {len(prior)} weights for {len(run.images.keys)} images")
        super().__init__(run)
        self._takes_prompts = "prompt" in speaker.settings
        self._asker = Asker(run, speaker)
        self._candidates = Candidates(run, self._asker, speaker.concurrency)

    def propose(self, drafts: list[Draft]) -> list[Draft]:
        return self._candidates.of_photos(drafts)

    def contrast(self, drafts: list[Draft]) -> list[Draft]:
        rankings = self._rankings([replace(draft, plain=draft.text) for draft in drafts])
        rivals = {
            position: ranking[0].close_rivals(self._run.scale.margin)[0]
            for position, ranking in enumerate(rankings)
            if self._none_is_distinct(ranking)
        }
        return self._after_showing(rivals, [_first_of(ranking) for ranking in rankings])

    def separate(self, drafts: list[Draft], twins: Rivals) -> list[Draft]:
        """Each twin takes its best candidate that is free, and tells it from the others.

        A twin that was not among a photo's distractors counts as one from here on.
        """
        drafts = list(drafts)
        strangers = [n for n in twins if not set(twins[n]) <= set(drafts[n].compared.distractors)]
        for position in strangers:
            drafts[position] = drafts[position].against(twins[position])
        rankings = self._rankings([drafts[position] for position in strangers])
        rivals = {
            position: twins[position][0]
            for position, ranking in zip(strangers, rankings, strict=True)
            if self._none_is_distinct(ranking)
        }
        shared = {position: drafts[position].caption_key for position in twins}
        taken = {draft.caption_key for draft in drafts}
        drafts = self._after_showing(rivals, drafts)

        rankings = self._rankings([drafts[position] for position in twins])
        for position, ranking in zip(twins, rankings, strict=True):
            now = next(each for each in ranking if each.caption_key == shared[position])
            free = (each for each in ranking if each is now or each.caption_key not in taken)
            best = next((each for each in free if self._separates(each, now, twins[position])), now)
            drafts[position] = _first_of([best, *(each for each in ranking if each is not best)])
            taken.add(best.caption_key)
        return drafts

    def report_cost(self) -> None:
        self._asker.report_cost()

    def _none_is_distinct(self, ranking: Ranking) -> bool:
        return all(each.close_rivals(self._run.scale.margin) for each in ranking)

    def _separates(self, new: Draft, shared: Draft, twins: Sequence[int]) -> bool:
        """Whether a caption fits its photo better than its twins, and is as sure to be true."""
        fit_of_new = new.scores[new.photo]
        is_guarded = self._run.stages.cautious and self._run.scale.compares_captions
        if is_guarded and fit_of_new < shared.scores[shared.photo]:
            return False
        is_whole = new is shared or not new.hypotheses[0].truncated
        return is_whole and all(fit_of_new > new.scores[twin] for twin in twins)

    def _after_showing(self, rivals: Mapping[int, int], drafts: list[Draft]) -> list[Draft]:
        """Ask about each photo in `rivals` again with its rival in view, and rank all it has."""
        if not self._takes_prompts:
            return drafts
        drafts = list(drafts)
        found = self._candidates.against([drafts[n] for n in rivals], list(rivals.values()))
        new = {}
        for position, draft in zip(rivals, found, strict=True):
            if draft.hypotheses:
                new[position] = draft
            drafts[position] = replace(drafts[position], error=draft.error)
        together = [
            draft.with_hypotheses([*drafts[position].hypotheses, *draft.hypotheses])
            for position, draft in zip(new, edit(list(new.values()), self._run), strict=True)
        ]
        for position, ranking in zip(new, self._rankings(together), strict=True):
            drafts[position] = _first_of(ranking)
        return drafts

    def _rankings(self, drafts: Sequence[Draft]) -> list[Ranking]:
        """Rank each draft's candidates by S1, with the truncated ones last."""
        beams = [different(draft.hypotheses) for draft in drafts]
        singles = [
            draft.with_hypotheses([hypothesis])
            for draft, beam in zip(drafts, beams, strict=True)
            for hypothesis in beam
        ]
        scored = iter(score(singles, self._run))
        rankings = []
        for beam in beams:
            candidates = list(islice(scored, len(beam)))
            ranking = [
                replace(each, hypotheses=(replace(each.hypotheses[0], score=log_s1),))
                for each, log_s1 in zip(candidates, self._log_s1(candidates), strict=True)
            ]
            ranking.sort(key=lambda each: (each.hypotheses[0].truncated, -each.hypotheses[0].score))
            rankings.append(ranking)
        return rankings

    def _log_s1(self, candidates: Sequence[Draft]) -> list[float]:
        run = self._run
        trial = run.runner.in_order(candidates[0].compared)
        fits = torch.tensor([[each.scores[image] for each in candidates] for image in trial.images])
        belief = torch.tensor(log_prior(trial, run.options.prior))
        l0 = literal_listener(run.scale.sharpness * fits, belief, run.options.listener_rationality)

        # A likelihood falls with every word, so it says nothing of which caption is truer.
        s0 = fits[0] if run.scale.compares_captions else torch.zeros(len(candidates))
        if run.stages.cautious:
            is_greedy = torch.tensor([each.text == each.plain for each in candidates])
            s0 = torch.where(is_greedy, s0 + DETAIL_GAIN, s0)
        return pragmatic_speaker(s0, l0[0], run.options.alpha).tolist()


def _first_of(ranking: Ranking) -> Draft:
    """The best candidate's draft, with all of the candidates."""
    return replace(ranking[0], hypotheses=tuple(each.hypotheses[0] for each in ranking))
