"""An evaluation from start to finish: clusters, every system's captions, and their scores."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import Tensor

from rsa_caption.devices import choose_device
from rsa_caption.errors import InputError, check_range
from rsa_caption.evaluation.blind import choose_photos, read_blind_labels, write_sheets
from rsa_caption.evaluation.clusters import save_clusters
from rsa_caption.evaluation.data import load_data
from rsa_caption.evaluation.objects import Labels, read_labels
from rsa_caption.evaluation.outside import outside_system
from rsa_caption.evaluation.report import FILES, Report
from rsa_caption.evaluation.rows import HUMAN
from rsa_caption.evaluation.scoring import check_independence, score_systems
from rsa_caption.evaluation.systems import SpeakerSystems, Sweep, human_system, unused_name
from rsa_caption.evaluation.testset import KINDS, TestSet, make_test_set, read_test_set
from rsa_caption.evaluation.truth import Truth
from rsa_caption.io.journal import Journal
from rsa_caption.listeners.loading import load_listener
from rsa_caption.listeners.protocol import Listener
from rsa_caption.method import ScoreFunction
from rsa_caption.parallel import is_main_process
from rsa_caption.pipeline.captioner import Captioner, ListenerLike, load
from rsa_caption.presets import DEFAULT_MODEL
from rsa_caption.speakers.abilities import embeddings_of
from rsa_caption.speakers.whole import WholeSpeaker

StrPath = str | os.PathLike[str]
Given = TypeVar("Given")

CLUSTERS = "clusters.jsonl"
DEFAULT_MODELS = (str(DEFAULT_MODEL),)
MAX_SHEETS = 10_000  # photos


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
    models: Sequence[StrPath | Captioner] = DEFAULT_MODELS,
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
    presets: Sequence[str] = (),
    attribute: str | None = None,
    sheets: int = 0,
    truth: StrPath | None = None,
) -> Report:
    """Score each model under each of the settings, beside its baseline and people.

    The captions are those that `Captioner.caption` gives for each cluster.

    Args:
        data: Captioned images in any form that training reads, a table with a row for each image,
            or COCO instances JSON.
        split: The part of `data` to use, if it has parts. Choose settings on "dev".
        images: The folder of `data`'s images, if they are not beside it.
        clusters: "ts1", "ts2", "neighbours", "random", or a groups file.
        count: How many clusters to draw.
        size: Images in a cluster.
        seed: For the clusters.
        labels: COCO instances or Visual Genome objects, for "ts1". COCO's also give CHAIR.
        models: Names, as `load` takes them, or a `Captioner` with a speaker of your own.
        settings: Each holds keyword arguments of `Captioner.caption`: options, stages, a `guide`.
        captions: Files of captions that other tools wrote.
        listeners: The judges: "siglip", a checkpoint, a CLIP-like model, or your own `Listener`.
        allow_guide_as_judge: Let a model judge captions that it wrote or guided.
        output: A folder for the clusters, captions, tables and plot. A second run resumes there.
        device: As for `load`, like `encoder`, `cache_dir`, `exact` and `prompt`.
        baseline: The method that each row is paired with, under the row's other settings.
        search_only: Score what `decode` finds, without the stages that change a caption.
        presets: Presets to score, as `load` takes them, after the `models`.
        attribute: A column of the table `data`, such as "colour", that captions should agree with.
        sheets: How many photos to put on sheets for blind labelling, in the output's `sheets`.
        truth: The table from there, filled in, to score the share of true captions by.
    """
    for name, value in [
        ("models", models),
        ("captions", captions),
        ("listeners", listeners),
        ("presets", presets),
    ]:
        if isinstance(value, str | os.PathLike):
            raise InputError(f"{name} must be a list: put a single one in brackets")
    folder = _path(output)
    if folder:
        _check_output(folder, [data, *captions, *([labels] if labels else [])])
    check_range("sheets", sheets, 0, MAX_SHEETS, whole=True)
    if sheets and not folder:
        raise InputError("sheets need an output folder")
    references, facts = load_data(Path(data), split, _path(images))
    object_labels = read_labels(Path(labels), references.names) if labels else None
    if object_labels and object_labels.is_complete:
        facts = replace(facts, objects=object_labels.objects)
    blind_labels = read_blind_labels(Path(truth)) if truth else None
    load_speaker = partial(load, device=device, encoder=encoder, cache_dir=cache_dir, exact=exact)
    if presets and models is DEFAULT_MODELS:
        models = ()
    captioners = {
        name: model if isinstance(model, Captioner) else load_speaker(model, prompt=prompt)
        for name, model in _by_name(models).items()
    }
    captioners |= {name: load_speaker(preset=name, prompt=prompt) for name in presets}

    def embed(paths: Sequence[Path]) -> Tensor:
        captioner = next(iter(captioners.values()), None) or load_speaker()
        return embeddings_of(captioner.speaker, captioner.encode(paths))

    def listener(given: ListenerLike) -> Listener:
        if not isinstance(given, str | os.PathLike):
            return given
        name = os.fspath(given)
        return load_listener(name, choose_device(device), _path(encoder), _path(cache_dir), exact)

    kind = str(clusters).lower().replace("neighbors", "neighbours")
    if object_labels and not object_labels.is_complete and kind != "ts1":
        raise InputError("Visual Genome's labels are only used by ts1 clusters")
    if not object_labels and facts.objects:
        object_labels = Labels(Path(data).name, facts.objects, is_complete=True)
    if kind in KINDS:
        test = make_test_set(references, kind, count, size, seed, object_labels, embed)
    else:
        test = read_test_set(references, Path(clusters))

    known = Truth(test, facts, attribute, blind_labels)

    kept = folder / "captions" / "journal" if folder and is_main_process() else None
    journal = Journal(kept) if kept else {}
    sweep = Sweep(test, settings, baseline, search_only, journal)
    systems = [
        system
        for name, captioner in captioners.items()
        for system in SpeakerSystems(name, captioner, sweep)
    ]
    first_baseline = systems[0].signature if systems else None
    baseline_name = systems[0].method if systems else "literal"
    systems += [outside_system(Path(path), test, first_baseline) for path in captions]
    if any(references.captions.values()):
        systems.append(human_system(test))
    judges = {name: listener(given) for name, given in _by_name(listeners).items()}
    check_independence(systems, judges, allow_guide_as_judge)

    if folder and is_main_process():
        (folder / "captions").mkdir(parents=True, exist_ok=True)
        if kind in KINDS or Path(clusters).resolve() != (folder / CLUSTERS).resolve():
            save_clusters(test.clusters, test.ids, folder / CLUSTERS)
    report = score_systems(systems, judges, known, baseline_name)
    if folder and is_main_process():
        report.save(folder)
        if sheets:
            _write_sheets(report, test, sheets, seed, folder / "sheets")
    return report


def _write_sheets(report: Report, test: TestSet, count: int, seed: int, folder: Path) -> None:
    captions = defaultdict(list)
    for row in report.rows:
        if row.signature.endswith(f"|{HUMAN}"):  # the data's own captions are taken as true
            continue
        for item in test.first_items:
            captions[test.targets[item]].append(row.captions[item])
    write_sheets(choose_photos(captions, test.references.names, count, seed), folder)


def _by_name(models: Iterable[Given]) -> dict[str, Given]:
    """Each under the name or path that it was given by, or else under its class's name."""
    named: dict[str, Given] = {}
    for model in models:
        if isinstance(model, str | os.PathLike):
            name = str(model)
        else:
            own = model.speaker if isinstance(model, Captioner) else model
            name = unused_name(
                own.name if isinstance(own, WholeSpeaker) else type(own).__name__, named
            )
        named[name] = model
    return named


def _path(path: StrPath | None) -> Path | None:
    return None if path is None else Path(path)


def _check_output(folder: Path, inputs: Sequence[StrPath]) -> None:
    written = {(folder / name).resolve() for name in (CLUSTERS, *FILES)}
    for given in inputs:
        if Path(given).resolve() in written:
            raise InputError(f"the output would replace {given}: choose another folder")
