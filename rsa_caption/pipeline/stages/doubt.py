"""Doubt: note the reasons to look at a caption, other than its not being distinct."""

from dataclasses import replace

from rsa_caption.decoding.trials import Trial
from rsa_caption.pipeline import wording
from rsa_caption.pipeline.draft import Draft
from rsa_caption.pipeline.fit import are_graphics, fits
from rsa_caption.pipeline.run import Run
from rsa_caption.pipeline.scales import UNSURE_BELOW
from rsa_caption.pipeline.stages.edit import confirmed
from rsa_caption.prompts import OUR_PROMPTS
from rsa_caption.speakers.whole import WholeSpeaker

TRUNCATED = "truncated"
UNSURE = "speaker unsure"
UNCONFIRMED_TEXT = "unconfirmed text"
DOES_NOT_FIT = "does not fit"
WRONG_LANGUAGE = "wrong language"
NOT_A_PHOTO = "not a photo"
DOUBTS = (TRUNCATED, UNSURE, UNCONFIRMED_TEXT, DOES_NOT_FIT, WRONG_LANGUAGE, NOT_A_PHOTO)


def doubt(drafts: list[Draft], run: Run) -> list[Draft]:
    """Fill in `doubts`."""
    graphics = are_graphics(run, [draft.photo for draft in drafts])
    flags = {
        TRUNCATED: [draft.hypotheses[0].truncated for draft in drafts],
        UNSURE: _unsure(drafts, run),
        UNCONFIRMED_TEXT: _has_unconfirmed_text(drafts, run),
        DOES_NOT_FIT: [fit.is_poor for fit in fits(run, [(d.photo, d.text) for d in drafts])],
        WRONG_LANGUAGE: [is_in_another_language(draft.text, draft, run) for draft in drafts],
        NOT_A_PHOTO: [each and not d.is_kept for d, each in zip(drafts, graphics, strict=True)],
    }
    return [
        replace(draft, doubts=tuple(reason for reason in flags if flags[reason][position]))
        for position, draft in enumerate(drafts)
    ]


def is_in_another_language(text: str, draft: Draft, run: Run) -> bool:
    """Than the one that a chat model was asked for. The user's own prompt may ask for any."""
    if draft.is_kept or not run.may_write_any_language:
        return False
    has_our_prompt = draft.context.prompt is None and run.prompt in OUR_PROMPTS
    is_asked_for = has_our_prompt or not run.language.is_english
    return is_asked_for and run.language.is_clearly_not_that_of(text)


def _has_unconfirmed_text(drafts: list[Draft], run: Run) -> list[bool]:
    """Such text is left where cutting it would leave no whole phrase, or lose the prefix."""
    if not run.stages.tidy:
        return [False] * len(drafts)
    language = run.language
    cuts = [language.without_readings(draft.text, run.supplied(draft)) for draft in drafts]
    claims = [(d.photo, d.text, cut or d.text) for d, cut in zip(drafts, cuts, strict=True)]
    return [
        language.has_readings(draft.text, run.supplied(draft)) and not is_confirmed
        for draft, is_confirmed in zip(drafts, confirmed(claims, run), strict=True)
    ]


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
