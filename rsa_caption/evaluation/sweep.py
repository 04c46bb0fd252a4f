"""An evaluation from start to finish: clusters, every system's captions, and their scores."""

import logging
import os
from collections.abc import Mapping, Sequence
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from rsa_caption.captioner import load
from rsa_caption.devices import choose_device
from rsa_caption.errors import InputError
from rsa_caption.evaluation.clusters import save_clusters
from rsa_caption.evaluation.listeners import Listener, load_listener
from rsa_caption.evaluation.metrics import distinct_words, listener_measures, text_measures
from rsa_caption.evaluation.outside import outside_system
from rsa_caption.evaluation.references import load_references
from rsa_caption.evaluation.report import FILES, Report, Row
from rsa_caption.evaluation.statistics import Estimate, Measure
from rsa_caption.evaluation.systems import System, human_system, speaker_systems
from rsa_caption.evaluation.testset import KINDS, TestSet, make_test_set, read_test_set
from rsa_caption.parallel import leads, spread

StrPath = str | os.PathLike[str]

CLUSTERS = "clusters.jsonl"
CHUNK = 200  # captions that one of several processes scores at a time

log = logging.getLogger(__name__)


def evaluate(
    data: StrPath,
    *,
    split: str = "test",
    images: StrPath | None = None,
    clusters: StrPath = "ts2",
    count: int = 100,
    size: int = 10,
    seed: int = 0,
    labels: StrPath | None = None,
    models: Sequence[StrPath] = ("char",),
    settings: Sequence[Mapping[str, Any]] = ({},),
    captions: Sequence[StrPath] = (),
    listeners: Sequence[StrPath] = ("siglip",),
    allow_guide_as_judge: bool = False,
    output: StrPath | None = None,
    device: str | torch.device | None = None,
    encoder: StrPath | None = None,
    cache_dir: StrPath | None = None,
    exact: bool = False,
    prompt: str | None = None,
) -> Report:
    """Score each model under each of the settings, beside its literal baseline and people.

    Args:
        data: Captioned images, in any form that training reads.
        split: The part of `data` to use, if it has parts. Choose settings on "dev".
        images: The folder of `data`'s images, if they are not beside it.
        clusters: "ts1", "ts2", "neighbours", "random", or a groups file.
        count: How many clusters to draw.
        size: Images in a cluster.
        seed: For the clusters.
        labels: COCO instances or Visual Genome objects, for "ts1".
        models: Speakers, as `load` takes them.
        settings: Each holds fields of `Options` to change, and may name a `guide` for reranking.
        captions: Files of captions that other tools wrote.
        listeners: The judges: checkpoints, "siglip", or any CLIP-like hub id or folder.
        allow_guide_as_judge: Let a model judge captions that it wrote or guided.
        output: A folder for the clusters, captions, tables and plot. A second run resumes there.
        device: As for `load`, like `encoder`, `cache_dir`, `exact` and `prompt`.
    """
    for name, value in [("models", models), ("captions", captions), ("listeners", listeners)]:
        if isinstance(value, str | os.PathLike):
            raise InputError(f"{name} must be a list: put a single one in brackets")
    folder = _path(output)
    if folder:
        _check_output(folder, [data, *captions, *([labels] if labels else [])])
    references = load_references(Path(data), split, _path(images))
    load_speaker = partial(load, device=device, encoder=encoder, cache_dir=cache_dir, exact=exact)
    captioners = {str(model): load_speaker(model, prompt=prompt) for model in models}

    def vectors(paths: Sequence[Path]) -> Tensor:
        captioner = next(iter(captioners.values()), None) or load_speaker()
        return captioner.speaker.look(captioner.encode(paths))

    @cache
    def listener(name: str) -> Listener:
        return load_listener(name, choose_device(device), _path(encoder), _path(cache_dir), exact)

    kind = str(clusters).lower().replace("neighbors", "neighbours")
    if labels and kind != "ts1":
        raise InputError("labels are only used by ts1 clusters")
    test = (
        make_test_set(references, kind, count, size, seed, _path(labels), vectors)
        if kind in KINDS
        else read_test_set(references, Path(clusters))
    )
    stored = folder and folder / "captions"
    systems = [
        system
        for name, captioner in captioners.items()
        for system in speaker_systems(name, captioner, settings, test, listener, stored)
    ]
    first = systems[0].signature if systems else None
    systems += [*(outside_system(Path(path), test, first) for path in captions), human_system(test)]
    judges = {str(name): listener(str(name)) for name in listeners}
    if not allow_guide_as_judge:
        _check_independence(systems, judges)
    folder = folder if leads() else None
    if folder and (kind in KINDS or Path(clusters).resolve() != (folder / CLUSTERS).resolve()):
        save_clusters(test.clusters, test.ids, folder / CLUSTERS)
    report = _score(systems, judges, test)
    if folder:
        report.save(folder)
    return report


def _path(path: StrPath | None) -> Path | None:
    return None if path is None else Path(path)


def _check_output(folder: Path, inputs: Sequence[StrPath]) -> None:
    written = {(folder / name).resolve() for name in (CLUSTERS, *FILES)}
    for given in inputs:
        if Path(given).resolve() in written:
            raise InputError(f"the output would replace {given}: choose another folder")


def _check_independence(systems: Sequence[System], judges: Mapping[str, Listener]) -> None:
    for name, judge in judges.items():
        if any(judge.digest in system.guides for system in systems):
            raise InputError(
                f"the listener {name} also writes or guides the captions, so it would flatter "
                "them: choose another, or insist with --allow-guide-as-judge"
            )


def _heard(
    judge: Listener, features: Tensor, trials: Sequence[Sequence[int]], captions: Sequence[str]
) -> list[Tensor]:
    def score(items: Sequence[int]) -> list[Tensor]:
        return judge.score(features, [trials[n] for n in items], [captions[n] for n in items])

    return [scores for _, some in spread(score, range(len(trials)), CHUNK) for scores in some]


def _score(systems: Sequence[System], judges: Mapping[str, Listener], test: TestSet) -> Report:
    features = {name: judge.encode(test.images) for name, judge in judges.items()}
    trials = [item.rows for item in test.items]
    heard_by = ",".join(f"{judge.digest}/{judge.precision}" for judge in judges.values()) or "none"
    shared = f"rsa-caption={version('rsa-caption')}|{test.signature}|listeners={heard_by}"
    measured: dict[str, dict[str, Measure]] = {}
    rows = []
    for system in systems:
        if system.signature in measured:
            continue
        log.info("scoring %s %s %s", system.model, system.method, system.settings or "")
        captions, measures = system.captions(), dict[str, Measure]()
        for name, judge in judges.items():
            found = listener_measures(test, _heard(judge, features[name], trials, captions))
            measures |= {f"{metric}/{name}": measure for metric, measure in found.items()}
        measures |= text_measures(test, captions, system.words, system.human)
        measured[system.signature] = measures
        scores = {metric: measure.estimate() for metric, measure in measures.items()}
        baseline = measured[system.baseline] if system.baseline else {}
        own_judge = any(judge.digest in system.guides for judge in judges.values())
        row = Row(
            model=system.model,
            method=system.method,
            settings=system.settings | ({"judged_by_guide": True} if own_judge else {}),
            signature=f"{shared}|{system.signature}",
            scores=scores | {"distinct_words": Estimate(distinct_words(captions))},
            changes={metric: measures[metric].minus(other) for metric, other in baseline.items()},
            captions=captions,
        )
        rows.append(row)
    return Report(
        shared, list(judges), [test.references.names[image] for image in test.targets], rows
    )
