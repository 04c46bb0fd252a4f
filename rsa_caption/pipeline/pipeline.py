"""The pipeline: plan the drafts, and pass them through the stages."""

import logging
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from rsa_caption.decoding.decode import check_guide, check_options
from rsa_caption.digests import digest_of
from rsa_caption.errors import InputError, check_range
from rsa_caption.listeners.protocol import Listener
from rsa_caption.options import DEFAULT_DISTRACTORS, MAX_DISTRACTORS, Options
from rsa_caption.pipeline.answers import cost_of
from rsa_caption.pipeline.caption import Caption
from rsa_caption.pipeline.draft import Draft
from rsa_caption.pipeline.image_set import ImageSet
from rsa_caption.pipeline.journal import Journal
from rsa_caption.pipeline.languages import ENGLISH, Language
from rsa_caption.pipeline.plan import GroupIndices, Planner
from rsa_caption.pipeline.signature import Signature, option_settings
from rsa_caption.pipeline.stages.doubt import doubt
from rsa_caption.pipeline.stages.escalate import escalate, escalate_twins
from rsa_caption.pipeline.stages.fit import fit
from rsa_caption.pipeline.stages.judge import judge
from rsa_caption.pipeline.stages.keep import keep_earlier
from rsa_caption.pipeline.stages.propose import CAPTIONING, propose, propose_plain
from rsa_caption.pipeline.stages.score import score
from rsa_caption.pipeline.stages.separate import separate
from rsa_caption.pipeline.stages.tidy import punctuate, tidy
from rsa_caption.pipeline.stages.whole import (
    ask_again,
    choose,
    keep_best,
    propose_whole,
    separate_whole,
)
from rsa_caption.pipeline.workspace import Stage, Workspace
from rsa_caption.speakers.protocol import Loaded, Speaker
from rsa_caption.speakers.tokenless import Tokenless
from rsa_caption.stage_settings import Stages

OnFirstCaption = Callable[[int, dict[int, Caption]], None]  # a group, and captions by image
OnFailure = Callable[[int, int, str], None]  # a group, an image, and why it has no caption

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Pipeline:
    """A speaker with all of its settings.

    Attributes:
        speaker: S0.
        options: How to decode.
        stages: Which stages run. Its checker is a loaded `Listener`.
        distractors: How many of its most similar images each target is told from.
        guide: The listener that reranks, if it is not the speaker itself.
        exact: Whether the models were loaded with their approximations off.
        search_only: Give what the search finds: merge no copies, and run no stage that edits.
        one_for_each: Give each target its own caption, even if the method can describe a set.
        language: Of the captions. The speaker's prompt asks for it already.
        own_listener: What listens for a speaker of whole captions, if the stages have no checker.
        cache_dir: Where such a speaker's answers are kept.
    """

    speaker: Speaker[Any]
    options: Options
    stages: Stages = field(default_factory=Stages)
    distractors: int = DEFAULT_DISTRACTORS
    guide: Listener | None = None
    exact: bool = False
    search_only: bool = False
    one_for_each: bool = False
    language: Language = ENGLISH
    own_listener: Listener | None = None
    cache_dir: Path | None = None

    def __post_init__(self) -> None:
        check_range("distractors", self.distractors, 0, MAX_DISTRACTORS, whole=True)
        check_speaker(self.speaker, self.options)
        check_guide(self.options, self.guide is not None)

    def photo_stages(self) -> list[Stage]:
        """The first stages, which need no other photo's caption and get a few drafts at a time."""
        if self._is_whole:
            choosing = [choose, ask_again] if self.options.has_listener else [score]
            return [propose_whole, *(self._edits() or [fit]), *choosing]
        if self._is_cautious:
            return [propose_plain, *self._edits(), score, escalate]
        return [propose, *self._edits(), score]

    def group_stages(self) -> list[Stage]:
        """The stages that compare photos' captions. They get every group's drafts at once."""
        if self.search_only or not (self.distractors and self.options.has_listener):
            return []
        if self._is_whole:
            return [separate_whole]
        return [escalate_twins] if self._is_cautious else [separate, *self._edits()]

    def closing_stages(self) -> list[Stage]:
        """The last stages, after which no search runs. They also run on each first result."""
        stages: list[Stage] = [keep_earlier, score, judge, doubt]
        if self._is_whole:
            stages.insert(0, keep_best)
        if tidy in self._edits() and (self._is_whole or self.speaker.vocabulary.level == "token"):
            stages.append(punctuate)  # our own models write neither capitals nor full stops
        return stages

    def _edits(self) -> list[Stage]:
        """The stages that edit captions' words. They run after each search."""
        if self.search_only:
            return []
        return [tidy, fit] if self.stages.tidy else [fit]

    @property
    def _is_whole(self) -> bool:
        return isinstance(self.speaker, Tokenless)

    @property
    def _checker(self) -> Any:
        return self.stages.checker or self.own_listener

    @property
    def _is_cautious(self) -> bool:
        can_escalate = self.options.has_listener and not self._targets_share_a_caption
        return self.stages.cautious and can_escalate and not self.search_only

    @property
    def _targets_share_a_caption(self) -> bool:
        options = self.options
        return options.describes_sets and options.listens_while_searching and not self.one_for_each

    @property
    def listeners(self) -> list[Listener]:
        """The models beside the speaker that shape the captions."""
        return [listener for listener in (self.guide, self._checker) if listener]

    @property
    def signature(self) -> Signature:
        """All that decides the captions. Every field of `Options` and of `Stages` is among it."""
        loaded = self.speaker if isinstance(self.speaker, Loaded) else None
        settings = {
            "model": _name_of(self.speaker),
            "exact": self.exact,
            **(loaded.settings if loaded else {}),
            "distractors": self.distractors,
            "guide": self.guide and _name_of(self.guide),
            **option_settings(self.options),
            **vars(self.stages),
            "checker": self._checker and _name_of(self._checker),
            "search_only": self.search_only,
        }
        if not self.language.is_english:
            settings["language"] = self.language.tag
        has_digests = all(digest_of(model) for model in (self.speaker, *self.listeners))
        return Signature(
            settings,
            precision=loaded.precision if loaded else "unknown",
            is_complete=has_digests and isinstance(self.options.method, str),
        )

    def run(
        self,
        images: ImageSet,
        groups: Sequence[GroupIndices],
        journal: Journal | None = None,
        progress: bool = False,
        on_first_caption: OnFirstCaption | None = None,
        on_failure: OnFailure | None = None,
    ) -> list[dict[int, Caption]]:
        """For each group, its targets' captions by image.

        `on_first_caption` is told of each as it leaves the photo stages. Some change afterwards.
        `on_failure` is told of each image that a speaker of whole captions gave none. Without it,
        that is an error.
        """
        captions: list[dict[int, Caption]] = [{} for _ in groups]
        for draft in self.drafts(images, groups, journal, progress, on_first_caption, on_failure):
            captions[draft.group] |= draft.captions()
        return captions

    def drafts(
        self,
        images: ImageSet,
        groups: Sequence[GroupIndices],
        journal: Journal | None = None,
        progress: bool = False,
        on_first_caption: OnFirstCaption | None = None,
        on_failure: OnFailure | None = None,
    ) -> list[Draft]:
        """As `run`, but the finished drafts, which also say how each caption came about."""
        if journal is None or not self.signature.is_complete:
            journal = Journal()
        work = Workspace(
            self.speaker,
            self.options,
            replace(self.stages, checker=self._checker),
            self.guide,
            images,
            groups,
            journal,
            progress,
            self.language,
            self.cache_dir,
        )
        through = partial(_through, work=work, on_failure=on_failure)
        drafts: list[Draft] = []
        try:
            for some in work.runner.in_rounds(CAPTIONING, self._plan(groups, work)):
                some = through(self.photo_stages(), some)
                drafts += some
                # Closed now, while the speaker holds these prompts. The journal keeps the work.
                for draft in through(self.closing_stages(), some):
                    if on_first_caption:
                        on_first_caption(draft.group, draft.captions())
            return through([*self.group_stages(), *self.closing_stages()], drafts)
        finally:
            if self._is_whole and work.asker.spent:
                log.info("%s", cost_of(work.asker.spent))

    def _plan(self, groups: Sequence[GroupIndices], work: Workspace) -> list[Draft]:
        drafts = []
        for number, group in enumerate(groups):
            if not group.targets:
                continue
            merge_copies = self.stages.merge_copies and not self.search_only
            planner = Planner(number, group, work.images, work.embeddings, merge_copies)
            if self._targets_share_a_caption:
                drafts += planner.one_for_all(self.distractors)
            else:
                drafts += planner.one_for_each(self.distractors)
        return drafts


def check_speaker(speaker: Speaker[Any], options: Options) -> None:
    """Refuse, before any work, options that this speaker cannot follow."""
    if isinstance(speaker, Tokenless):
        speaker.check_options(options)
    else:
        check_options(speaker, options)


def _through(
    stages: Sequence[Stage], drafts: list[Draft], work: Workspace, on_failure: OnFailure | None
) -> list[Draft]:
    """The drafts that came through all of the stages."""
    for stage in stages:
        drafts = stage(drafts, work)
        for draft in drafts:
            if draft.error is not None:
                _report_failure(draft, work, on_failure)
        drafts = [draft for draft in drafts if draft.error is None]
    return drafts


def _report_failure(draft: Draft, work: Workspace, on_failure: OnFailure | None) -> None:
    for image in draft.recipients:
        source = work.images.sources[image]
        name = source if isinstance(source, str | os.PathLike) else f"image {image}"
        message = f"no caption for {name}: {draft.error}"
        if on_failure is None:
            raise InputError(message)
        on_failure(draft.group, image, message)


def _name_of(model: object) -> str:
    return digest_of(model) or type(model).__name__
