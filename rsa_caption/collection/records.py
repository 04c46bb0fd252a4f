"""From groups of files to the fields of their records. A file that fails stops no other."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from rsa_caption.collection.fields import CHANCE_TRUE, DOUBTFUL_WORDS, MACHINE
from rsa_caption.datasets.groups import Group, Member
from rsa_caption.io.records import Record
from rsa_caption.pipeline.cache import Stored
from rsa_caption.pipeline.caption import Caption
from rsa_caption.pipeline.captioner import Captioner
from rsa_caption.pipeline.context import NO_CONTEXT, Context
from rsa_caption.pipeline.draft import Draft
from rsa_caption.pipeline.image_set import read_images
from rsa_caption.pipeline.plan import GroupIndices
from rsa_caption.pipeline.run import Run
from rsa_caption.pipeline.runner import CAPTIONING
from rsa_caption.pipeline.sequence import caption_drafts
from rsa_caption.pipeline.stages.judge import COPY, REASONS, SAME_CAPTION

PhotoKey = tuple[int, str]  # a group's number, and a member's identity

OF_THE_VERDICT = ("distractors", "distinct", "reason", "probability", "rival")  # fields

log = logging.getLogger(__name__)


class Request(NamedTuple):
    """What the pipeline is to do for a photo."""

    context: Context = NO_CONTEXT
    is_wanted: bool = True  # or else it is only a distractor
    key: str | None = None  # names it in stored work; by default the SHA-256 of its file
    result: Mapping[str, Any] | None = None  # the stored fields of a kept machine caption


class Outcome(NamedTuple):
    """What came of a photo."""

    fields: Record  # with a caption, before any template, or an error; none for a distractor


class Captioned(NamedTuple):
    """What a run gave, and what it cost."""

    outcomes: dict[PhotoKey, Outcome]  # for the groups that had work to do
    encoded: int  # images whose features the cache did not have
    searched: int  # photos whose captions it did not have
    stale: Sequence[str] = ()  # the keys of free work that the run had no use for


def caption_photos(
    captioner: Captioner,
    groups: Sequence[Group],
    requests: Mapping[PhotoKey, Request],
    work: Stored | None = None,
    on_first: Callable[[PhotoKey, Outcome], None] | None = None,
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
    paths = list(dict.fromkeys(member.path for members in working for member in members))
    images, errors, encoded = read_images(captioner.speaker, paths, captioner.cache_dir, True)
    error_of = {paths[position]: error for position, error in errors.items()}
    image_of = {path: n for n, path in enumerate(path for path in paths if path not in error_of)}

    outcomes: dict[PhotoKey, Outcome] = {}
    by_image: list[dict[int, Member]] = []
    indices = []
    for number, members in enumerate(working):
        by_image.append({})
        contexts = {}
        for member in members:
            if member.path in error_of:
                outcomes[number, member.identity] = Outcome({"error": error_of[member.path]})
                continue
            image, request = image_of[member.path], request_for(number, member)
            images.keys[image] = request.key or images.keys[image]
            outcomes[number, member.identity] = Outcome({})
            by_image[number][image] = member
            contexts[image] = request.context
        targets = [image for image, each in by_image[number].items() if is_wanted(number, each)]
        indices.append(GroupIndices(list(contexts), targets, contexts))
    if not image_of:
        return Captioned(outcomes, encoded, 0)
    run = Run(captioner, images, indices, work, progress=True, ask_again=ask_again)

    def outcomes_of(draft: Draft) -> Iterator[tuple[PhotoKey, Outcome]]:
        members = by_image[draft.group]
        for image, caption in draft.captions().items():
            fields = _caption_fields(caption, members, captioner.options.n_best)
            stored = request_for(draft.group, members[image]).result
            if stored and draft.is_kept and not draft.context.is_final:
                fields = _renewed(stored, fields, _has_a_new_distractor(draft, run))
            yield (draft.group, members[image].identity), Outcome(fields)

    def on_draft(draft: Draft) -> None:
        if draft.error is not None:
            for image in draft.recipients:
                photo = draft.group, by_image[draft.group][image].identity
                outcomes[photo] = Outcome({"error": draft.error})
        elif on_first:
            for photo, outcome in outcomes_of(draft):
                on_first(photo, outcome)

    alone = []
    for draft in caption_drafts(run, on_draft):
        outcomes.update(outcomes_of(draft))
        if not (draft.trial.distractors or draft.is_kept):
            alone += [by_image[draft.group][image].name for image in draft.recipients]
    if alone:
        more = f" and {len(alone) - 1} more" if len(alone) > 1 else ""
        log.warning(
            "note: nothing to contrast with, so a plain caption: %s%s",
            alone[0],
            more,
        )
    return Captioned(outcomes, encoded, run.runner.computed[CAPTIONING], run.cache.stale())


def _caption_fields(caption: Caption, members: dict[int, Member], n_best: int) -> Record:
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
    return any(run.context(draft.group, n).earlier is None for n in draft.trial.distractors)


def _renewed(stored: Mapping[str, Any], judged: Record, has_a_new_distractor: bool) -> Record:
    """A kept machine caption's fields. What its search found carries over from the stored ones.

    So does its verdict, if nothing around it has changed. That verdict was on the caption before
    it was punctuated, and judging it again could tip a near tie.
    """
    fields = {name: stored.get(name, value) for name, value in judged.items()}
    fields |= {name: stored[name] for name in (CHANCE_TRUE, DOUBTFUL_WORDS) if name in stored}
    fields |= {"caption": judged["caption"], "status": MACHINE}
    is_shared = not {stored.get("reason"), judged["reason"]}.isdisjoint([COPY, SAME_CAPTION])
    if has_a_new_distractor or is_shared or stored.get("distractors") != judged["distractors"]:
        fields |= {name: judged[name] for name in OF_THE_VERDICT}
        doubts = [reason for reason in fields["review"] if reason not in REASONS]
        fields["review"] = [reason for reason in judged["review"] if reason in REASONS] + doubts
    return fields
