"""From groups to drafts: which photos to caption, and against which look-alikes.

A photo and its copies count as one image. A draft starts empty, or with a kept text.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from rsa_caption.decoding.hypotheses import Hypothesis
from rsa_caption.decoding.trials import Trial, check_size
from rsa_caption.errors import InputError
from rsa_caption.features.neighbours import nearest, nearest_to_any
from rsa_caption.images.copies import find_originals
from rsa_caption.pipeline.context import Context, GroupIndices
from rsa_caption.pipeline.draft import Draft
from rsa_caption.pipeline.run import Run

ByPhoto = dict[int, list[int]]  # images, by the largest of their copies


def plan(run: Run) -> list[Draft]:
    """The drafts of all the run's groups."""
    drafts: list[Draft] = []
    for number, group in enumerate(run.groups):
        if group.targets:
            originals = dict(zip(group.images, _originals(group.images, run), strict=True))
            copies = _by_photo(group.images, originals)
            for draft in _empty_drafts(number, _by_photo(group.targets, originals), copies, run):
                drafts += _by_kept_text(draft, group, copies) if group.contexts else [draft]
            drafts += _bystanders(number, group, copies)
    return drafts


def _originals(members: list[int], run: Run) -> list[int]:
    """For each image of a group, the largest of its copies, or itself."""
    if not run.stages.merge_copies:
        return members
    keys = [run.images.keys[image] for image in members]
    sources = [run.images.sources[image] for image in members]
    return [members[n] for n in find_originals(run.images.fingerprints[members], keys, sources)]


def _by_photo(images: Sequence[int], originals: dict[int, int]) -> ByPhoto:
    found = defaultdict(list)
    for image in images:
        found[originals[image]].append(image)
    return found


def _empty_drafts(number: int, targets: ByPhoto, copies: ByPhoto, run: Run) -> Iterator[Draft]:
    """A draft for each target photo, against its nearest others. A set of targets shares one."""
    # Sorted by content, so that ties fall alike whatever order the images came in.
    photos = sorted(copies, key=run.images.keys.__getitem__)
    place = {photo: place for place, photo in enumerate(photos)}
    search = run.embeddings[photos], [place[photo] for photo in targets], run.captioner.distractors
    if run.captioner.describes_sets:
        group = run.groups[number]
        if len(group.targets) == len(group.images) > 1:
            raise InputError(
                "a caption for a set needs some images as targets, and others to contrast"
            )
        check_size(1, len(targets))
        trial = Trial(tuple(targets), tuple(photos[n] for n in nearest_to_any(*search)))
        others = {copy for photo in targets for copy in copies[photo]}.difference(group.targets)
        yield Draft(number, trial, tuple(group.targets), tuple(sorted(others)))
        return
    for (photo, recipients), places in zip(targets.items(), nearest(*search), strict=True):
        trial = Trial((photo,), tuple(photos[n] for n in places))
        yield Draft(number, trial, tuple(recipients), tuple(copies[photo]))


def _by_kept_text(draft: Draft, group: GroupIndices, copies: ByPhoto) -> Iterator[Draft]:
    """A draft for each kept text among the recipients, and one for those that have none.

    Each has the frames and table text of all its recipients, who share its caption.
    """
    sharing = defaultdict(list)
    for image in draft.recipients:
        sharing[group.context(image).earlier, group.context(image).is_final].append(image)
    for images in sharing.values():
        contexts = [group.context(image) for image in images]
        frames = frozenset(frame for context in contexts for frame in context.frames)
        supplied = " ".join(context.supplied for context in contexts)
        set_apart = frozenset(
            photo
            for photo in draft.trial.distractors
            if all(frames.isdisjoint(group.context(copy).frames) for copy in copies[photo])
        )
        own = replace(draft, recipients=tuple(images), set_apart=set_apart)
        yield _filled(own, replace(contexts[0], frames=frames, supplied=supplied))


def _bystanders(number: int, group: GroupIndices, copies: ByPhoto) -> Iterator[Draft]:
    """Drafts for the kept texts of the other images, so that no target repeats one."""
    targets = set(group.targets)
    for photo, images in copies.items():
        for image in images:
            if group.context(image).earlier and image not in targets:
                context = replace(group.context(image), is_final=True)
                yield _filled(Draft(number, Trial((photo,)), recipients=()), context)


def _filled(draft: Draft, context: Context) -> Draft:
    """The draft with this context, and with its kept text if it has one."""
    if context.earlier is None:
        return replace(draft, context=context)
    kept = Hypothesis(context.earlier, score=0.0, truncated=False)
    return replace(draft, context=context, hypotheses=(kept,), is_kept=True)
