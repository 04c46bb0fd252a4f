"""The pipeline: plan the drafts, and pass them through the stages."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from rsa_caption.decoding.decode import check_guide, check_options
from rsa_caption.digests import digest_of
from rsa_caption.errors import check_range
from rsa_caption.listeners.protocol import Listener
from rsa_caption.options import DEFAULT_DISTRACTORS, MAX_DISTRACTORS, Options
from rsa_caption.pipeline.caption import Caption
from rsa_caption.pipeline.draft import Draft
from rsa_caption.pipeline.image_set import ImageSet
from rsa_caption.pipeline.journal import Journal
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
from rsa_caption.pipeline.workspace import Stage, Workspace
from rsa_caption.speakers.protocol import Loaded, Speaker
from rsa_caption.stage_settings import Stages

# What each setting is in an output that was written before the setting existed.
LATER_SETTINGS = vars(Options()) | vars(Stages()) | {"search_only": False}

OnFirstCaption = Callable[[int, dict[int, Caption]], None]  # a group, and captions by image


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
    """

    speaker: Speaker[Any]
    options: Options
    stages: Stages = field(default_factory=Stages)
    distractors: int = DEFAULT_DISTRACTORS
    guide: Listener | None = None
    exact: bool = False
    search_only: bool = False
    one_for_each: bool = False

    def __post_init__(self) -> None:
        check_range("distractors", self.distractors, 0, MAX_DISTRACTORS, whole=True)
        check_options(self.speaker, self.options)
        check_guide(self.options, self.guide is not None)

    def photo_stages(self) -> list[Stage]:
        """The first stages, which need no other photo's caption and get a few drafts at a time."""
        if self._is_cautious:
            return [propose_plain, *self._edits(), score, escalate]
        return [propose, *self._edits(), score]

    def group_stages(self) -> list[Stage]:
        """The stages that compare photos' captions. They get every group's drafts at once."""
        if self.search_only or not (self.distractors and self.options.has_listener):
            return []
        return [escalate_twins] if self._is_cautious else [separate, *self._edits()]

    def closing_stages(self) -> list[Stage]:
        """The last stages, after which no search runs. They also run on each first result."""
        stages: list[Stage] = [keep_earlier, score, judge, doubt]
        if tidy in self._edits() and self.speaker.vocabulary.level == "token":
            stages.append(punctuate)  # our own models write neither capitals nor full stops
        return stages

    def _edits(self) -> list[Stage]:
        """The stages that edit captions' words. They run after each search."""
        if self.search_only:
            return []
        return [tidy, fit] if self.stages.tidy else [fit]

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
        return [listener for listener in (self.guide, self.stages.checker) if listener]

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
            "checker": self.stages.checker and _name_of(self.stages.checker),
            "search_only": self.search_only,
        }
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
    ) -> list[dict[int, Caption]]:
        """For each group, its targets' captions by image.

        `on_first_caption` is told of each as it leaves the photo stages. Some change afterwards.
        """
        captions: list[dict[int, Caption]] = [{} for _ in groups]
        for draft in self.drafts(images, groups, journal, progress, on_first_caption):
            captions[draft.group] |= draft.captions()
        return captions

    def drafts(
        self,
        images: ImageSet,
        groups: Sequence[GroupIndices],
        journal: Journal | None = None,
        progress: bool = False,
        on_first_caption: OnFirstCaption | None = None,
    ) -> list[Draft]:
        """As `run`, but the finished drafts, which also say how each caption came about."""
        if journal is None or not self.signature.is_complete:
            journal = Journal()
        work = Workspace(
            self.speaker, self.options, self.stages, self.guide, images, groups, journal, progress
        )
        drafts: list[Draft] = []
        for some in work.runner.in_rounds(CAPTIONING, self._plan(groups, work)):
            some = _through(self.photo_stages(), some, work)
            drafts += some
            # Closed now, while the speaker still holds these prompts. The journal keeps the work.
            for draft in _through(self.closing_stages(), some, work):
                if on_first_caption:
                    on_first_caption(draft.group, draft.captions())
        return _through([*self.group_stages(), *self.closing_stages()], drafts, work)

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


def _through(stages: Sequence[Stage], drafts: list[Draft], work: Workspace) -> list[Draft]:
    for stage in stages:
        drafts = stage(drafts, work)
    return drafts


def _name_of(model: object) -> str:
    return digest_of(model) or type(model).__name__
