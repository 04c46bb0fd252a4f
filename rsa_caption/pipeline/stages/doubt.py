"""Doubt: note the reasons to look at a caption, other than its not being distinct."""

from rsa_caption.pipeline.draft import Draft
from rsa_caption.pipeline.fit import are_graphics, fits
from rsa_caption.pipeline.reasons import DOES_NOT_FIT
from rsa_caption.pipeline.run import Run
from rsa_caption.pipeline.scales import DOUBTFUL
from rsa_caption.pipeline.stages.edit import confirmed
from rsa_caption.pipeline.wording import without_readings
from rsa_caption.prompts import OUR_PROMPTS
from rsa_caption.speakers.abilities import lexicon_of, writes_only_english
from rsa_caption.speakers.whole import WholeSpeaker

TRUNCATED = "truncated"
PROBABLY_FALSE = "probably false"
UNCONFIRMED_TEXT = "unconfirmed text"
WRONG_LANGUAGE = "wrong language"
NOT_A_PHOTO = "not a photo"


def weigh(drafts: list[Draft], run: Run) -> list[Draft]:
    """Add `chance_true` and `doubtful_words`. Only a caption that the search wrote has them."""
    if isinstance(run.speaker, WholeSpeaker):
        return drafts
    lexicon = lexicon_of(run.speaker)
    written = {position: draft for position, draft in enumerate(drafts) if not draft.is_kept}
    drafts = list(drafts)
    for position, words in zip(written, run.weigh(written.values()), strict=True):
        chance = round(lexicon.chance(sum(word.log_truth for word in words)), 2)
        doubtful = (word.text.strip(",;:.!?") for word in words if word.truth < DOUBTFUL)
        drafts[position] = drafts[position].with_results(
            chance_true=chance, doubtful_words=tuple(dict.fromkeys(filter(None, doubtful)))
        )
    return drafts


def doubt(drafts: list[Draft], run: Run) -> list[Draft]:
    """Add to each weighed caption's `review`."""
    graphics = are_graphics(run, [draft.photo for draft in drafts])
    flags = {
        TRUNCATED: [draft.hypotheses[0].truncated for draft in drafts],
        PROBABLY_FALSE: [_is_probably_false(draft, run) for draft in drafts],
        UNCONFIRMED_TEXT: _has_unconfirmed_text(drafts, run),
        DOES_NOT_FIT: [fit.is_poor for fit in fits(run, [(d.photo, d.text) for d in drafts])],
        WRONG_LANGUAGE: [is_in_another_language(draft.text, draft, run) for draft in drafts],
        NOT_A_PHOTO: [each and not d.is_kept for d, each in zip(drafts, graphics, strict=True)],
    }
    return [
        draft.with_results(tuple(reason for reason in flags if flags[reason][position]))
        for position, draft in enumerate(drafts)
    ]


def is_in_another_language(text: str, draft: Draft, run: Run) -> bool:
    """Whether a chat model ignored the language that we asked for. A user's prompt may ask any."""
    if draft.is_kept or writes_only_english(run.speaker):
        return False
    has_our_prompt = draft.context.prompt is None and run.prompt in OUR_PROMPTS
    is_asked_for = has_our_prompt or not run.language.is_english
    return is_asked_for and run.language.is_clearly_not_that_of(text)


def _has_unconfirmed_text(drafts: list[Draft], run: Run) -> list[bool]:
    """Whether each caption still has a number or quotation that `edit` found no way to cut."""
    if not run.stages.tidy:
        return [False] * len(drafts)
    if not run.language.is_english:
        return [run.language.has_readings(draft.text, run.supplied(draft)) for draft in drafts]
    cuts = [without_readings(draft.text, run.supplied(draft)) for draft in drafts]
    claims = [(d.photo, d.text, cut or d.text) for d, cut in zip(drafts, cuts, strict=True)]
    return [
        cut != draft.text and not is_confirmed
        for draft, cut, is_confirmed in zip(drafts, cuts, confirmed(claims, run), strict=True)
    ]


def _is_probably_false(draft: Draft, run: Run) -> bool:
    """The lexicon knows only English, and would say so of nearly any other language's caption."""
    chances = [each.chance_true for each in draft.captions.values() if each.chance_true is not None]
    return run.language.is_english and any(chance < 0.5 for chance in chances)
