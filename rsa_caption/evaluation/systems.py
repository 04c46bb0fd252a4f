"""The systems that an evaluation compares: speakers under settings, other tools, and people."""

import itertools
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

from rsa_caption.evaluation.rows import HUMAN
from rsa_caption.evaluation.testset import TestSet
from rsa_caption.method import ScoreFunction
from rsa_caption.options import METHOD_NAMES, SHARED_WITH_BASELINE, Options
from rsa_caption.pipeline.cache import Stored
from rsa_caption.pipeline.captioner import Captioner
from rsa_caption.pipeline.image_set import ImageSet
from rsa_caption.pipeline.plan import GroupIndices
from rsa_caption.pipeline.signature import option_settings
from rsa_caption.speakers.whole import WholeSpeaker

Settings = Mapping[str, Any]  # keyword arguments of `Captioner.caption`

NOT_FOR_A_BASELINE = ("method", "parameters", "search", "rerank", "guide")


class Written(NamedTuple):
    """A system's caption of one target."""

    text: str
    in_review: bool | None = None  # whether the system asks for it to be looked at, if it can
    chance_true: float | None = None  # as the system states it, if it can


@dataclass(frozen=True)
class System:
    """What one row of a report scores."""

    model: str
    method: str
    settings: dict[str, Any]  # those that were asked for, to label the row
    signature: str
    captions: Callable[[], list[Written]]  # one for each target
    baseline: str | None = None  # the signature of the system to compare with
    shaped_by: Sequence[object] = field(default=(), repr=False)  # the speaker, and its listeners
    checker: object = field(default=None, repr=False)
    words: Sequence[str] = field(default=(), repr=False)  # that the speaker knows
    human: bool = False


@dataclass(frozen=True)
class Sweep:
    """What all the speakers of an evaluation share."""

    test: TestSet
    settings: Sequence[Settings]
    baseline: str | ScoreFunction  # a method
    search_only: bool
    journal: Stored


def human_system(test: TestSet) -> System:
    """Each image's first reference caption."""
    captions = [Written(test.references.captions[image][0]) for image in test.targets]
    return System(HUMAN, "first reference", {}, HUMAN, lambda: captions, human=True)


def unused_name(name: str, used: Collection[str]) -> str:
    """The name, numbered if it is taken."""
    numbered = (f"{name}#{n}" for n in itertools.count(2))
    return next(each for each in itertools.chain([name], numbered) if each not in used)


class SpeakerSystems:
    """One speaker under each of a sweep's settings. Its images are encoded once for them all."""

    def __init__(self, name: str, captioner: Captioner, sweep: Sweep) -> None:
        self._name = name
        self._captioner = captioner
        self._sweep = sweep
        self._names: dict[int, str] = {}  # of methods and guides that were given as objects

    def __iter__(self) -> Iterator[System]:
        """A system for each of the settings, each after its baseline."""
        for asked in self._sweep.settings:
            captioner = self._configured(asked)
            if captioner.options.is_literal:  # the listener's options play no part
                captioner = replace(captioner, options=captioner.options.baseline())
            system = self._system(captioner, asked)
            baseline = self._baseline(captioner, asked)
            yield baseline
            if system.signature != baseline.signature:
                yield replace(system, baseline=baseline.signature)

    def _baseline(self, captioner: Captioner, asked: Settings) -> System:
        """The baseline's method, under those of the asked settings that apply to it."""
        if self._sweep.baseline == "literal":
            shared = {name: value for name, value in asked.items() if name in SHARED_WITH_BASELINE}
            plain = captioner.without_stages(captioner.stages.merge_copies)
            literal = replace(plain, options=captioner.options.baseline(), guide=None)
            return self._system(literal, shared)
        inherited = {key: value for key, value in asked.items() if key not in NOT_FOR_A_BASELINE}
        inherited["method"] = self._sweep.baseline
        return self._system(self._configured(inherited), inherited)

    def _configured(self, asked: Settings) -> Captioner:
        changes = {**asked, "guide": asked.get("guide") or None}
        distractors = max(map(len, self._sweep.test.clusters)) - 1
        captioner = self._captioner.configured(distractors=distractors, **changes)
        if self._sweep.search_only:
            captioner = replace(captioner.without_stages(merge_copies=False), search_only=True)
        return replace(captioner, one_for_each=True)

    def _system(self, captioner: Captioner, asked: Settings) -> System:
        signature = captioner.signature
        speaker = captioner.speaker
        label = {name: value for name, value in asked.items() if name != "method"}
        label |= label.pop("parameters", {})
        if captioner.search_only:
            label["search_only"] = True

        # Different objects may share a name, and each needs a row of its own.
        names = {"method": self._method_name(captioner.options)}
        if not signature.is_complete:
            names["speaker"] = self._name
        for role, listener in [("guide", captioner.guide), ("checker", captioner.stages.checker)]:
            if listener and listener is asked.get(role):
                names[role] = label[role] = self._name_for(listener, signature.settings[role])
        return System(
            model=self._name,
            method=names["method"],
            settings=label,
            signature=str(replace(signature, settings={**signature.settings, **names})),
            captions=partial(self._captions, captioner),
            shaped_by=[speaker, *captioner.listeners],
            checker=captioner.stages.checker,
            words=() if isinstance(speaker, WholeSpeaker) else speaker.vocabulary.words,
        )

    def _method_name(self, options: Options) -> str:
        if isinstance(options.method, str):
            return options.method
        return self._name_for(options.method, option_settings(options)["method"])

    def _name_for(self, thing: object, name: str) -> str:
        if id(thing) not in self._names:
            self._names[id(thing)] = unused_name(name, [*METHOD_NAMES, *self._names.values()])
        return self._names[id(thing)]

    @cached_property
    def _images(self) -> ImageSet:
        return self._captioner.read(self._sweep.test.images, progress=True)

    def _captions(self, captioner: Captioner) -> list[Written]:
        sweep = self._sweep
        groups = [GroupIndices(cluster, cluster) for cluster in sweep.test.cluster_indices]
        found = captioner.run(self._images, groups, sweep.journal, progress=True)
        captions = [
            by_image[target]
            for group, by_image in zip(groups, found, strict=True)
            for target in group.targets
        ]
        return [Written(each.text, bool(each.review), each.chance_true) for each in captions]
