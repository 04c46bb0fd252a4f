"""Weigh: ask the lexicon how likely each word of a caption is to be true."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from rsa_caption.decoding.trials import Trial
from rsa_caption.decoding.words import Word, weigh_words
from rsa_caption.pipeline.draft import Draft
from rsa_caption.pipeline.run import Run
from rsa_caption.pipeline.runner import Job, Task
from rsa_caption.speakers.abilities import lexicon_of
from rsa_caption.speakers.protocol import Speaker
from rsa_caption.speakers.whole import WholeSpeaker

DOUBTFUL = 0.8  # a word is doubtful if its probability of being true is lower


def weigh(drafts: list[Draft], run: Run) -> list[Draft]:
    """Fill in `chance_true` and `doubtful_words`. Only a caption that the search wrote has them."""
    if isinstance(run.speaker, WholeSpeaker):
        return drafts
    lexicon = lexicon_of(run.speaker)
    written = {position: draft for position, draft in enumerate(drafts) if not draft.is_kept}
    drafts = list(drafts)
    for position, words in zip(written, weighed_words(written.values(), run), strict=True):
        doubtful = (word.text.strip(",;:.!?") for word in words if word.truth < DOUBTFUL)
        drafts[position] = replace(
            drafts[position],
            chance_true=round(lexicon.chance(sum(word.log_truth for word in words)), 2),
            doubtful_words=tuple(dict.fromkeys(filter(None, doubtful))),
        )
    return drafts


def weighed_words(drafts: Iterable[Draft], run: Run) -> list[list[Word]]:
    """The words of each draft's caption, less those of the user's own prefix."""

    def work(speaker: Speaker[Any], jobs: Sequence[Job]) -> list[list[Word]]:
        images = [job.trial.targets[0] for job in jobs]
        return weigh_words(speaker, run.images.features, images, [job.text for job in jobs])

    # Whether the speaker would stop at the full stop says nothing of the words before it.
    jobs = [d.job(Trial((d.photo,)), run.language.without_full_stop(d.text)) for d in drafts]
    task = Task("weighing", ["weigh", run.speaker_key], run.by_prompt(work), list[Word])
    return [words[len(run.options.prefix.split()) :] for words in run.runner.run(task, jobs)]
