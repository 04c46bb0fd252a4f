"""From systems to a report: every system's captions, scored and paired with its baseline's."""

import logging
from collections.abc import Mapping, Sequence
from importlib.metadata import version

from torch import Tensor

from rsa_caption.digests import digest_of
from rsa_caption.errors import InputError
from rsa_caption.evaluation.metrics import (
    chance_found,
    distinct_words,
    listener_measures,
    text_measures,
)
from rsa_caption.evaluation.report import Report
from rsa_caption.evaluation.rows import SystemResult, spelt
from rsa_caption.evaluation.statistics import Estimate, Measure
from rsa_caption.evaluation.systems import System
from rsa_caption.evaluation.testset import TestSet
from rsa_caption.evaluation.truth import Truth
from rsa_caption.listeners.protocol import Listener, listener_signature
from rsa_caption.parallel import spread

CHUNK = 200  # captions that one of several processes scores at a time

log = logging.getLogger(__name__)


def check_independence(
    systems: Sequence[System], judges: Mapping[str, Listener], allow_guides: bool
) -> None:
    """Refuse a judge that checked any of the captions or, unless allowed, wrote or guided them."""
    for name, judge in judges.items():
        if any(_is_same(judge, system.checker) for system in systems):
            raise InputError(f"the listener {name} is also the checker: choose another")
        if not allow_guides and any(_shaped(judge, system) for system in systems):
            raise InputError(
                f"the listener {name} also writes or guides the captions, so it would flatter "
                "them: choose another, or insist with --allow-guide-as-judge"
            )


def score_systems(
    systems: Sequence[System], judges: Mapping[str, Listener], truth: Truth, baseline: str
) -> Report:
    """A row for each different system. A baseline must come before those that name it."""
    test = truth.test
    features = {name: judge.encode(test.images) for name, judge in judges.items()}
    heard_by = ",".join(listener_signature(j) or name for name, j in judges.items()) or "none"
    shared = f"rsa-caption={version('rsa-caption')}|{test.signature}|listeners={heard_by}"
    measured: dict[str, dict[str, Measure]] = {}  # by signature
    rows = []
    for system in systems:
        if system.signature in measured:
            continue
        log.info("scoring %s", " ".join([system.model, system.method, *spelt(system.settings)]))
        written = system.captions()
        captions = [each.text for each in written]
        measures: dict[str, Measure] = {}
        found = {}
        for name, judge in judges.items():
            logits = _logits(judge, features[name], test, captions)
            found[name] = list(map(chance_found, logits))
            measures |= {f"{key}/{name}": m for key, m in listener_measures(test, logits).items()}
        measures |= text_measures(test, captions, system.words, system.human)
        measures |= truth.measures(written)
        verdicts = [] if system.human else truth.verdicts(captions)
        if verdicts:
            measures |= truth.labelled_measures(written, verdicts, found)
        measured[system.signature] = measures

        scores = {metric: measure.estimate() for metric, measure in measures.items()}
        scores["distinct_words"] = Estimate(distinct_words(captions))
        of_baseline = measured[system.baseline] if system.baseline else {}
        paired = [metric for metric in measures if metric in of_baseline]
        changes = {metric: measures[metric].minus(of_baseline[metric]) for metric in paired}
        settings = dict(system.settings)
        if any(_shaped(judge, system) for judge in judges.values()):
            settings["judged_by_guide"] = True
        row = SystemResult(
            model=system.model,
            method=system.method,
            settings=settings,
            signature=f"{shared}|{system.signature}",
            scores=scores,
            changes=changes,
            captions=captions,
            in_review=[each.in_review for each in written if each.in_review is not None],
            chances=[each.chance_true for each in written if each.chance_true is not None],
            verdicts=verdicts,
        )
        rows.append(row)
    targets = [test.references.names[image] for image in test.targets]
    return Report(shared, list(judges), targets, rows, baseline)


def _shaped(judge: Listener, system: System) -> bool:
    return any(_is_same(judge, model) for model in system.shaped_by)


def _is_same(judge: Listener, model: object) -> bool:
    digest = digest_of(judge)
    return model is judge or (digest is not None and digest_of(model) == digest)


def _logits(
    judge: Listener, features: Tensor, test: TestSet, captions: Sequence[str]
) -> list[Tensor]:
    """For each target, its caption's logits [image] over its cluster, its own first."""

    def score(targets: Sequence[int]) -> list[Tensor]:
        images = [test.items[n].images for n in targets]
        return judge.score(features, images, [captions[n] for n in targets])

    chunks = spread(score, range(len(captions)), CHUNK)
    return [logits for _, chunk in chunks for logits in chunk]
