"""A training run from start to finish: epochs, dev checks, the log and early stopping."""

import hashlib
import json
import logging
from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import astuple, dataclass, replace
from pathlib import Path
from typing import Any

import torch
from tqdm import tqdm

from rsa_caption.errors import InputError
from rsa_caption.features.timm_encoder import EncoderSpec, TimmEncoder
from rsa_caption.io.outputs import locked
from rsa_caption.io.ownership import save
from rsa_caption.io.storage import load_description
from rsa_caption.parallel import from_main_process, is_main_process
from rsa_caption.speakers.checkpoint import Checkpoint, load_checkpoint, save_checkpoint
from rsa_caption.speakers.familiarity import Familiarity
from rsa_caption.speakers.names import RETIRED, how_to_give
from rsa_caption.training.batches import Batches
from rsa_caption.training.config import Config
from rsa_caption.training.corpus import Split, encode_split, gather_examples
from rsa_caption.training.initial import adapted_model, new_model
from rsa_caption.training.lexicon import fit_lexicon
from rsa_caption.training.objective import Objective, greedy_captions
from rsa_caption.training.teacher import Teacher
from rsa_caption.training.trainer import KIND, VERSION, Trainer

MODEL = "model.safetensors"
STATE = "state.safetensors"
LOG = "log.jsonl"
LOG_VERSION = 1
SAMPLES = 4
FLAT = "data.flat"  # in a run's identity: whether its folders are read as the first release did
RENAMED = ("char-cnn", "word-cnn", *RETIRED)  # `char` and `word` once stood for these

History = list[dict[str, Any]]  # the log's record of each epoch

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Run:
    """A model, and all that it is trained with."""

    config: Config
    model: Checkpoint
    teacher: Teacher | None
    objective: Objective
    dev: Split
    identity: dict[str, Any]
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
    spec = base.encoder if base else EncoderSpec.named(**config.encoder.model_dump())
    word_model = None
    if config.model.teacher:
        word_model = load_checkpoint(config.model.teacher)
        if config.model.teacher == "word":
            _check_shipped_model("teacher", "word", word_model, spec.name)
        _check_teacher(word_model, base.vocabulary.level if base else config.model.level, spec)
    exact = not config.training.mixed_precision
    encoder = TimmEncoder(spec, device, config.encoder.folder, exact=exact)

    output.mkdir(parents=True, exist_ok=True)
    with locked(output / STATE) if is_main_process() else nullcontext():
        data = encode_split(examples, "train", encoder, cache_dir)
        dev = encode_split(examples, "dev", encoder, cache_dir)
        torch.manual_seed(config.training.seed)
        if base:
            model = adapted_model(config, data, base)
        else:
            model = new_model(config, data, spec, word_model)
        embeddings = model.decoder.standardise(data.features)
        lexicon = fit_lexicon(model.vocabulary.words, data, embeddings)
        model = replace(model, familiarity=Familiarity.of(embeddings), lexicon=lexicon)
        log.info(
            "%d captions of %d images, %d dev captions, %d symbols",
            len(data.captions),
            len(data.paths),
            len(dev.captions),
            len(model.vocabulary),
        )
        teacher = Teacher(word_model, model.vocabulary, device) if word_model else None
        objective = Objective(config, model, base, data, dev, output, device)
        identity = _identity(config, model, data, dev) | {
            "model.teacher": teacher.digest if teacher else None,
            "objective": objective.identity,
            "photos": _photos_digest([data, dev]),
            FLAT: flat,
        }
        if begun and Path(config.model.init or "").stem in RENAMED:
            # The run may have begun on this model when it had another name.
            identity["model.init"] = begun.get("model.init")
        _fit(_Run(config, model, teacher, objective, dev, identity, output, device))
        # Decoding defaults play no part in training, so they may change once it is over.
        if is_main_process():
            best = load_checkpoint(output).decoder
            save_checkpoint(replace(model, decoder=best), output / MODEL)
    return output / MODEL


def _identity_of_begun_run(state: Path) -> dict[str, Any] | None:
    if not state.exists():
        return None
    identity = load_description(state, KIND, VERSION).get("identity")
    if not isinstance(identity, dict):
        raise InputError(f"{state} is damaged: it does not say which run it belongs to")
    return identity


def _check_shipped_model(setting: str, level: str, model: Checkpoint, encoder: str) -> None:
    """`char` and `word` once stood for models of other encoders. Say which one a run needs."""
    advice = {
        "resnet50.a1_in1k": f"set it to {level}-cnn",
        "facebook/dinov2-small": how_to_give(f"{level}-dino"),
    }
    if model.encoder.name != encoder and encoder in advice:
        raise InputError(f"model.{setting} is not for the encoder {encoder}: {advice[encoder]}")


def _check_teacher(teacher: Checkpoint, level: str, spec: EncoderSpec) -> None:
    if level != "char" or teacher.vocabulary.level != "word" or teacher.encoder != spec:
        raise InputError("model.teacher must be a word model, for a char model of the same encoder")


def _fit(run: _Run) -> None:
    settings = run.config.training
    state = run.output / STATE
    batches = Batches(run.objective.data, run.model.vocabulary)
    dev_batches = Batches(run.dev, run.model.vocabulary)
    steps_per_epoch = len(batches.plan(settings.batch_size, seed=0))
    symbols = int(batches.lengths.sum())
    total_steps = steps_per_epoch * settings.epochs
    trainer = Trainer(
        run.model.decoder,
        settings,
        total_steps,
        run.device,
        run.teacher,
        run.objective.self_critical,
    )
    if from_main_process(state.exists()):
        trainer.resume(state, run.identity)
        log.info("resuming at step %d of %d", trainer.progress.step, total_steps)
    trainer.save(state, run.identity)
    progress = trainer.progress
    history = progress.history
    best_by = run.config.best_by

    while len(history) < settings.epochs and _since_best(history, best_by) < settings.patience:
        epoch = len(history) + 1
        steps_done = progress.step - len(history) * steps_per_epoch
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
            if progress.step % settings.save_every == 0:
                trainer.save(state, run.identity)
        record = {
            "version": LOG_VERSION,
            "epoch": epoch,
            "train_loss": progress.nll / symbols,
            "dev_loss": trainer.evaluate(dev_batches),
            **from_main_process(run.objective.dev_scores()),
            "samples": _samples(run),
        }
        history.append(record)
        progress.nll = 0.0
        # The state goes last: a kill in between only repeats this epoch's end.
        if is_main_process():
            if _since_best(history, best_by) == 0:
                save_checkpoint(run.model, run.output / MODEL)
            _write_log(history, run.output / LOG)
        trainer.save(state, run.identity)


def _since_best(history: History, best_by: str) -> int:
    """Epochs since the best dev score."""
    sign = -1 if best_by == "loss" else 1
    scores = [sign * record[f"dev_{best_by}"] for record in history]
    return len(scores) - 1 - scores.index(max(scores)) if scores else 0


def _samples(run: _Run) -> dict[str, str]:
    """Greedy captions of a few dev images, by file name."""
    images = torch.linspace(0, len(run.dev.paths) - 1, SAMPLES).long().unique().tolist()
    captions = greedy_captions(run.model, run.dev.features[images].to(run.device))
    names = [run.dev.paths[image].name for image in images]
    return dict(zip(names, captions, strict=True))


def _write_log(history: History, path: Path) -> None:
    lines = "".join(json.dumps(record) + "\n" for record in history)
    save(path, lines.encode(), "training log")
    last = history[-1]
    log.info("epoch %(epoch)d: train %(train_loss).3f, dev %(dev_loss).3f nats a symbol", last)
    for score in ("cider", "retrieval", "reward"):
        if f"dev_{score}" in last:
            log.info("  dev %s %.3f", score, last[f"dev_{score}"])
    for name, caption in last["samples"].items():
        log.info("  %s: %s", name, caption)


def _photos_digest(splits: Iterable[Split]) -> str:
    """Of the files' content, wherever they lie."""
    digests = [split.digests for split in splits]
    return hashlib.sha256(json.dumps(digests).encode()).hexdigest()


def _identity(config: Config, model: Checkpoint, *splits: Split) -> dict[str, Any]:
    """What must stay the same for a run to be resumed. Paths may move."""
    content = [(split.captions, split.image.tolist()) for split in splits]
    training = config.training.model_dump(
        exclude={"patience", "save_every", "mixed_precision", "best_by"}
    )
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
