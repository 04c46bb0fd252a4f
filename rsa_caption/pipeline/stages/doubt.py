"""Doubt: note the reasons to look at a caption, other than its not being distinct."""

from dataclasses import replace

from rsa_caption.decoding.trials import Trial
from rsa_caption.pipeline import wording
from rsa_caption.pipeline.draft import Draft
from rsa_caption.pipeline.run import Run
from rsa_caption.pipeline.scales import UNSURE_BELOW
from rsa_caption.speakers.whole import WholeSpeaker

TRUNCATED = "truncated"
UNSURE = "speaker unsure"
UNCONFIRMED_TEXT = "unconfirmed text"
DOUBTS = (TRUNCATED, UNSURE, UNCONFIRMED_TEXT)


def doubt(drafts: list[Draft], run: Run) -> list[Draft]:
    """Fill in `doubts`."""
    doubted = []
    for draft, is_unsure in zip(drafts, _unsure(drafts, run), strict=True):
        # Such text is left only where cutting it would leave nothing, or lose the prefix.
        has_readings = run.language.has_readings(draft.text, run.supplied(draft))
        holds = {
            TRUNCATED: draft.hypotheses[0].truncated,
            UNSURE: is_unsure,
            UNCONFIRMED_TEXT: run.stages.tidy and has_readings,
        }
        doubted.append(replace(draft, doubts=tuple(reason for reason in holds if holds[reason])))
    return doubted


def _unsure(drafts: list[Draft], run: Run) -> list[bool]:
    """Whether the speaker finds each caption unlikely, which is the best sign of a false one.

    The threshold is for one English sentence from a pretrained model, so no other is tested.
    """
    speaker = run.speaker
    is_pretrained = not isinstance(speaker, WholeSpeaker) and speaker.vocabulary.level == "token"
    is_one_sentence = run.options.one_sentence and run.language.is_english
    if not (is_pretrained and is_one_sentence and run.stages.tidy) or run.options.prefix:
        return [False] * len(drafts)
    jobs = []
    for draft in drafts:
        # What a checker has confirmed is not doubted, though the speaker rarely expects it.
        text = draft.plain if draft.plain and run.scale.compares_captions else draft.text
        if not draft.is_kept:
            jobs.append(draft.job(Trial((draft.photo,)), wording.with_full_stop(text)))
    # The speaker often wants to go on with a second sentence, which says nothing of the first.
    found = iter(run.likelihoods(jobs, with_end=False))
    return [not draft.is_kept and next(found)[draft.photo] < UNSURE_BELOW for draft in drafts]
