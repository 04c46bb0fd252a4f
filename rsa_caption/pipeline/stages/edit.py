"""Edit: cut openings and unconfirmed text, keep within the limit, and write whole sentences."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

from rsa_caption.decoding.hypotheses import Hypothesis
from rsa_caption.decoding.trials import Trial
from rsa_caption.pipeline import wording
from rsa_caption.pipeline.draft import Draft
from rsa_caption.pipeline.languages import Language
from rsa_caption.pipeline.run import Run
from rsa_caption.pipeline.runner import Job
from rsa_caption.pipeline.scales import NAME_GAIN


def edit(drafts: list[Draft], run: Run) -> list[Draft]:
    """Tidy each draft's candidates, if that is asked for, and shorten them to the room it has."""
    beams: Sequence[Sequence[Hypothesis]] = [draft.hypotheses for draft in drafts]
    if run.stages.tidy:
        beams = tidied(drafts, beams, run)
    edited = []
    for draft, beam in zip(drafts, beams, strict=True):
        room = draft.context.room(run.options.max_characters)
        edited.append(draft.with_hypotheses(_within(room, each, run.language) for each in beam))
    return edited


def tidied(
    drafts: Sequence[Draft], beams: Sequence[Sequence[Hypothesis]], run: Run
) -> list[list[Hypothesis]]:
    """Each draft's beam, edited and in its order. Captions that became the same count once."""
    owners = [draft for draft, beam in zip(drafts, beams, strict=True) for _ in beam]
    hypotheses = [hypothesis for beam in beams for hypothesis in beam]
    cut = [
        _cut(hypothesis, owner, run) for hypothesis, owner in zip(hypotheses, owners, strict=True)
    ]
    edited = iter(_without_unconfirmed_names(cut, owners, run))
    return [different(list(islice(edited, len(beam)))) for beam in beams]


def different(hypotheses: Sequence[Hypothesis]) -> list[Hypothesis]:
    """The first of each set of hypotheses that are the same caption."""
    first: dict[tuple[str, ...], Hypothesis] = {}
    for hypothesis in hypotheses:
        first.setdefault(wording.words_of(hypothesis.text), hypothesis)
    return list(first.values())


def punctuate(drafts: list[Draft], run: Run) -> list[Draft]:
    """Give captions a capital and a full stop. Their words are the same, so their scores stay."""
    return [draft if draft.is_kept else _punctuated(draft, run) for draft in drafts]


def _punctuated(draft: Draft, run: Run) -> Draft:
    context = draft.context
    language = run.language

    def written(text: str) -> str:
        if context.starts_a_sentence and not run.options.prefix:  # which stays as it was typed
            text = language.capitalised(text)
        if not context.ends_a_sentence:
            return language.without_full_stop(text)
        has_room = len(text) != context.room(run.options.max_characters)
        return language.with_full_stop(text) if has_room else text

    hypotheses = tuple(replace(each, text=written(each.text)) for each in draft.hypotheses)
    return replace(draft, hypotheses=hypotheses, literal=written(draft.literal), spoken=draft.text)


def _within(room: int | None, hypothesis: Hypothesis, language: Language) -> Hypothesis:
    """Cut at the last clause that fits. A caption with none is cut at a word, and is truncated."""
    if room is None or len(hypothesis.text) <= room:
        return hypothesis
    clauses = [text for text in language.shortenings(hypothesis.text) if len(text) <= room]
    if clauses:
        return replace(hypothesis, text=clauses[-1], truncated=False)
    return replace(hypothesis, text=language.cut_at_a_word(hypothesis.text, room), truncated=True)


def _cut(hypothesis: Hypothesis, draft: Draft, run: Run) -> Hypothesis:
    """Without markup, an opening, a broken end, a loop, or what the speaker read off the photo."""
    language = run.language
    for edit in (wording.without_markdown, language.without_opening):
        hypothesis = _edited(hypothesis, edit(hypothesis.text), run)
    if hypothesis.truncated:
        whole = language.without_broken_end(hypothesis.text, keep=len(run.options.prefix) - 1)
        if whole:
            hypothesis = replace(hypothesis, text=whole, truncated=False)
    hypothesis = _edited(hypothesis, language.without_loop(hypothesis.text), run)
    text = language.without_readings(hypothesis.text, run.supplied(draft))
    return _edited(hypothesis, text, run)


def _without_unconfirmed_names(
    hypotheses: Sequence[Hypothesis], owners: Sequence[Draft], run: Run
) -> list[Hypothesis]:
    """A name stays if the checker finds that the caption fits its photo much better with it."""
    without_names = run.language.without_names
    result = [
        _edited(hypothesis, without_names(hypothesis.text, run.supplied(owner)), run)
        for hypothesis, owner in zip(hypotheses, owners, strict=True)
    ]
    if not run.scale.compares_captions:
        return result
    photos = [owner.photo for owner in owners]
    named = [n for n, hypothesis in enumerate(hypotheses) if hypothesis != result[n]]
    with_name = run.listen([Job(Trial((photos[n],)), hypotheses[n].text) for n in named])
    without = run.listen([Job(Trial((photos[n],)), result[n].text) for n in named])
    for n, fit_with, fit_without in zip(named, with_name, without, strict=True):
        if fit_with[photos[n]] - fit_without[photos[n]] >= NAME_GAIN:
            result[n] = hypotheses[n]
    return result


def _edited(hypothesis: Hypothesis, text: str, run: Run) -> Hypothesis:
    """The hypothesis with this text, unless that is empty or has lost the user's prefix."""
    prefix = wording.words_of(run.options.prefix)
    words = wording.words_of(text)
    return (
        replace(hypothesis, text=text) if words and words[: len(prefix)] == prefix else hypothesis
    )
