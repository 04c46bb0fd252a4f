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
from rsa_caption.pipeline.scales import WRITING_GAIN
from rsa_caption.speakers.whole import WholeSpeaker


def edit(drafts: list[Draft], run: Run) -> list[Draft]:
    """Tidy each draft's candidates, if that is asked for, and shorten them to the room it has."""
    beams = tidied(drafts, [list(draft.hypotheses) for draft in drafts], run)
    return [
        draft.with_hypotheses(_within(run.room(draft), each, run.language) for each in beam)
        for draft, beam in zip(drafts, beams, strict=True)
    ]


def tidied(
    drafts: Sequence[Draft], beams: list[list[Hypothesis]], run: Run
) -> list[list[Hypothesis]]:
    """Each draft's beam, edited if `tidy` is on. Captions that became the same count once."""
    if not run.stages.tidy:
        return beams
    owners = [draft for draft, beam in zip(drafts, beams, strict=True) for _ in beam]
    hypotheses = [_cut(hypothesis, run) for beam in beams for hypothesis in beam]
    # Writing that the checker confirms stays whole, with any name in it.
    settled: set[int] = set()
    writing = (wording.without_readings, wording.without_names) if run.language.is_english else ()
    for without in writing:
        cuts = {
            n: _edited(each, without(each.text, run.supplied(owners[n])), run)
            for n, each in enumerate(hypotheses)
            if n not in settled
        }
        claims = [(owners[n].photo, hypotheses[n].text, cut.text) for n, cut in cuts.items()]
        for n, is_confirmed in zip(cuts, confirmed(claims, run), strict=True):
            if is_confirmed:
                settled.add(n)
            else:
                hypotheses[n] = cuts[n]
    edited = iter(hypotheses)
    return [different(list(islice(edited, len(beam)))) for beam in beams]


def confirmed(claims: Sequence[tuple[int, str, str]], run: Run) -> list[bool]:
    """For each photo, a text and a cut of it: whether the checker much prefers the whole text."""
    tested = [claim for claim in claims if claim[1] != claim[2] and run.scale.compares_captions]
    jobs = [Job(Trial((photo,)), text) for photo, *texts in tested for text in texts]
    scores = iter(run.listen(jobs))
    gains = {claim: next(scores)[claim[0]] - next(scores)[claim[0]] for claim in tested}
    return [gains.get(claim, 0) >= WRITING_GAIN for claim in claims]


def different(hypotheses: Sequence[Hypothesis]) -> list[Hypothesis]:
    """The first of each set of hypotheses that are the same caption."""
    first: dict[tuple[str, ...], Hypothesis] = {}
    for hypothesis in hypotheses:
        first.setdefault(wording.words_of(hypothesis.text), hypothesis)
    return list(first.values())


def punctuate(drafts: list[Draft], run: Run) -> list[Draft]:
    """Give the results a capital and a full stop. A draft's own text stays as it was spoken."""
    speaker = run.speaker
    # Our own models were trained on captions that have neither.
    writes_sentences = isinstance(speaker, WholeSpeaker) or speaker.vocabulary.level == "token"
    if not (run.stages.tidy and writes_sentences):
        return drafts
    return [draft if draft.is_kept else _punctuated(draft, run) for draft in drafts]


def _punctuated(draft: Draft, run: Run) -> Draft:
    context = draft.context
    language = run.language

    def written(text: str) -> str:
        if language.is_english and context.starts_a_sentence and not run.options.prefix:
            text = text[:1].upper() + text[1:]  # a prefix stays as it was typed
        if not context.ends_a_sentence:
            return language.without_full_stop(text)
        return text if len(text) == run.room(draft) else language.with_full_stop(text)

    hypotheses = tuple(replace(each, text=written(each.text)) for each in draft.hypotheses)
    literal = written(draft.literal)
    return draft.with_results(text=hypotheses[0].text, literal=literal, hypotheses=hypotheses)


def _within(room: int, hypothesis: Hypothesis, language: Language) -> Hypothesis:
    """Cut at the last clause that fits. A caption with none is cut at a word, and is truncated."""
    if len(hypothesis.text) <= room:
        return hypothesis
    clauses = [text for text in language.shortenings(hypothesis.text) if len(text) <= room]
    if clauses:
        return replace(hypothesis, text=clauses[-1], truncated=False)
    return replace(hypothesis, text=language.cut_at_a_word(hypothesis.text, room), truncated=True)


def _cut(hypothesis: Hypothesis, run: Run) -> Hypothesis:
    """Cut off the caption's markup, its opening, a broken end and a loop."""
    language = run.language
    hypothesis = _edited(hypothesis, wording.without_markdown(hypothesis.text), run)
    if language.is_english:
        hypothesis = _edited(hypothesis, wording.without_opening(hypothesis.text), run)
    if hypothesis.truncated:
        whole = language.without_broken_end(hypothesis.text, keep=len(run.options.prefix) - 1)
        if whole:
            hypothesis = replace(hypothesis, text=whole, truncated=False)
    return _edited(hypothesis, language.without_loop(hypothesis.text), run)


def _edited(hypothesis: Hypothesis, text: str, run: Run) -> Hypothesis:
    """The hypothesis with this text, unless that is empty or has lost the user's prefix."""
    prefix = wording.words_of(run.options.prefix)
    words = wording.words_of(text)
    return (
        replace(hypothesis, text=text) if words and words[: len(prefix)] == prefix else hypothesis
    )
