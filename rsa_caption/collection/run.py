"""From groups of files to result records. A file that fails does not stop the others."""

import logging
from collections.abc import Callable, Sequence
from typing import NamedTuple

from rsa_caption.captioner import Captioner, guide_scorer
from rsa_caption.collection.describe import CAPTIONING, Describer, Description
from rsa_caption.collection.features import encode_images
from rsa_caption.collection.groups import Group, Member
from rsa_caption.collection.journal import Journal
from rsa_caption.collection.lookalikes import Task
from rsa_caption.collection.writers import VERSION, Record
from rsa_caption.decoding.decode import check_guide
from rsa_caption.decoding.options import DEFAULT_DISTRACTORS, MAX_DISTRACTORS, Options, check_range
from rsa_caption.decoding.trials import check_size

log = logging.getLogger(__name__)


class Outcome(NamedTuple):
    """A record for each target and for each unreadable file, in the order given."""

    records: list[Record]
    encoded: int  # images that the cache did not have
    searched: int  # photos that the journal did not have


def check_request(
    groups: Sequence[Group], distractors: int, options: Options, guide: str | None
) -> None:
    """Refuse, before any work, what the search would refuse later."""
    check_range("distractors", distractors, 0, MAX_DISTRACTORS, whole=True)
    check_guide(options, guide is not None)
    check_size(options.beam, min(1 + distractors, max(len(group.members) for group in groups)))


def caption_groups(
    captioner: Captioner,
    groups: Sequence[Group],
    distractors: int = DEFAULT_DISTRACTORS,
    options: Options | None = None,
    guide: str | None = None,
    journal: Journal | None = None,
    on_draft: Callable[[Record], None] = lambda record: None,
) -> Outcome:
    """Caption the groups. `on_draft` gets each record as it is first found; some change later."""
    options, encoder = options or captioner.options, captioner.speaker.encoder
    paths = list(dict.fromkeys(member.path for group in groups for member in group.members))
    encoded = encode_images(encoder, paths, captioner.cache_dir, progress=True, fingerprints=True)
    errors = {paths[index]: error for index, error in encoded.errors.items()}
    rows = {paths[index]: row for row, index in enumerate(sorted(encoded.features))}
    readable = [{rows[m.path]: m for m in group.members if m.path in rows} for group in groups]
    tasks = [Task(list(g), [row for row, m in g.items() if m.is_target]) for g in readable]
    fresh, journal = len(encoded.fresh), journal or Journal()

    def record(index: int, member: Member, found: Description | None) -> Record:
        fields = (
            _fields(found, readable[index], options) if found else {"error": errors[member.path]}
        )
        head = {"image": member.name, "group": groups[index].id}
        return head | fields | {"version": VERSION} | dict(member.columns)

    def announce(index: int, drafts: dict[int, Description]) -> None:
        for row, found in drafts.items():
            on_draft(record(index, readable[index][row], found))

    described: list[dict[int, Description]] = [{} for _ in groups]
    if rows:
        album = encoded.album(encoder.device)
        del encoded  # the album holds the same features
        scorer = guide_scorer(captioner, guide, list(rows), options)
        context = encoder.signature + (scorer.listener.digest if scorer else "")
        describer = Describer(captioner.speaker, album, options, scorer, journal, True, context)
        described = describer.describe(tasks, distractors, announce)

    records = [
        record(index, member, described[index].get(rows.get(member.path, -1)))
        for index, group in enumerate(groups)
        for member in group.members
        if member.is_target or member.path in errors
    ]
    if alone := [record["image"] for record in records if record.get("distractors") == []]:
        more = f" and {len(alone) - 1} more" if alone[1:] else ""
        log.warning("note: nothing to contrast with, so a literal caption: %s%s", alone[0], more)
    return Outcome(records, fresh, journal.computed[CAPTIONING])


def _fields(found: Description, members: dict[int, Member], options: Options) -> Record:
    (best, *others), (reason, probability, rival) = found.hypotheses, found.verdict
    return {
        "caption": best.text,
        "literal": found.literal,
        "distractors": [members[row].name for row in found.distractors],
        "distinct": reason is None,
        "reason": reason,
        "probability": probability,
        "rival": None if rival is None else members[rival].name,
        "truncated": best.truncated,
        **({"alternatives": [other.text for other in others]} if options.n_best > 1 else {}),
    }
