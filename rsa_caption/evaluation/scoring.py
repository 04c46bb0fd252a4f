"""From systems to a report: every system's captions, scored and paired with its baseline's."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from importlib.metadata import version

from torch import Tensor

from rsa_caption.digests import digest_of
from rsa_caption.errors import InputError
from rsa_caption.evaluation import metrics
from rsa_caption.evaluation.blind import BlindLabels
from rsa_caption.evaluation.report import HUMAN, Report, SystemResult, spelt
from rsa_caption.evaluation.statistics import Estimate, Measure
from rsa_caption.evaluation.systems import System
from rsa_caption.evaluation.testset import TestSet
from rsa_caption.evaluation.truth import truth_measures
from rsa_caption.listeners.protocol import Listener, listener_signature
from rsa_caption.parallel import spread
from rsa_caption.pipeline.caption import Caption
from rsa_caption.pipeline.captioner import Captioner
from rsa_caption.pipeline.context import GroupIndices
from rsa_caption.pipeline.image_set import ImageSet
from rsa_caption.pipeline.runner import Stored
from rsa_caption.speakers.whole import WholeSpeaker

CHUNK = 200  # captions that one of several processes scores at a time

log = logging.getLogger(__name__)


def check_independence(system: System, judges: Mapping[str, Listener], allow_guides: bool) -> None:
    """Refuse a judge that checked the captions or, unless allowed, wrote or guided them."""
    for name, judge in judges.items():
        if isinstance(system.source, Captioner) and _is_same(judge, system.source.stages.checker):
            raise InputError(f"the listener {name} is also the checker: choose another")
        if not allow_guides and _shaped(judge, system):
            raise InputError(
                f"the listener {name} also writes or guides the captions, so it would flatter "
                "them: choose another, or insist with --allow-guide-as-judge"
            )


def _shaped(judge: Listener, system: System) -> bool:
    """Whether the judge wrote or guided the system's captions."""
    source = system.source
    models = [source.speaker, *source.listeners] if isinstance(source, Captioner) else []
    return any(_is_same(judge, model) for model in models)


def _is_same(judge: Listener, model: object) -> bool:
    digest = digest_of(judge)
    return model is judge or (digest is not None and digest_of(model) == digest)


@dataclass(frozen=True)
class Scorer:
    """Scores systems on one test set. Each model and each judge encodes its images once."""

    test: TestSet
    judges: Mapping[str, Listener]
    values: list[str]  # each target's, of the attribute that captions should agree with
    labels: BlindLabels | None
    journal: Stored
    _images: dict[str, ImageSet] = field(default_factory=dict)  # by model
    _measures: dict[str, dict[str, Measure]] = field(default_factory=dict)  # by system

    def report(self, systems: Sequence[System], baseline: str) -> Report:
        """A row for each different system. A baseline must come before those that name it."""
        heard_by = ",".join(listener_signature(j) or name for name, j in self.judges.items())
        shared = f"rsa-caption={version('rsa-caption')}|{self.test.signature}"
        shared += f"|listeners={heard_by or 'none'}"
        different: dict[str, System] = {}
        for system in systems:
            different.setdefault(system.signature, system)
        rows = [self._row(system, shared) for system in different.values()]
        return Report(shared, list(self.judges), self.test.names, rows, baseline)

    def _row(self, system: System, shared_signature: str) -> SystemResult:
        log.info("scoring %s", " ".join([system.model, system.method, *spelt(system.settings)]))
        test, source = self.test, system.source
        written = self._write(system.model, source) if isinstance(source, Captioner) else []
        captions = source if isinstance(source, list) else [each.text for each in written]
        in_review = [bool(each.review) for each in written]
        is_human = system.signature == HUMAN
        verdicts = self.labels.verdicts(test, captions) if self.labels and not is_human else []

        measures = metrics.label_measures(test, verdicts, in_review)
        measures |= truth_measures(test, captions, self.values)
        measures |= metrics.text_measures(test, captions, _known_words(source), is_human)
        for name in self.judges:
            heard = metrics.listener_measures(test, self._logits(name, captions), verdicts)
            measures |= {f"{metric}/{name}": measure for metric, measure in heard.items()}
        self._measures[system.signature] = measures

        scores = {metric: measure.estimate() for metric, measure in measures.items()}
        scores["distinct_words"] = Estimate(metrics.distinct_words(captions))
        theirs = self._measures[system.baseline] if system.baseline else {}
        is_flattered = any(_shaped(judge, system) for judge in self.judges.values())
        return SystemResult(
            model=system.model,
            method=system.method,
            settings=system.settings | ({"judged_by_guide": True} if is_flattered else {}),
            signature=f"{shared_signature}|{system.signature}",
            scores=scores,
            changes={key: own.minus(theirs[key]) for key, own in measures.items() if key in theirs},
            captions=captions,
            in_review=in_review,
            chances=[each.chance_true for each in written if each.chance_true is not None],
            verdicts=verdicts,
            defaults=system.defaults,
        )

    def _write(self, model: str, captioner: Captioner) -> list[Caption]:
        """Each target's caption."""
        if model not in self._images:
            self._images[model] = captioner.read(self.test.images, progress=True)
        groups = [GroupIndices(group, group) for group in self.test.groups]
        found = captioner.run(self._images[model], groups, self.journal, progress=True)
        return [found[n][target] for n, group in enumerate(self.test.groups) for target in group]

    @cached_property
    def _features(self) -> dict[str, Tensor]:
        return {name: judge.encode(self.test.images) for name, judge in self.judges.items()}

    def _logits(self, judge: str, captions: Sequence[str]) -> list[Tensor]:
        """For each target, its caption's logits [image] over its cluster, its own first."""
        trials = [[n, *(m for m in group if m != n)] for group in self.test.groups for n in group]
        features = self._features[judge]

        def score(some: Sequence[int]) -> list[Tensor]:
            images = [trials[n] for n in some]
            return self.judges[judge].score(features, images, [captions[n] for n in some])

        chunks = spread(score, range(len(captions)), CHUNK)
        return [logits for _, chunk in chunks for logits in chunk]


def _known_words(source: Captioner | list[str]) -> Sequence[str]:
    if isinstance(source, list) or isinstance(source.speaker, WholeSpeaker):
        return ()
    return source.speaker.vocabulary.words
