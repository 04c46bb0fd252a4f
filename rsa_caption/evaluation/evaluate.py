"""An evaluation from start to finish: clusters, every system's captions, and their scores."""

import itertools
import os
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import Tensor

from rsa_caption.devices import choose_device
from rsa_caption.errors import InputError, check_range
from rsa_caption.evaluation.blind import read_blind_labels, write_sheets
from rsa_caption.evaluation.clusters import KINDS, draw_clusters, read_clusters, save_clusters
from rsa_caption.evaluation.data import load_data
from rsa_caption.evaluation.outside import outside_system
from rsa_caption.evaluation.report import FILES, HUMAN, Report
from rsa_caption.evaluation.scoring import Scorer, check_independence
from rsa_caption.evaluation.systems import Sweep, System, unused_name
from rsa_caption.evaluation.truth import attribute_values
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
    loading: Mapping[str, Any] | None = None,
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
        loading: More arguments of `load` for the models, such as `server` or `float16`.
    """
    lists = {"models": models, "captions": captions, "listeners": listeners, "presets": presets}
    for name, value in lists.items():
        if isinstance(value, str | os.PathLike):
            raise InputError(f"{name} must be a list: put a single one in brackets")
    check_range("sheets", sheets, 0, MAX_SHEETS, whole=True)
    if sheets and not output:
        raise InputError("sheets need an output folder")
    replaced = {Path(output, name).resolve() for name in (CLUSTERS, *FILES) if output}
    for given in (data, *captions, labels):
        if given and Path(given).resolve() in replaced:
            raise InputError(f"the output would replace {given}: choose another folder")

    known = load_data(Path(data), split, _path(images))
    kind = str(clusters).lower().replace("neighbors", "neighbours")
    if labels:
        known = known.with_labels(Path(labels))
        if not known.has_every_object and kind != "ts1":
            raise InputError("Visual Genome's labels are only used by ts1 clusters")
    blind_labels = read_blind_labels(Path(truth)) if truth else None
    load_here = partial(load, device=device, encoder=encoder, cache_dir=cache_dir, exact=exact)
    captioners = _load_speakers(models, presets, partial(load_here, prompt=prompt, **loading or {}))

    def embed(paths: Sequence[Path]) -> Tensor:
        captioner = next(iter(captioners.values()), None) or load_here()
        return embeddings_of(captioner.speaker, captioner.encode(paths))

    def listener(given: ListenerLike) -> Listener:
        if not isinstance(given, str | os.PathLike):
            return given
        name = os.fspath(given)
        return load_listener(name, choose_device(device), _path(encoder), _path(cache_dir), exact)

    if kind in KINDS:
        test = draw_clusters(known, kind, count, size, seed, embed)
    else:
        test = read_clusters(known, Path(clusters))
    values = attribute_values(test, attribute) if attribute else []

    sweep = Sweep(settings, baseline, max(map(len, test.clusters)) - 1, search_only)
    systems = [system for name, own in captioners.items() for system in sweep.systems(name, own)]
    first_baseline = systems[0].signature if systems else None
    baseline_name = systems[0].method if systems else "literal"
    systems += [outside_system(Path(path), test, first_baseline) for path in captions]
    if any(known.captions.values()):
        first_references = [known.captions[image][0] for image in test.targets]
        systems.append(System(HUMAN, "first reference", HUMAN, first_references))
    judges = {name: listener(given) for name, given in _by_name(listeners).items()}
    for system in systems:
        check_independence(system, judges, allow_guide_as_judge)

    folder = _path(output) if is_main_process() else None  # the other processes write nothing
    if folder:
        (folder / "captions").mkdir(parents=True, exist_ok=True)
        if kind in KINDS or Path(clusters).resolve() != (folder / CLUSTERS).resolve():
            save_clusters(test.clusters, test.ids, folder / CLUSTERS)
    journal = Journal(folder / "captions" / "journal") if folder else {}
    report = Scorer(test, judges, values, blind_labels, journal).report(systems, baseline_name)
    if folder:
        report.save(folder)
        if sheets:  # the data's own captions are taken as true
            written = [row.captions for row in report.rows if row.model != HUMAN]
            write_sheets(test, written, sheets, seed, folder / "sheets")
    return report


def _load_speakers(
    models: Sequence[StrPath | Captioner], presets: Sequence[str], load: partial[Captioner]
) -> dict[str, Captioner]:
    """The captioners by name. `load` is bound to the arguments that all of them share."""
    if load.keywords.get("server") is not None:  # a preset is then a way to ask each served model
        served = [DEFAULT_MODEL] if models is DEFAULT_MODELS or not models else map(str, models)
        ways: Sequence[str | None] = presets or [None]
        return {
            f"{model} {preset}" if len(ways) > 1 else model: load(model, preset=preset)
            for model, preset in itertools.product(served, ways)
        }
    if presets and models is DEFAULT_MODELS:
        models = ()
    captioners = {
        name: model if isinstance(model, Captioner) else load(model)
        for name, model in _by_name(models).items()
    }
    return captioners | {preset: load(preset=preset) for preset in presets}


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
