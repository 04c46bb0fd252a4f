"""Judging texts that people already have, by the pipeline's stages that need no speaker."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, NoReturn

import torch

from rsa_caption.collection.fields import (
    DECORATIVE,
    FOUND_TEXT,
    MACHINE,
    MISSING,
    PLACEHOLDER,
    VERSION,
)
from rsa_caption.collection.placeholders import is_placeholder
from rsa_caption.datasets.groups import Group, Member
from rsa_caption.decoding.hypotheses import Hypothesis
from rsa_caption.io.records import Record
from rsa_caption.listeners.protocol import Listener
from rsa_caption.pipeline.captioner import Captioner
from rsa_caption.pipeline.draft import Draft
from rsa_caption.pipeline.fit import UNKNOWN, fits
from rsa_caption.pipeline.image_set import read_images
from rsa_caption.pipeline.plan import GroupIndices, Planner
from rsa_caption.pipeline.run import Run
from rsa_caption.pipeline.stages.doubt import DOES_NOT_FIT
from rsa_caption.pipeline.stages.judge import FITS_A_RIVAL, SAME_CAPTION, judge
from rsa_caption.pipeline.stages.score import score
from rsa_caption.speakers.whole import FOR_ONE_SENTENCE, WholeSpeaker

# Logits of SigLIP 2, chosen on dev photos with scripts/measure_check.py.
LEAST_FIT = -6.5
RIVAL_LEAD = 4.0  # by which a rival must fit better; a third of true product names lose by less

log = logging.getLogger(__name__)


class Text(NamedTuple):
    """What one listing of a photo says of it."""

    group: int  # its number
    member: Member
    name: str  # the photo's, as this listing gives it
    text: str | None  # None if it is missing, and empty if the photo is decorative

    @property
    def lack(self) -> str | None:
        """Why there is nothing for the listener to read, if that is a fault."""
        if self.text is None:
            return MISSING
        return PLACEHOLDER if is_placeholder(self.text, self.name) else None


class _NoSpeaker(WholeSpeaker):
    """A pipeline whose texts are all given has only its checker to run."""

    digest = precision = "none"
    english_only = False

    def answer(self, _: object, /) -> NoReturn:
        raise AssertionError("a check asks for no caption")


def judge_texts(
    groups: Sequence[Group],
    texts: Sequence[Text],
    checker: Listener,
    distractors: int,
    cache_dir: Path | None,
    errors: Mapping[str, str],
) -> list[Record]:
    """A record for each text. `errors` are already known, by the members' identities."""
    speaker = _NoSpeaker("check", torch.device("cpu"), takes_prompts=False)
    captioner = Captioner(speaker=speaker, options=FOR_ONE_SENTENCE).configured(
        checker=checker, distractors=distractors
    )
    paths = {member.identity: member.path for group in groups for member in group.members}
    images, unread, _ = read_images(speaker, list(paths.values()), cache_dir, progress=True)
    errors = {each: errors.get(each, unread[n]) for n, each in enumerate(paths) if n in unread}
    image_of = {each: n for n, each in enumerate(each for each in paths if each not in errors)}
    names = [  # of each group, by image
        {image_of[each.identity]: each.name for each in group.members if each.identity in image_of}
        for group in groups
    ]
    indices = [GroupIndices(list(by_image), list(by_image)) for by_image in names]
    readable = [text for text in texts if text.member.identity in image_of]
    fields = iter(
        _judged(Run(captioner, images, indices), readable, image_of, names) if readable else []
    )
    records = []
    for text in texts:
        error = errors.get(text.member.identity)
        record = {"image": text.name, "group": groups[text.group].id}
        records.append(
            record | ({"error": error} if error else next(fields)) | {"version": VERSION}
        )
    return records


def _judged(
    run: Run, texts: Sequence[Text], image_of: Mapping[str, int], names: Sequence[Mapping[int, str]]
) -> list[Record]:
    """Copies of one photo may share a text, so they are neither rivals nor duplicates."""
    planned = {}
    for number, group in enumerate(run.groups):
        if group.images:
            planner = Planner(number, group, run.images, run.embeddings)
            for draft in planner.one_for_each(run.captioner.distractors):
                for image in draft.recipients:
                    planned[number, image] = replace(draft, recipients=(image,), copies=())
    drafts = [planned[text.group, image_of[text.member.identity]] for text in texts]
    fields = [
        _unjudged(text, draft, names[text.group]) for text, draft in zip(texts, drafts, strict=True)
    ]

    worded = {
        position: drafts[position].with_hypotheses([Hypothesis(text.text, 0.0, truncated=False)])
        for position, text in enumerate(texts)
        if text.text and not text.lack
    }
    judged = judge(score(list(worded.values()), run), run)
    found = fits(run, [(draft.photo, draft.text) for draft in judged])
    if found and found[0] is UNKNOWN:
        log.warning("note: this checker cannot tell whether a text fits its photo at all")
    for position, draft, fit in zip(worded, judged, found, strict=True):
        (verdict,) = draft.verdicts.values()
        flags = {
            SAME_CAPTION: verdict.reason == SAME_CAPTION,
            DOES_NOT_FIT: fit.logit < LEAST_FIT,
            FITS_A_RIVAL: bool(draft.close_rivals(margin=-RIVAL_LEAD)),
        }
        fields[position] |= {
            "distinct": verdict.reason is None,
            "reason": verdict.reason,
            "probability": verdict.probability,
            "rival": None if verdict.rival is None else names[draft.group][verdict.rival],
            "review": [reason for reason in flags if flags[reason]],
        }
    return fields


def _unjudged(text: Text, draft: Draft, names: Mapping[int, str]) -> Record:
    fields = {
        "caption": text.text or "",
        "distractors": [names[image] for image in draft.trial.distractors],
        "distinct": False,
        "reason": None,
        "probability": None,
        "rival": None,
        "truncated": False,
        "review": [text.lack] if text.lack else [],
        "status": MACHINE,
    }
    if text.text is None:
        return fields
    return fields | ({FOUND_TEXT: text.text} if text.text else {DECORATIVE: True})
