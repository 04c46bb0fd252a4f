"""An evaluation from start to finish: clusters, every system's captions, and their scores."""

import os
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import Tensor

from rsa_caption.datasets.references import load_references
from rsa_caption.devices import choose_device
from rsa_caption.errors import InputError
from rsa_caption.evaluation.clusters import save_clusters
from rsa_caption.evaluation.outside import outside_system
from rsa_caption.evaluation.report import FILES, Report
from rsa_caption.evaluation.scoring import check_independence, score_systems
from rsa_caption.evaluation.systems import SpeakerSystems, Sweep, human_system, unused_name
from rsa_caption.evaluation.testset import KINDS, make_test_set, read_test_set
from rsa_caption.listeners.loading import load_listener
from rsa_caption.listeners.protocol import Listener
from rsa_caption.method import ScoreFunction
from rsa_caption.parallel import is_main_process
from rsa_caption.pipeline.captioner import Captioner, ListenerLike, load
from rsa_caption.pipeline.journal import Journal
from rsa_caption.speakers.abilities import embeddings_of

StrPath = str | os.PathLike[str]
Given = TypeVar("Given")

CLUSTERS = "clusters.jsonl"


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
    models: Sequence[StrPath | Captioner] = ("char",),
    settings: Sequence[Mapping[str, Any]] = ({},),
    captions: Sequence[StrPath] = (),
    listeners: Sequence[ListenerLike] = ("siglip",),
    allow_guide_as_judge: bool = False,
    output: StrPath | None = None,
    device: str | torch.device | None = None,
    encoder: StrPath | None = None,
    cache_dir: StrPath | None = None,
    exact: bool = False,
    prompt: str | None = None,
    baseline: str | ScoreFunction = "literal",
    search_only: bool = False,
) -> Report:
    """Score each model under each of the settings, beside its baseline and people.

    The captions are those that `Captioner.caption` gives for each cluster.

    Args:
        data: Captioned images, in any form that training reads.
        split: The part of `data` to use, if it has parts. Choose settings on "dev".
        images: The folder of `data`'s images, if they are not beside it.
        clusters: "ts1", "ts2", "neighbours", "random", or a groups file.
        count: How many clusters to draw.
        size: Images in a cluster.
        seed: For the clusters.
        labels: COCO instances or Visual Genome objects, for "ts1".
        models: Names, as `load` takes them, or a `Captioner` with a speaker of your own.
        settings: Each holds fields of `Options` to change, and may name a `guide` for reranking.
        captions: Files of captions that other tools wrote.
        listeners: The judges: "siglip", a checkpoint, a CLIP-like model, or your own `Listener`.
        allow_guide_as_judge: Let a model judge captions that it wrote or guided.
        output: A folder for the clusters, captions, tables and plot. A second run resumes there.
        device: As for `load`, like `encoder`, `cache_dir`, `exact` and `prompt`.
        baseline: The method that each row is paired with, under the row's other settings.
        search_only: Score what `decode` finds, without the stages that change a caption.
    """
    for name, value in [("models", models), ("captions", captions), ("listeners", listeners)]:
        if isinstance(value, str | os.PathLike):
            raise InputError(f"{name} must be a list: put a single one in brackets")
    folder = _path(output)
    if folder:
        _check_output(folder, [data, *captions, *([labels] if labels else [])])
    references = load_references(Path(data), split, _path(images))
    load_speaker = partial(load, device=device, encoder=encoder, cache_dir=cache_dir, exact=exact)
    captioners = {
        name: model if isinstance(model, Captioner) else load_speaker(model, prompt=prompt)
        for name, model in _by_name(models).items()
    }

    def embed(paths: Sequence[Path]) -> Tensor:
        captioner = next(iter(captioners.values()), None) or load_speaker()
        return embeddings_of(captioner.speaker, captioner.encode(paths))

    @cache
    def listener_named(name: str) -> Listener:
        return load_listener(name, choose_device(device), _path(encoder), _path(cache_dir), exact)

    def listener(given: ListenerLike) -> Listener:
        return listener_named(os.fspath(given)) if isinstance(given, str | os.PathLike) else given

    kind = str(clusters).lower().replace("neighbors", "neighbours")
    if labels and kind != "ts1":
        raise InputError("labels are only used by ts1 clusters")
    if kind in KINDS:
        test = make_test_set(references, kind, count, size, seed, _path(labels), embed)
    else:
        test = read_test_set(references, Path(clusters))

    kept = folder / "captions" if folder else None
    journal = Journal(kept / "journal" if kept and is_main_process() else None)
    sweep = Sweep(test, settings, baseline, search_only, listener, journal, kept)
    systems = [
        system
        for name, captioner in captioners.items()
        for system in SpeakerSystems(name, captioner, sweep)
    ]
    first_baseline = systems[0].signature if systems else None
    baseline_name = systems[0].method if systems else "literal"
    systems += [outside_system(Path(path), test, first_baseline) for path in captions]
    systems.append(human_system(test))
    judges = {name: listener(given) for name, given in _by_name(listeners).items()}
    if not allow_guide_as_judge:
        check_independence(systems, judges)

    if folder and is_main_process():
        (folder / "captions").mkdir(parents=True, exist_ok=True)
        if kind in KINDS or Path(clusters).resolve() != (folder / CLUSTERS).resolve():
            save_clusters(test.clusters, test.ids, folder / CLUSTERS)
    report = score_systems(systems, judges, test, baseline_name)
    if folder and is_main_process():
        report.save(folder)
    return report


def _by_name(models: Iterable[Given]) -> dict[str, Given]:
    """Each under the name or path that it was given by, or else under its class's name."""
    named: dict[str, Given] = {}
    for model in models:
        if isinstance(model, str | os.PathLike):
            name = str(model)
        else:
            own = model.speaker if isinstance(model, Captioner) else model
            name = unused_name(type(own).__name__, named)
        named[name] = model
    return named


def _path(path: StrPath | None) -> Path | None:
    return None if path is None else Path(path)


def _check_output(folder: Path, inputs: Sequence[StrPath]) -> None:
    written = {(folder / name).resolve() for name in (CLUSTERS, *FILES)}
    for given in inputs:
        if Path(given).resolve() in written:
            raise InputError(f"the output would replace {given}: choose another folder")
