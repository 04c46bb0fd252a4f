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
from rsa_caption.collection.records import OF_THE_VERDICT, GroupImages, caption_fields
from rsa_caption.datasets.groups import Group
from rsa_caption.decoding.hypotheses import Hypothesis
from rsa_caption.io.records import Record
from rsa_caption.listeners.protocol import Listener
from rsa_caption.pipeline.captioner import Captioner
from rsa_caption.pipeline.context import GroupIndices
from rsa_caption.pipeline.fit import UNKNOWN, fits
from rsa_caption.pipeline.plan import plan
from rsa_caption.pipeline.reasons import DOES_NOT_FIT, FITS_A_RIVAL, SAME_CAPTION
from rsa_caption.pipeline.run import Run
from rsa_caption.pipeline.stages.judge import judge
from rsa_caption.pipeline.stages.score import score
from rsa_caption.speakers.whole import FOR_ONE_SENTENCE, WholeSpeaker

# Logits of SigLIP 2, chosen on dev photos with scripts/measure_check.py.
LEAST_FIT = -6.5
RIVAL_LEAD = 4.0  # by which a rival must fit better; a third of true product names lose by less

log = logging.getLogger(__name__)


class Text(NamedTuple):
    """What one listing of a photo says of it."""

    group: int  # its number
    identity: str  # the photo's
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
    read = GroupImages(speaker, [group.members for group in groups], cache_dir)
    readable = [text for text in texts if text.identity in read.index]
    judged = _judged(captioner, readable, read) if readable else {}
    records = []
    for text in texts:
        names = {"image": text.name, "group": groups[text.group].id}
        error = errors.get(text.identity) or read.errors.get(text.identity)
        records.append(names | ({"error": error} if error else judged[text]) | {"version": VERSION})
    return records


def _judged(captioner: Captioner, texts: Sequence[Text], read: GroupImages) -> dict[Text, Record]:
    """Copies of one photo may share a text, so they are neither rivals nor duplicates."""
    groups = [GroupIndices(list(members), list(members)) for members in read.members]
    run = Run(captioner, read.images, groups)
    planned = {
        (draft.group, image): replace(draft, recipients=(image,), copies=())
        for draft in plan(run)
        for image in draft.recipients
    }

    fields = {}
    worded = {}  # the texts that the listener reads
    for text in texts:
        draft = planned[text.group, read.index[text.identity]]
        distractors = [read.members[text.group][image].name for image in draft.trial.distractors]
        fields[text] = _unjudged(text, distractors)
        if text.text and not text.lack:
            worded[text] = draft.with_hypotheses([Hypothesis(text.text, 0.0, truncated=False)])

    judged = judge(score(list(worded.values()), run), run)
    found = fits(run, [(draft.photo, draft.text) for draft in judged])
    if found and found[0] is UNKNOWN:
        log.warning("note: this checker cannot tell whether a text fits its photo at all")
    for text, draft, fit in zip(worded, judged, found, strict=True):
        (caption,) = draft.captions.values()
        verdict = caption_fields(caption, read.members[text.group])
        findings = {
            SAME_CAPTION: caption.reason == SAME_CAPTION,
            DOES_NOT_FIT: fit.logit < LEAST_FIT,
            FITS_A_RIVAL: bool(draft.close_rivals(margin=-RIVAL_LEAD)),
        }
        fields[text] |= {name: verdict[name] for name in OF_THE_VERDICT}
        fields[text]["review"] = [reason for reason, is_found in findings.items() if is_found]
    return fields


def _unjudged(text: Text, distractors: list[str]) -> Record:
    fields = {
        "caption": text.text or "",
        "distractors": distractors,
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
