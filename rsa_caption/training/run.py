"""A training run from start to finish: its setting up, its epochs, and resuming it."""

import json
import logging
import shutil
from contextlib import nullcontext
from dataclasses import astuple, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from rsa_caption.errors import InputError
from rsa_caption.features.timm_encoder import EncoderSpec, TimmEncoder
from rsa_caption.io.outputs import locked
from rsa_caption.io.ownership import sha256
from rsa_caption.io.storage import load_description
from rsa_caption.parallel import from_main_process, is_main_process
from rsa_caption.speakers.checkpoint import Checkpoint, load_checkpoint, save_checkpoint
from rsa_caption.speakers.names import RETIRED, how_to_give
from rsa_caption.training.config import Config
from rsa_caption.training.corpus import Split, encode_split, gather_examples
from rsa_caption.training.fine_tuning import FineTuning
from rsa_caption.training.history import History
from rsa_caption.training.initial import adapted_model, new_model
from rsa_caption.training.objective import Objective
from rsa_caption.training.teacher import Teacher
from rsa_caption.training.trainer import KIND, VERSION, Trainer

MODEL = "model.safetensors"
STATE = "state.safetensors"
LOG = "log.jsonl"
CURVES = "curves.png"
FEATURE_MAPS = "frozen-stages.cache"  # a folder that lasts until a fine-tuning ends
FLAT = "data.flat"  # in a run's identity: whether its folders are read as the first release did
RENAMED = ("char-cnn", "word-cnn", *RETIRED)  # `char` and `word` once stood for these

Identity = dict[str, Any]  # what must stay the same for a run to be resumed

log = logging.getLogger(__name__)


def train(config: Config, output: Path, device: torch.device, cache_dir: Path | None) -> Path:
    """Train, or go on training, in the folder `output`. Returns the best checkpoint's path."""
    if (output / MODEL).exists() and not (output / STATE).exists():
        raise InputError(f"{output / MODEL} exists, with no run to resume: choose another output")
    begun = from_main_process(_identity_of_begun_run(output / STATE))
    # A run that the first release began goes on with the data that it was given then.
    flat = begun is not None and bool(begun.get(FLAT, True))
    examples = gather_examples(config.data, config.training.dev_share, flat)
    base = load_checkpoint(config.model.init) if config.model.init else None
    if base and begun and begun.get("model.init") in ("char", "word"):
        _check_shipped_model("init", begun["model.init"], base, begun["encoder"][0])
    encoder = _starting_encoder(config, base, device)
    word_model = _word_model(config, base, encoder.spec)
    stages = config.encoder.fine_tune
    tuning = FineTuning(encoder, stages, output / FEATURE_MAPS) if stages else None

    output.mkdir(parents=True, exist_ok=True)
    with locked(output / STATE) if is_main_process() else nullcontext():
        data, dev = (encode_split(examples, name, encoder, cache_dir) for name in ("train", "dev"))
        torch.manual_seed(config.training.seed)
        if base:
            model = adapted_model(config, data, base)
        else:
            model = new_model(config, data, encoder.spec, word_model)
        counts = len(data.captions), len(data.paths), len(dev.captions), len(model.vocabulary)
        log.info("%d captions of %d images, %d dev captions, %d symbols", *counts)
        teacher = Teacher(word_model, model.vocabulary, device) if word_model else None
        objective = Objective(config, model, base, data, dev, output, device)
        trainer = Trainer(
            model, config.training, objective.data, device, teacher, objective.self_critical, tuning
        )
        identity = _identity(config, trainer, objective, data, dev) | {FLAT: flat}
        if begun is not None:
            _check_same_run(begun, identity, output)
            trainer.resume(output / STATE)
        save_state = partial(trainer.save, output / STATE, identity)
        save_state()

        history = History(trainer.records, config)
        while not history.reasons_to_stop():
            train_loss = trainer.finish_epoch(save_state)
            dev_now = tuning.current(dev) if tuning else dev
            history.add(
                train_loss=train_loss,
                dev_loss=trainer.evaluate(dev_now),
                **from_main_process(objective.dev_scores(dev_now)),
                samples=objective.samples(dev_now),
            )
            if is_main_process():
                if history.best_epoch == len(history.records):
                    best = tuning.checkpoint(model, data) if tuning else model
                    save_checkpoint(best, output / MODEL)
                history.write_log(output / LOG)
            save_state()  # the state goes last: a kill in between only repeats this epoch's end
        if is_main_process():
            _finish(model, history, output)
    return output / MODEL


def _starting_encoder(config: Config, base: Checkpoint | None, device: torch.device) -> TimmEncoder:
    settings = config.encoder
    exact = not config.training.mixed_precision
    if base:
        return TimmEncoder(base.encoder, device, settings.folder, exact, base.tuned_weights)
    spec = EncoderSpec.named(**settings.model_dump(exclude={"fine_tune"}))
    return TimmEncoder(spec, device, settings.folder, exact)


def _word_model(config: Config, base: Checkpoint | None, spec: EncoderSpec) -> Checkpoint | None:
    if not config.model.teacher:
        return None
    teacher = load_checkpoint(config.model.teacher)
    if config.model.teacher == "word":
        _check_shipped_model("teacher", "word", teacher, spec.name)
    level = base.vocabulary.level if base else config.model.level
    same_encoder = teacher.encoder == spec and teacher.tuning == (base.tuning if base else None)
    if level != "char" or teacher.vocabulary.level != "word" or not same_encoder:
        raise InputError("model.teacher must be a word model, for a char model of the same encoder")
    return teacher


def _check_shipped_model(setting: str, level: str, model: Checkpoint, encoder: str) -> None:
    """`char` and `word` once stood for models of other encoders. Say which one a run needs."""
    advice = {
        "resnet50.a1_in1k": f"set it to {level}-cnn",
        "facebook/dinov2-small": how_to_give(f"{level}-dino"),
    }
    if model.encoder.name != encoder and encoder in advice:
        raise InputError(f"model.{setting} is not for the encoder {encoder}: {advice[encoder]}")


def _finish(model: Checkpoint, history: History, output: Path) -> None:
    best = load_checkpoint(output)
    finished = replace(
        best,
        options=model.options,  # they play no part in training, so they may have changed
        familiarity=best.familiarity or model.familiarity,  # earlier releases saved neither
        lexicon=best.lexicon or model.lexicon,
    )
    save_checkpoint(finished, output / MODEL)
    shutil.rmtree(output / FEATURE_MAPS, ignore_errors=True)
    history.draw_curves(output / CURVES)
    history.show_outcome()


def _identity(config: Config, trainer: Trainer, objective: Objective, *splits: Split) -> Identity:
    """Files go by their content, so they may move."""
    model = trainer.model
    free = {"patience", "save_every", "mixed_precision", "best_by"}
    training = config.training.model_dump(exclude=free)
    captions = [(split.captions, split.image.tolist()) for split in splits]
    *encoder, colours = astuple(model.encoder)
    return {
        "data": sha256(json.dumps(captions).encode()),
        "photos": sha256(json.dumps([split.digests for split in splits]).encode()),
        "encoder": list(map(str, encoder)),
        "encoder.colours": colours,
        "encoder.fine_tune": config.encoder.fine_tune or None,
        "encoder weights": model.tuning,
        "model": [model.vocabulary.level, len(model.vocabulary), *astuple(model.decoder.sizes)],
        "model.init": config.model.init and Path(config.model.init).name,
        "model.min_count": config.model.min_count,
        "model.teacher": trainer.teacher.digest if trainer.teacher else None,
        "objective": objective.identity,
        **{f"training.{name}": value for name, value in training.items()},
    }


def _identity_of_begun_run(state: Path) -> Identity | None:
    if not state.exists():
        return None
    identity = load_description(state, KIND, VERSION).get("identity")
    if not isinstance(identity, dict):
        raise InputError(f"{state} is damaged: it does not say which run it belongs to")
    return identity


def _check_same_run(begun: Identity, now: Identity, output: Path) -> None:
    begun = {"objective": None, "encoder.fine_tune": None} | begun  # older runs lack these
    if begun.get("training.epochs") in range(now["training.epochs"]):  # they may be raised
        del begun["training.epochs"]
    if Path(now["model.init"] or "").stem in RENAMED:
        begun.pop("model.init", None)
    if changed := [name for name, value in begun.items() if now.get(name) != value]:
        raise InputError(
            f"{output} holds a run with different {', '.join(changed)}: "
            "choose another output folder, or delete that one"
        )
