"""A training run from start to finish: epochs, dev checks, the log and early stopping."""

import hashlib
import json
import logging
from dataclasses import astuple, replace
from pathlib import Path
from typing import Any

import torch
from tqdm import tqdm

from rsa_caption.decoding.decode import decode
from rsa_caption.errors import InputError
from rsa_caption.features.timm_encoder import EncoderSpec, TimmEncoder
from rsa_caption.io.files import write_atomically
from rsa_caption.options import Options
from rsa_caption.parallel import from_main_process, is_main_process
from rsa_caption.speakers.checkpoint import Checkpoint, load_checkpoint, save_checkpoint
from rsa_caption.speakers.lstm_speaker import LSTMSpeaker
from rsa_caption.training.batches import Batches
from rsa_caption.training.config import Config
from rsa_caption.training.corpus import Split, encode_split, gather_examples
from rsa_caption.training.initial import adapted_model, new_model
from rsa_caption.training.teacher import Teacher
from rsa_caption.training.trainer import Trainer

MODEL, STATE, LOG = "model.safetensors", "state.safetensors", "log.jsonl"
LOG_VERSION = 1
SAMPLES = 4

log = logging.getLogger(__name__)


def train(config: Config, output: Path, device: torch.device, cache_dir: Path | None) -> Path:
    """Train, or go on training, in the folder `output`. Returns the best checkpoint's path."""
    if (output / MODEL).exists() and not (output / STATE).exists():
        raise InputError(f"{output / MODEL} exists, with no run to resume: choose another output")
    examples = gather_examples(config.data, config.training.dev_share)
    base, teacher = (
        None if name is None else load_checkpoint(name)
        for name in (config.model.init, config.model.teacher)
    )
    given = config.encoder
    spec = base.encoder if base else EncoderSpec.named(**given.model_dump())
    level = base.vocabulary.level if base else config.model.level
    if teacher and (level, teacher.vocabulary.level, teacher.encoder) != ("char", "word", spec):
        raise InputError("model.teacher must be a word model, for a char model of the same encoder")
    encoder = TimmEncoder(spec, device, given.folder, exact=not config.training.mixed_precision)
    output.mkdir(parents=True, exist_ok=True)
    data, dev = (encode_split(examples, name, encoder, cache_dir) for name in ("train", "dev"))
    torch.manual_seed(config.training.seed)
    model = adapted_model(config, data, base) if base else new_model(config, data, spec, teacher)
    log.info(
        "%d captions of %d images, %d dev captions, %d symbols",
        *(len(data.captions), len(data.paths), len(dev.captions), len(model.vocabulary)),
    )
    lessons = Teacher(teacher, model.vocabulary, device) if teacher else None
    _fit(model, lessons, data, dev, config, output, device)
    # Decoding defaults play no part in training, so they may change once it is over.
    if is_main_process():
        save_checkpoint(replace(load_checkpoint(output), options=model.options), output / MODEL)
    return output / MODEL


def _fit(
    model: Checkpoint,
    teacher: Teacher | None,
    data: Split,
    dev: Split,
    config: Config,
    output: Path,
    device: torch.device,
) -> None:
    settings = config.training
    batches, dev_batches = (Batches(split, model.vocabulary) for split in (data, dev))
    per_epoch = len(batches.plan(settings.batch_size, seed=0))
    symbols = int(batches.lengths.sum())
    trainer = Trainer(model.decoder, settings, per_epoch * settings.epochs, device, teacher)
    identity = _identity(config, model, data, dev) | {"model.teacher": teacher and teacher.digest}
    if from_main_process((output / STATE).exists()):
        trainer.resume(output / STATE, identity)
        log.info("resuming at step %d of %d", trainer.progress.step, trainer.total_steps)
    trainer.save(output / STATE, identity)
    progress, history = trainer.progress, trainer.progress.history
    hidden = None if is_main_process() else True

    while len(history) < settings.epochs and _since_best(history) < settings.patience:
        epoch, done = len(history) + 1, progress.step - len(history) * per_epoch
        plan = batches.plan(settings.batch_size, seed=settings.seed * 1_009 + epoch)
        bar = tqdm(plan[done:], f"epoch {epoch}", per_epoch, False, initial=done, disable=hidden)
        for rows in bar:
            trainer.step(batches.take(rows, device), symbols / per_epoch)
            if progress.step % settings.save_every == 0:
                trainer.save(output / STATE, identity)
        record = {
            "version": LOG_VERSION,
            "epoch": epoch,
            "train_loss": progress.nll / symbols,
            "dev_loss": trainer.evaluate(dev_batches),
            "samples": _samples(model, dev, device),
        }
        history.append(record)
        progress.nll = 0.0
        # The state goes last: a kill in between only repeats this epoch's end.
        if is_main_process():
            if _since_best(history) == 0:
                save_checkpoint(model, output / MODEL)
            _write_log(history, output / LOG)
        trainer.save(output / STATE, identity)


def _since_best(history: list[dict[str, Any]]) -> int:
    """Epochs since the lowest dev loss."""
    losses = [record["dev_loss"] for record in history]
    return len(losses) - 1 - losses.index(min(losses)) if losses else 0


def _samples(model: Checkpoint, dev: Split, device: torch.device) -> dict[str, str]:
    rows = torch.linspace(0, len(dev.paths) - 1, SAMPLES).long().unique().tolist()
    greedy = Options(method="literal", beam=1, max_length=model.options.max_length)
    found = decode(LSTMSpeaker(model, device), dev.features[rows].to(device), options=greedy)
    return {dev.paths[row].name: best.text for row, (best,) in zip(rows, found, strict=True)}


def _write_log(history: list[dict[str, Any]], path: Path) -> None:
    write_atomically(path, "".join(json.dumps(record) + "\n" for record in history).encode())
    last = history[-1]
    log.info("epoch %(epoch)d: train %(train_loss).3f, dev %(dev_loss).3f nats a symbol", last)
    for name, caption in last["samples"].items():
        log.info("  %s: %s", name, caption)


def _identity(config: Config, model: Checkpoint, *splits: Split) -> dict[str, Any]:
    """What must stay the same for a run to be resumed. Paths may move."""
    content = [(split.captions, split.image.tolist()) for split in splits]
    training = config.training.model_dump(exclude={"patience", "save_every", "mixed_precision"})
    *encoder, colours = astuple(model.encoder)
    return {
        "data": hashlib.sha256(json.dumps(content).encode()).hexdigest(),
        "encoder": list(map(str, encoder)),
        "encoder.colours": colours,
        "model": [model.vocabulary.level, len(model.vocabulary), *astuple(model.decoder.sizes)],
        "model.init": config.model.init and Path(config.model.init).name,
        "model.min_count": config.model.min_count,
        **{f"training.{name}": value for name, value in training.items()},
    }
