"""From groups to drafts: which photos to caption, and against which look-alikes.

A photo and its copies count as one image. A draft starts empty, or with a kept text.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from types import MappingProxyType
from typing import NamedTuple

from torch import Tensor

from rsa_caption.decoding.hypotheses import Hypothesis
from rsa_caption.decoding.trials import Trial, check_size
from rsa_caption.errors import InputError
from rsa_caption.features.neighbours import nearest, nearest_to_any
from rsa_caption.images.copies import find_originals
from rsa_caption.pipeline.context import NO_CONTEXT, Context
from rsa_caption.pipeline.draft import Draft
from rsa_caption.pipeline.image_set import ImageSet


class GroupIndices(NamedTuple):
    """A group, as indices into an `ImageSet`."""

    images: list[int]
    targets: list[int]  # those to caption
    contexts: Mapping[int, Context] = MappingProxyType({})  # by image, for those that have one


class Planner:
    """Plans the drafts of the group numbered `number`."""

    def __init__(
        self,
        number: int,
        group: GroupIndices,
        images: ImageSet,
        embeddings: Tensor,
        merge_copies: bool = True,
    ) -> None:
        self._number = number
        self._group = group
        originals = _originals(group, images) if merge_copies else {n: n for n in group.images}
        self._copies: dict[int, list[int]] = defaultdict(list)  # of each photo, itself included
        for image in group.images:
            self._copies[originals[image]].append(image)
        self._recipients: dict[int, list[int]] = defaultdict(list)  # of each target photo
        for image in group.targets:
            self._recipients[originals[image]].append(image)

        # Sorted by content, so that ties fall alike whatever order the images came in.
        self._photos = sorted(self._copies, key=images.keys.__getitem__)
        self._embeddings = embeddings[self._photos]
        place = {photo: place for place, photo in enumerate(self._photos)}
        self._target_places = [place[photo] for photo in self._recipients]

    def one_for_each(self, distractors: int) -> list[Draft]:
        """A draft for each target photo, against its nearest other photos."""
        neighbours = nearest(self._embeddings, self._target_places, distractors)
        drafts = []
        for (photo, recipients), places in zip(self._recipients.items(), neighbours, strict=True):
            copies = self._copies[photo]
            draft = Draft(
                group=self._number,
                trial=Trial((photo,), tuple(self._photos[place] for place in places)),
                recipients=tuple(recipients),
                copies=tuple(copies) if len(copies) > 1 else (),
            )
            drafts += self._by_kept_text(draft)
        return drafts + self._bystanders()

    def one_for_all(self, distractors: int) -> list[Draft]:
        """One draft that all of the targets share, against the photos nearest to any of them."""
        targets = self._group.targets
        if len(targets) == len(self._group.images) > 1:
            raise InputError(
                "a caption for a set needs some images as targets, and others to contrast"
            )
        check_size(1, len(self._target_places))
        places = nearest_to_any(self._embeddings, self._target_places, distractors)
        showing_a_target = {copy for photo in self._recipients for copy in self._copies[photo]}
        draft = Draft(
            group=self._number,
            trial=Trial(tuple(self._recipients), tuple(self._photos[place] for place in places)),
            recipients=tuple(targets),
            copies=tuple(sorted(showing_a_target.difference(targets))),
        )
        return self._by_kept_text(draft) + self._bystanders()

    def _by_kept_text(self, draft: Draft) -> list[Draft]:
        """A draft for each kept text among the recipients, and one for those that have none."""
        if not self._group.contexts:
            return [draft]
        sharing = defaultdict(list)
        for image in draft.recipients:
            context = self._context_of(image)
            sharing[context.earlier, context.is_final].append(image)
        return [
            self._with_context(replace(draft, recipients=tuple(images)))
            for images in sharing.values()
        ]

    def _bystanders(self) -> list[Draft]:
        """Drafts for the kept texts of the other images, so that no target repeats one."""
        targets = set(self._group.targets)
        drafts = []
        for photo, copies in self._copies.items():
            for image in copies:
                context = self._context_of(image)
                if context.earlier and image not in targets:
                    draft = Draft(group=self._number, trial=Trial((photo,)), recipients=())
                    drafts.append(_filled(draft, replace(context, is_final=True)))
        return drafts

    def _with_context(self, draft: Draft) -> Draft:
        """Give the draft the frames and table text of all its recipients, who share its caption."""
        contexts = [self._context_of(image) for image in draft.recipients]
        frames = frozenset(frame for context in contexts for frame in context.frames)
        supplied = " ".join(context.supplied for context in contexts)
        set_apart = [
            photo
            for photo in draft.trial.distractors
            if all(frames.isdisjoint(self._context_of(n).frames) for n in self._copies[photo])
        ]
        context = replace(contexts[0], frames=frames, supplied=supplied)
        return _filled(replace(draft, set_apart=frozenset(set_apart)), context)

    def _context_of(self, image: int) -> Context:
        return self._group.contexts.get(image, NO_CONTEXT)


def _filled(draft: Draft, context: Context) -> Draft:
    """The draft with this context, and with its kept text if it has one."""
    if context.earlier is None:
        return replace(draft, context=context)
    kept = Hypothesis(context.earlier, score=0.0, truncated=False)
    return replace(draft, context=context, hypotheses=(kept,), is_kept=True)


def _originals(group: GroupIndices, images: ImageSet) -> dict[int, int]:
    """For each image of the group, the largest of its copies, or itself."""
    keys = [images.keys[image] for image in group.images]
    sources = [images.sources[image] for image in group.images]
    places = find_originals(images.fingerprints[group.images], keys, sources)
    return {image: group.images[place] for image, place in zip(group.images, places, strict=True)}
