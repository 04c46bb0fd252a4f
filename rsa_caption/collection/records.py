"""From groups of files to the fields of their records. A file that fails stops no other."""

import logging
from collections.abc import Callable, Mapping, MutableMapping, Sequence
from dataclasses import replace
from types import MappingProxyType
from typing import Any, NamedTuple

from rsa_caption.collection.fields import MACHINE
from rsa_caption.datasets.groups import Group, Member
from rsa_caption.features.encode import encode_images
from rsa_caption.io.records import Record
from rsa_caption.pipeline.caption import Caption
from rsa_caption.pipeline.context import NO_CONTEXT, Context
from rsa_caption.pipeline.image_set import ImageSet
from rsa_caption.pipeline.journal import Journal
from rsa_caption.pipeline.pipeline import Pipeline
from rsa_caption.pipeline.plan import GroupIndices
from rsa_caption.pipeline.stages.propose import CAPTIONING
from rsa_caption.speakers.abilities import encoder_of

PhotoKey = tuple[int, str]  # a group's number, and a member's identity

log = logging.getLogger(__name__)


class Request(NamedTuple):
    """What the pipeline is to do for a photo."""

    context: Context = NO_CONTEXT
    digest: str | None = None  # of the content that the context's earlier caption was written for
    is_wanted: bool = True  # or else it is only a distractor
    key: str | None = None  # names it in stored work; by default the SHA-256 of its file
    result: Mapping[str, Any] = MappingProxyType({})  # its stored fields, if its text is kept


class Outcome(NamedTuple):
    """What came of a photo."""

    fields: Record  # with a caption, before any template, or an error; none for a distractor
    digest: str | None = None


class Captioned(NamedTuple):
    """What a run gave, and what it cost."""

    outcomes: dict[PhotoKey, Outcome]  # for the groups that had work to do
    encoded: int  # images that the cache did not have
    searched: int  # photos that the journal did not have
    stale: Sequence[str] = ()  # the keys of free work that the run had no use for


def caption_photos(
    pipeline: Pipeline,
    groups: Sequence[Group],
    requests: Mapping[PhotoKey, Request],
    work: MutableMapping[str, Any] | None = None,
    on_first: Callable[[PhotoKey, Outcome], None] | None = None,
    ask_again: bool = False,
) -> Captioned:
    """Caption the groups. `on_first` gets each caption as it is first found; some change later."""
    journal = Journal(work)

    def request_for(number: int, member: Member) -> Request:
        return requests.get((number, member.identity), Request())

    def is_wanted(number: int, member: Member) -> bool:
        return member.is_target and request_for(number, member).is_wanted

    working = [  # of each group, its members if it has work to do
        group.members if any(is_wanted(number, each) for each in group.members) else []
        for number, group in enumerate(groups)
    ]
    encoder = encoder_of(pipeline.speaker)
    paths = list(dict.fromkeys(member.path for members in working for member in members))
    encoded = encode_images(encoder, paths, pipeline.cache_dir, progress=True, fingerprints=True)
    newly_encoded = len(encoded.fresh)
    errors = {paths[index]: error for index, error in encoded.errors.items()}
    outcomes = {
        (number, member.identity): Outcome({"error": errors[member.path]})
        for number, members in enumerate(working)
        for member in members
        if member.path in errors
    }
    readable = [path for path in paths if path not in errors]
    if not readable:
        return Captioned(outcomes, newly_encoded, 0)

    images = ImageSet.of_readable(paths, encoded, encoder.device)
    del encoded  # `images` holds a copy of its features
    image_of = {path: image for image, path in enumerate(readable)}
    by_image = [
        {image_of[member.path]: member for member in members if member.path in image_of}
        for members in working
    ]
    for number, members_by_image in enumerate(by_image):
        for image, member in members_by_image.items():
            images.keys[image] = request_for(number, member).key or images.keys[image]

    def indices_of(number: int) -> GroupIndices:
        members = by_image[number]
        targets = [image for image, member in members.items() if is_wanted(number, member)]
        contexts = {
            image: _context(request_for(number, member), images.keys[image])
            for image, member in members.items()
        }
        return GroupIndices(list(members), targets, contexts)

    failures: dict[tuple[int, int], str] = {}  # by group and image

    def note_failure(number: int, image: int, message: str) -> None:
        failures[number, image] = message

    def outcome_of(number: int, image: int, caption: Caption | None) -> Outcome:
        if (number, image) in failures:
            return Outcome({"error": failures[number, image]})
        n_best = pipeline.options.n_best
        fields = _caption_fields(caption, by_image[number], n_best) if caption else {}
        return Outcome(fields, images.keys[image])

    def announce(number: int, captions: dict[int, Caption]) -> None:
        for image, caption in captions.items():
            if on_first:
                photo = (number, by_image[number][image].identity)
                on_first(photo, outcome_of(number, image, caption))

    indices = [indices_of(number) for number in range(len(groups))]
    captions = pipeline.run(
        images, indices, journal, progress=True, on_first_caption=announce, on_failure=note_failure
    )
    alone = []
    for number, members in enumerate(by_image):
        for image, member in members.items():
            outcome = outcome_of(number, image, captions[number].get(image))
            outcomes[number, member.identity] = outcome
            if outcome.fields.get("distractors") == []:
                alone.append(member.name)
    _note_lone_images(alone)
    return Captioned(outcomes, newly_encoded, journal.computed[CAPTIONING], journal.stale())


def _context(request: Request, digest: str) -> Context:
    """A replaced photo has no earlier caption."""
    if request.digest in (None, digest):
        return request.context
    return replace(request.context, earlier=None)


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
    if n_best > 1:
        fields["alternatives"] = [hypothesis.text for hypothesis in caption.hypotheses[1:]]
    return fields


def _note_lone_images(alone: Sequence[str]) -> None:
    if alone:
        more = f" and {len(alone) - 1} more" if len(alone) > 1 else ""
        log.warning("note: nothing to contrast with, so a literal caption: %s%s", alone[0], more)
