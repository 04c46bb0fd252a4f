"""Tidy: cut openings and unconfirmed text, and write whole sentences."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

from rsa_caption.decoding.hypotheses import Hypothesis
from rsa_caption.decoding.trials import Trial
from rsa_caption.pipeline import wording
from rsa_caption.pipeline.draft import Draft
from rsa_caption.pipeline.runner import Job
from rsa_caption.pipeline.scales import NAME_GAIN
from rsa_caption.pipeline.workspace import Workspace


def tidy(drafts: list[Draft], work: Workspace) -> list[Draft]:
    """Edit each draft's candidates. A draft whose best caption stays the same keeps its scores."""
    beams = tidied(drafts, [draft.hypotheses for draft in drafts], work)
    return [
        replace(draft, hypotheses=tuple(beam))
        if beam[0].text == draft.text
        else draft.with_hypotheses(beam)
        for draft, beam in zip(drafts, beams, strict=True)
    ]


def tidied(
    drafts: Sequence[Draft], beams: Sequence[Sequence[Hypothesis]], work: Workspace
) -> list[list[Hypothesis]]:
    """Each draft's beam, edited and in its order. Captions that became the same count once."""
    photos = [draft.photo for draft, beam in zip(drafts, beams, strict=True) for _ in beam]
    cut = [_cut(hypothesis, work) for beam in beams for hypothesis in beam]
    edited = iter(_without_unconfirmed_names(cut, photos, work))
    return [different(list(islice(edited, len(beam)))) for beam in beams]


def different(hypotheses: Sequence[Hypothesis]) -> list[Hypothesis]:
    """The first of each set of hypotheses that are the same caption."""
    first: dict[tuple[str, ...], Hypothesis] = {}
    for hypothesis in hypotheses:
        first.setdefault(wording.words_of(hypothesis.text), hypothesis)
    return list(first.values())


def punctuate(drafts: list[Draft], work: Workspace) -> list[Draft]:
    """Give captions a capital and a full stop. Their words are the same, so their scores stay."""

    def written(text: str) -> str:
        if not work.options.prefix:  # which stays as it was typed
            text = text[:1].upper() + text[1:]
        has_room = len(text) != work.options.max_characters
        return wording.with_full_stop(text) if has_room else text

    return [
        replace(
            draft,
            hypotheses=tuple(replace(h, text=written(h.text)) for h in draft.hypotheses),
            literal=written(draft.literal),
            spoken=draft.text,
        )
        for draft in drafts
    ]


def _cut(hypothesis: Hypothesis, work: Workspace) -> Hypothesis:
    """Without an opening, a broken last clause, or anything that the speaker read off the photo."""
    hypothesis = _edited(hypothesis, wording.without_opening(hypothesis.text), work)
    if hypothesis.truncated:
        whole_clauses = wording.shortenings(hypothesis.text, keep=len(work.options.prefix) - 1)
        if whole_clauses:
            hypothesis = replace(hypothesis, text=whole_clauses[-1], truncated=False)
    return _edited(hypothesis, wording.without_readings(hypothesis.text, work.supplied), work)


def _without_unconfirmed_names(
    hypotheses: Sequence[Hypothesis], photos: Sequence[int], work: Workspace
) -> list[Hypothesis]:
    """A name stays if the checker finds that the caption fits its photo much better with it."""
    result = [_edited(h, wording.without_names(h.text, work.supplied), work) for h in hypotheses]
    if not work.scale.compares_captions:
        return result
    named = [n for n, hypothesis in enumerate(hypotheses) if hypothesis != result[n]]
    with_name = work.listen([Job(Trial((photos[n],)), hypotheses[n].text) for n in named])
    without = work.listen([Job(Trial((photos[n],)), result[n].text) for n in named])
    for n, fit_with, fit_without in zip(named, with_name, without, strict=True):
        if fit_with[photos[n]] - fit_without[photos[n]] >= NAME_GAIN:
            result[n] = hypotheses[n]
    return result


def _edited(hypothesis: Hypothesis, text: str, work: Workspace) -> Hypothesis:
    """The hypothesis with this text, unless that is empty or has lost the user's prefix."""
    prefix = wording.words_of(work.options.prefix)
    words = wording.words_of(text)
    return (
        replace(hypothesis, text=text) if words and words[: len(prefix)] == prefix else hypothesis
    )
