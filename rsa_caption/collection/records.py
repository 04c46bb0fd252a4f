"""From groups of files to the fields of their records. A file that fails stops no other."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from rsa_caption.collection.fields import CHANCE_TRUE, DOUBTFUL_WORDS, MACHINE
from rsa_caption.collection.listings import Photo
from rsa_caption.collection.plan import Request
from rsa_caption.datasets.groups import Group, Member
from rsa_caption.io.records import Record
from rsa_caption.pipeline.caption import Caption
from rsa_caption.pipeline.captioner import Captioner
from rsa_caption.pipeline.context import GroupIndices
from rsa_caption.pipeline.draft import Draft
from rsa_caption.pipeline.image_set import read_images
from rsa_caption.pipeline.reasons import COPY, REASONS, SAME_CAPTION
from rsa_caption.pipeline.run import Run
from rsa_caption.pipeline.runner import CAPTIONING, Stored
from rsa_caption.pipeline.sequence import caption_drafts
from rsa_caption.speakers.abilities import AnySpeaker

OF_THE_VERDICT = ("distractors", "distinct", "reason", "probability", "rival")  # fields

log = logging.getLogger(__name__)


class Captioned(NamedTuple):
    """What a run gave, and what it cost."""

    results: dict[Photo, Record]  # with a caption, before any template, or with an error
    encoded: int  # images whose features the cache did not have
    searched: int  # photos whose captions it did not have
    stale: Sequence[str] = ()  # the keys of free work that the run had no use for


class GroupImages:
    """The groups' files, read for the pipeline, which knows an image by its index.

    Attributes:
        errors: Why each unreadable file is so, by its member's identity.
        index: Of each other file, likewise.
        members: For each group, its readable members by their indices.
    """

    def __init__(
        self, speaker: AnySpeaker, groups: Sequence[Sequence[Member]], cache_dir: Path | None
    ) -> None:
        paths = {member.identity: member.path for group in groups for member in group}
        files = list(paths.values())
        self.images, errors, self.encoded = read_images(speaker, files, cache_dir, progress=True)
        self.errors = {identity: errors[n] for n, identity in enumerate(paths) if n in errors}
        readable = (identity for identity in paths if identity not in self.errors)
        self.index = {identity: index for index, identity in enumerate(readable)}
        self.members = [
            {self.index[each.identity]: each for each in group if each.identity in self.index}
            for group in groups
        ]


def caption_photos(
    captioner: Captioner,
    groups: Sequence[Group],
    requests: Mapping[Photo, Request],
    work: Stored | None = None,
    on_first: Callable[[Photo, Record], None] | None = None,
    ask_again: bool = False,
) -> Captioned:
    """Caption the groups. `on_first` gets each caption as it is first found; some change later."""

    def request_for(number: int, member: Member) -> Request:
        return requests.get((number, member.identity), Request())

    def is_wanted(number: int, member: Member) -> bool:
        return member.is_target and request_for(number, member).is_wanted

    working = [  # of each group, its members if it has work to do
        group.members if any(is_wanted(number, each) for each in group.members) else []
        for number, group in enumerate(groups)
    ]
    read = GroupImages(captioner.speaker, working, captioner.cache_dir)
    results: dict[Photo, Record] = {
        (number, member.identity): {"error": read.errors[member.identity]}
        for number, members in enumerate(working)
        for member in members
        if member.identity in read.errors
    }
    if not read.index:
        return Captioned(results, read.encoded, 0)

    indices = []
    for number, members in enumerate(read.members):
        contexts = {}
        for image, member in members.items():
            request = request_for(number, member)
            read.images.keys[image] = request.key or read.images.keys[image]
            contexts[image] = request.context
        targets = [image for image, member in members.items() if is_wanted(number, member)]
        indices.append(GroupIndices(list(members), targets, contexts))
    run = Run(captioner, read.images, indices, work, progress=True, ask_again=ask_again)

    def results_of(draft: Draft) -> Iterator[tuple[Photo, Record]]:
        members = read.members[draft.group]
        for image, caption in draft.captions.items():
            fields = caption_fields(caption, members, captioner.options.n_best)
            stored = request_for(draft.group, members[image]).result
            if stored and draft.is_kept and not draft.context.is_final:
                fields = _renewed(stored, fields, _has_a_new_distractor(draft, run))
            yield (draft.group, members[image].identity), fields

    def on_draft(draft: Draft) -> None:
        if draft.error is not None:
            for image in draft.recipients:
                photo = draft.group, read.members[draft.group][image].identity
                results[photo] = {"error": draft.error}
        elif on_first:
            for photo, fields in results_of(draft):
                on_first(photo, fields)

    alone = []
    for draft in caption_drafts(run, on_draft):
        results.update(results_of(draft))
        if not (draft.trial.distractors or draft.is_kept):
            alone += [read.members[draft.group][image].name for image in draft.recipients]
    if alone:
        more = f" and {len(alone) - 1} more" if len(alone) > 1 else ""
        log.warning("note: nothing to contrast with, so a plain caption: %s%s", alone[0], more)
    return Captioned(results, read.encoded, run.runner.computed[CAPTIONING], run.runner.stale())


def caption_fields(caption: Caption, members: Mapping[int, Member], n_best: int = 1) -> Record:
    """A caption as a record holds it. `members` are those of its group, by their indices."""
    fields = {
        "caption": caption.text,
        "literal": caption.literal,
        "distractors": [members[image].name for image in caption.distractors],
        "distinct": caption.distinct,
        "reason": caption.reason,
        "probability": caption.probability,
        "rival": None if caption.rival is None else members[caption.rival].name,
        "truncated": caption.truncated,
        "review": list(caption.review),
        "status": MACHINE,
    }
    if caption.chance_true is not None:
        fields |= {CHANCE_TRUE: caption.chance_true, DOUBTFUL_WORDS: list(caption.doubtful_words)}
    if n_best > 1:
        fields["alternatives"] = [hypothesis.text for hypothesis in caption.hypotheses[1:]]
    return fields


def _has_a_new_distractor(draft: Draft, run: Run) -> bool:
    return any(run.groups[draft.group].context(n).earlier is None for n in draft.trial.distractors)


def _renewed(stored: Record, judged: Record, has_a_new_distractor: bool) -> Record:
    """A kept machine caption's fields. What its search found carries over from the stored ones.

    So does its verdict, if nothing around it has changed. That verdict was on the caption before
    it was punctuated, and judging it again could tip a near tie.
    """
    fields: Record = {name: stored.get(name, value) for name, value in judged.items()}
    fields |= {name: stored[name] for name in (CHANCE_TRUE, DOUBTFUL_WORDS) if name in stored}
    fields |= {"caption": judged["caption"], "status": MACHINE}
    is_shared = not {stored.get("reason"), judged["reason"]}.isdisjoint([COPY, SAME_CAPTION])
    if has_a_new_distractor or is_shared or stored.get("distractors") != judged["distractors"]:
        fields |= {name: judged[name] for name in OF_THE_VERDICT}
        doubts = [reason for reason in fields["review"] if reason not in REASONS]
        fields["review"] = [reason for reason in judged["review"] if reason in REASONS] + doubts
    return fields
