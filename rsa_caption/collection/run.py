"""From groups of files to result records. A file that fails does not stop the others."""

import logging
from collections.abc import Sequence

import torch

from rsa_caption.captioner import Captioner, guide_scorer
from rsa_caption.collection.describe import Description, describe
from rsa_caption.collection.features import encode_images
from rsa_caption.collection.groups import Group, Member
from rsa_caption.collection.lookalikes import Task
from rsa_caption.collection.writers import VERSION, Record
from rsa_caption.decoding.decode import check_guide
from rsa_caption.decoding.options import DEFAULT_DISTRACTORS, MAX_DISTRACTORS, Options, check_range
from rsa_caption.decoding.trials import check_size

log = logging.getLogger(__name__)


def caption_groups(
    captioner: Captioner,
    groups: Sequence[Group],
    distractors: int = DEFAULT_DISTRACTORS,
    options: Options | None = None,
    guide: str | None = None,
) -> list[Record]:
    """A record for each target and for each unreadable file, in the order given."""
    options = options or captioner.options
    check_range("distractors", distractors, 0, MAX_DISTRACTORS, whole=True)
    check_guide(options, guide is not None)
    check_size(options.beam, min(1 + distractors, max(len(group.members) for group in groups)))

    encoder = captioner.speaker.encoder
    paths = list(dict.fromkeys(member.path for group in groups for member in group.members))
    encoded = encode_images(encoder, paths, captioner.cache_dir, progress=True)
    errors = {paths[index]: error for index, error in encoded.errors.items()}
    rows = {paths[index]: row for row, index in enumerate(encoded.features)}
    readable = [{rows[m.path]: m for m in group.members if m.path in rows} for group in groups]
    tasks = [Task(list(g), [row for row, m in g.items() if m.is_target]) for g in readable]
    described: list[dict[int, Description]] = [{} for _ in groups]
    if rows:
        features = torch.stack(list(encoded.features.values())).to(encoder.device)
        scorer = guide_scorer(captioner, guide, list(rows), options)
        described = describe(captioner.speaker, features, tasks, distractors, options, scorer, True)

    records: list[Record] = []
    for group, members, found in zip(groups, readable, described, strict=True):
        for member in group.members:
            record: Record = {"image": member.name, "group": group.id}
            if member.path in errors:
                records.append(record | {"error": errors[member.path], "version": VERSION})
            elif member.is_target:
                records.append(record | _fields(found[rows[member.path]], members, options))
    if alone := [record["image"] for record in records if record.get("distractors") == []]:
        more = f" and {len(alone) - 1} more" if alone[1:] else ""
        log.warning("note: nothing to contrast with, so a literal caption: %s%s", alone[0], more)
    return records


def _fields(found: Description, members: dict[int, Member], options: Options) -> Record:
    best, *others = found.hypotheses
    return {
        "caption": best.text,
        "literal": found.literal,
        "distractors": [members[row].name for row in found.distractors],
        "distinct": found.distinct,
        "truncated": best.truncated,
        **({"alternatives": [other.text for other in others]} if options.n_best > 1 else {}),
        "version": VERSION,
    }
