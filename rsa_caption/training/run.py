"""A training run from start to finish: its setting up, its epochs, and resuming it."""

import hashlib
import json
import logging
from contextlib import nullcontext
from dataclasses import astuple, dataclass, replace
from pathlib import Path
from typing import Any

import torch
from tqdm import tqdm

from rsa_caption.errors import InputError
from rsa_caption.features.last_stages import LastStages
from rsa_caption.features.timm_encoder import EncoderSpec, TimmEncoder
from rsa_caption.io.outputs import locked
from rsa_caption.io.storage import load_description
from rsa_caption.parallel import from_main_process, is_main_process
from rsa_caption.speakers.checkpoint import Checkpoint, load_checkpoint, save_checkpoint
from rsa_caption.speakers.names import RETIRED, how_to_give
from rsa_caption.training.batches import Batches
from rsa_caption.training.config import Config
from rsa_caption.training.corpus import Split, encode_split, gather_examples
from rsa_caption.training.fine_tuning import TunedSplit, tuned_checkpoint
from rsa_caption.training.history import History
from rsa_caption.training.initial import adapted_model, new_model, with_lexicon_and_familiarity
from rsa_caption.training.objective import Objective
from rsa_caption.training.teacher import Teacher
from rsa_caption.training.trainer import KIND, VERSION, Trainer

MODEL = "model.safetensors"
STATE = "state.safetensors"
LOG = "log.jsonl"
CURVES = "curves.png"
FLAT = "data.flat"  # in a run's identity: whether its folders are read as the first release did
RENAMED = ("char-cnn", "word-cnn", *RETIRED)  # `char` and `word` once stood for these

Identity = dict[str, Any]  # what must stay the same for a run to be resumed

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Run:
    """A model, and all that it is trained with."""

    config: Config
    model: Checkpoint
    teacher: Teacher | None
    objective: Objective
    data: Split
    dev: Split
    last_stages: LastStages | None  # of the encoder, if they are fine-tuned
    output: Path
    device: torch.device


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
    word_model = _load_teacher(config, base, encoder.spec)
    last_stages = LastStages(encoder, count) if (count := config.encoder.fine_tune) else None

    output.mkdir(parents=True, exist_ok=True)
    with locked(output / STATE) if is_main_process() else nullcontext():
        data = encode_split(examples, "train", encoder, cache_dir)
        dev = encode_split(examples, "dev", encoder, cache_dir)
        torch.manual_seed(config.training.seed)
        if base:
            model = adapted_model(config, data, base)
        else:
            model = new_model(config, data, encoder.spec, word_model)
        model = with_lexicon_and_familiarity(model, data)
        counts = len(data.captions), len(data.paths), len(dev.captions), len(model.vocabulary)
        log.info("%d captions of %d images, %d dev captions, %d symbols", *counts)
        teacher = Teacher(word_model, model.vocabulary, device) if word_model else None
        objective = Objective(config, model, base, data, dev, output, device)
        run = _Run(config, model, teacher, objective, data, dev, last_stages, output, device)
        identity = _identity(run) | {FLAT: flat}
        if begun is not None:
            if Path(config.model.init or "").stem in RENAMED:
                # The run may have begun on this model when it had another name.
                identity["model.init"] = begun.get("model.init")
            _check_same_run(begun, identity, output)
        history = _fit(run, identity, resume=begun is not None)
        if is_main_process():
            _finish(run, history)
    return output / MODEL


def _starting_encoder(config: Config, base: Checkpoint | None, device: torch.device) -> TimmEncoder:
    settings = config.encoder
    exact = not config.training.mixed_precision
    if base:
        return TimmEncoder(base.encoder, device, settings.folder, exact, base.tuned_weights)
    spec = EncoderSpec.named(**settings.model_dump(exclude={"fine_tune"}))
    return TimmEncoder(spec, device, settings.folder, exact)


def _load_teacher(config: Config, base: Checkpoint | None, spec: EncoderSpec) -> Checkpoint | None:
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


def _fit(run: _Run, identity: Identity, resume: bool) -> History:
    """Train until the history gives a reason to stop."""
    settings, model, objective = run.config.training, run.model, run.objective
    tuned = tuned_dev = None
    if run.last_stages:
        tuned = TunedSplit(run.data, run.last_stages, run.output)
        tuned_dev = TunedSplit(run.dev, run.last_stages, run.output)
    batches = Batches(objective.data, model.vocabulary)
    steps_per_epoch = len(batches.plan(settings.batch_size, seed=0))
    symbols = int(batches.lengths.sum())
    total_steps = steps_per_epoch * settings.epochs
    trainer = Trainer(
        model, settings, total_steps, run.device, run.teacher, objective.self_critical, tuned
    )
    state = run.output / STATE
    if resume:
        trainer.resume(state)
        log.info("resuming at step %d of %d", trainer.steps, total_steps)
    trainer.save(state, identity)
    history = History(trainer.records, run.config)

    while not history.reasons_to_stop():
        epoch = len(history.records) + 1
        steps_done = trainer.steps - (epoch - 1) * steps_per_epoch
        plan = batches.plan(settings.batch_size, seed=settings.seed * 1_009 + epoch)
        for captions in tqdm(
            plan[steps_done:],
            desc=f"epoch {epoch}",
            total=steps_per_epoch,
            initial=steps_done,
            leave=False,
            disable=None if is_main_process() else True,
        ):
            trainer.step(batches.take(captions, run.device), symbols / steps_per_epoch)
            if trainer.steps % settings.save_every == 0:
                trainer.save(state, identity)
        dev = tuned_dev.current() if tuned_dev else run.dev
        history.add(
            train_loss=trainer.epoch_nll / symbols,
            dev_loss=trainer.evaluate(dev),
            **from_main_process(objective.dev_scores(dev)),
            samples=objective.samples(dev),
        )
        trainer.epoch_nll = 0.0
        # The state goes last: a kill in between only repeats this epoch's end.
        if is_main_process():
            if history.best_epoch == epoch:
                best = tuned_checkpoint(model, tuned) if tuned else model
                save_checkpoint(best, run.output / MODEL)
            history.write_log(run.output / LOG)
        trainer.save(state, identity)
    return history


def _finish(run: _Run, history: History) -> None:
    best = load_checkpoint(run.output)
    finished = replace(
        best,
        options=run.model.options,  # they play no part in training, so they may have changed
        familiarity=best.familiarity or run.model.familiarity,  # earlier releases saved neither
        lexicon=best.lexicon or run.model.lexicon,
    )
    save_checkpoint(finished, run.output / MODEL)
    history.draw_curves(run.output / CURVES)
    history.show_outcome()


def _identity(run: _Run) -> Identity:
    """Files go by their content, so they may move."""
    config, model, splits = run.config, run.model, (run.data, run.dev)
    free = {"patience", "save_every", "mixed_precision", "best_by"}
    training = config.training.model_dump(exclude=free)
    *encoder, colours = astuple(model.encoder)
    return {
        "data": _sha256([(split.captions, split.image.tolist()) for split in splits]),
        "photos": _sha256([split.digests for split in splits]),
        "encoder": list(map(str, encoder)),
        "encoder.colours": colours,
        "encoder.fine_tune": config.encoder.fine_tune or None,
        "encoder weights": model.tuning,
        "model": [model.vocabulary.level, len(model.vocabulary), *astuple(model.decoder.sizes)],
        "model.init": config.model.init and Path(config.model.init).name,
        "model.min_count": config.model.min_count,
        "model.teacher": run.teacher.digest if run.teacher else None,
        "objective": run.objective.identity,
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
    if changed := [name for name, value in begun.items() if now.get(name) != value]:
        raise InputError(
            f"{output} holds a run with different {', '.join(changed)}: "
            "choose another output folder, or delete that one"
        )


def _sha256(content: object) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()
