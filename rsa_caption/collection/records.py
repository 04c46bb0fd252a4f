"""From groups of files to result records. A file that fails does not stop the others."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from rsa_caption.collection.fields import MACHINE, VERSION, passed_through
from rsa_caption.datasets.groups import Group, Member
from rsa_caption.features.encode import encode_images
from rsa_caption.io.records import Record
from rsa_caption.pipeline.caption import Caption
from rsa_caption.pipeline.image_set import ImageSet
from rsa_caption.pipeline.journal import Journal
from rsa_caption.pipeline.pipeline import Pipeline
from rsa_caption.pipeline.plan import GroupIndices
from rsa_caption.pipeline.stages.propose import CAPTIONING
from rsa_caption.speakers.abilities import encoder_of

log = logging.getLogger(__name__)


class Captioned(NamedTuple):
    """What a run gave, and what it cost."""

    records: list[Record]  # for each target and each unreadable file, in the order given
    encoded: int  # images that the cache did not have
    searched: int  # photos that the journal did not have


def caption_groups(
    pipeline: Pipeline,
    groups: Sequence[Group],
    cache_dir: Path | None = None,
    journal: Journal | None = None,
    on_first_record: Callable[[Record], None] = lambda record: None,
) -> Captioned:
    """Caption the groups. `on_first_record` gets each as it is first found; some change later."""
    journal = journal or Journal()
    encoder = encoder_of(pipeline.speaker)
    paths = list(dict.fromkeys(member.path for group in groups for member in group.members))
    encoded = encode_images(encoder, paths, cache_dir, progress=True, fingerprints=True)
    newly_encoded = len(encoded.fresh)
    errors = {paths[index]: error for index, error in encoded.errors.items()}
    readable = [path for path in paths if path not in errors]
    image_of = {path: image for image, path in enumerate(readable)}
    members = [  # of each group, by image
        {image_of[member.path]: member for member in group.members if member.path in image_of}
        for group in groups
    ]

    def records_of(number: int, image: int, caption: Caption) -> list[Record]:
        fields = _caption_fields(caption, members[number], pipeline.options.n_best)
        return _records(groups[number], members[number][image], fields)

    def announce(number: int, captions: dict[int, Caption]) -> None:
        for image, caption in captions.items():
            for record in records_of(number, image, caption):
                on_first_record(record)

    captions: list[dict[int, Caption]] = []
    if readable:
        images = ImageSet.of_readable(paths, encoded, encoder.device)
        del encoded  # `images` holds a copy of its features
        indices = [_indices(each) for each in members]
        captions = pipeline.run(images, indices, journal, progress=True, on_first_caption=announce)

    records = []
    for number, group in enumerate(groups):
        for member in group.members:
            if member.path in errors:
                records += _records(group, member, {"error": errors[member.path]})
            elif member.is_target:
                image = image_of[member.path]
                records += records_of(number, image, captions[number][image])
    _note_lone_images(records)
    return Captioned(records, newly_encoded, journal.computed[CAPTIONING])


def _indices(members: dict[int, Member]) -> GroupIndices:
    targets = [image for image, member in members.items() if member.is_target]
    return GroupIndices(list(members), targets)


def _records(group: Group, member: Member, fields: Record) -> list[Record]:
    """One for each row that lists the image."""
    return [
        {"image": listing.name, "group": group.id, **fields, "version": VERSION}
        | passed_through(listing.columns)
        for listing in member.listings
    ]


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


def _note_lone_images(records: Sequence[Record]) -> None:
    alone = [record["image"] for record in records if record.get("distractors") == []]
    if alone:
        more = f" and {len(alone) - 1} more" if len(alone) > 1 else ""
        log.warning("note: nothing to contrast with, so a literal caption: %s%s", alone[0], more)
