"""The optimiser's steps, and the state that lets a killed run go on exactly where it stopped."""

import logging
import math
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import pad_sequence

from rsa_caption.devices import mixed_precision, send
from rsa_caption.errors import InputError
from rsa_caption.io.storage import load_tensors, save_tensors
from rsa_caption.parallel import add_up, from_main_process, is_main_process, world
from rsa_caption.progress import showing_progress
from rsa_caption.speakers.checkpoint import Checkpoint, spelt, summed_nll
from rsa_caption.training.config import TrainingConfig
from rsa_caption.training.corpus import Split
from rsa_caption.training.fine_tuning import FineTuning
from rsa_caption.training.self_critical import SelfCritical
from rsa_caption.training.teacher import Teacher

KIND = "training state"
VERSION = 1
BATCHES_IN_POOL = 50  # sorting within pools, not overall, gives each epoch new batches
WARM_UP = 0.02  # the share of the run in which the learning rate rises
COOL_DOWN = 0.6  # and in which it falls
ENCODER_RATE = 0.02  # the share of the learning rate that pretrained weights get

log = logging.getLogger(__name__)


class Trainer:
    """AdamW with a learning rate that rises, holds, and falls to zero at the last step."""

    def __init__(
        self,
        model: Checkpoint,
        config: TrainingConfig,
        data: Split,
        device: torch.device,
        teacher: Teacher | None = None,
        self_critical: SelfCritical | None = None,
        tuning: FineTuning | None = None,
    ) -> None:
        self.model = model
        self.config = config
        self.teacher = teacher
        self._self_critical = self_critical
        self._tuning = tuning
        self._device = device
        self.steps = 0
        self.records: list[dict[str, Any]] = []  # the log's, of each finished epoch
        self._epoch_nll = 0.0  # summed over the current epoch
        self._data = data
        self._symbols = [spelt(caption, model.vocabulary) for caption in data.captions]
        self._lengths = torch.tensor([len(ids) - 1 for ids in self._symbols])  # less the start
        self._steps_in_epoch = math.ceil(len(data.captions) / config.batch_size)
        self._total_steps = self._steps_in_epoch * config.epochs

        decoder = model.decoder.to(device)
        encoder = tuning.stages.network if tuning else nn.Module()
        self._networks = {"weights": decoder, "encoder": encoder}  # by their prefix in the state
        self._parameters = [*decoder.parameters(), *encoder.parameters()]
        groups: list[dict[str, Any]] = [
            {"params": [p for p in decoder.parameters() if p.ndim > 1]},
            {"params": [p for p in decoder.parameters() if p.ndim == 1], "weight_decay": 0.0},
            {"params": list(encoder.parameters()), "weight_decay": 0.0, "share": ENCODER_RATE},
        ]
        self._optimiser = torch.optim.AdamW(
            groups, betas=(0.9, 0.98), weight_decay=config.weight_decay, fused=True
        )
        self._dtype = mixed_precision(device) if config.mixed_precision else None
        self._scaler = torch.amp.GradScaler(device.type, enabled=self._dtype == torch.float16)

    def finish_epoch(self, save: Callable[[], None]) -> float:
        """Take the steps that this epoch still lacks. Returns its mean NLL of a symbol."""
        epoch = len(self.records) + 1
        left = self._batches(epoch)[self.steps - (epoch - 1) * self._steps_in_epoch :]
        with showing_progress(f"epoch {epoch}", sum(map(len, left)), is_main_process()) as bar:
            for captions in left:
                self.step(captions)
                bar.update(len(captions))
                if self.steps % self.config.save_every == 0:
                    save()
        nll, self._epoch_nll = self._epoch_nll, 0.0
        return nll / int(self._lengths.sum())

    def step(self, captions: list[int]) -> None:
        """Learn from one batch of the data's captions, of which each process takes a share."""
        config, data = self.config, self._data
        for group in self._optimiser.param_groups:
            group["lr"] = config.learning_rate * self._schedule() * group.get("share", 1)
        rank, ranks = world()
        size = len(captions)
        # A process with no caption of its own repeats the last, so that it has gradients to sum
        # with the others', and gives it no weight.
        own = slice(min(rank, size - 1), None, ranks)
        weight = 1.0 if rank < size else 0.0
        symbols = pad_sequence([self._symbols[n] for n in captions], batch_first=True)
        symbols = send(symbols[own], self._device)
        images = data.image[captions[own]].tolist()
        frozen = send(data.features[images], self._device)

        def drop(rate: float, values: Tensor) -> Tensor:
            """Masks are drawn for the whole batch, so that sharing it out changes nothing."""
            if not rate:
                return values
            kept = torch.rand(size, *values.shape[1:], device=self._device)[own] >= rate
            return values * kept / (1 - rate)

        with torch.autocast(self._device.type, self._dtype, enabled=self._dtype is not None):
            features = self._tuning.features(data, images) if self._tuning else frozen
            # Seed only now, since loading the encoder for the features draws random numbers.
            torch.manual_seed((config.seed * 1_000_003 + self.steps) % 2**32)
            dropouts = partial(drop, config.feature_dropout), partial(drop, config.dropout)
            logits = self.model.logits(features, symbols, *dropouts)
            loss = nll = summed_nll(logits, symbols)
            if self.teacher:  # it reads the features that it was trained on, never tuned ones
                texts = [data.captions[n] for n in captions[own]]
                targets = self.teacher.targets(frozen, texts, symbols[:, 1:])
                loss = cross_entropy(logits.flatten(0, 1), targets.flatten(0, 1), reduction="sum")
        if critic := self._self_critical:
            loss = critic.likelihood_weight * loss + critic.loss(features, images)
        self._optimiser.zero_grad()
        # A fixed divisor weighs short and long captions' symbols alike.
        symbols_per_batch = int(self._lengths.sum()) / self._steps_in_epoch
        self._scaler.scale(loss * weight / symbols_per_batch).backward()
        nll = nll.detach() * weight
        add_up([nll, *(p.grad for p in self._parameters if p.grad is not None)])
        self._scaler.unscale_(self._optimiser)
        torch.nn.utils.clip_grad_norm_(self._parameters, 1.0)
        self._scaler.step(self._optimiser)
        self._scaler.update()
        self.steps += 1
        self._epoch_nll += nll.item()
        if not math.isfinite(self._epoch_nll):
            raise InputError("training diverged: lower training.learning_rate")

    @torch.no_grad()
    def evaluate(self, split: Split) -> float:
        """The mean NLL of a symbol in nats, the end symbol included."""
        nll = predicted = 0.0
        for batch in torch.arange(len(split.captions)).split(self.config.batch_size):
            symbols = self.model.symbols([split.captions[n] for n in batch])
            logits = self.model.logits(split.features[split.image[batch]], symbols)
            nll += summed_nll(logits, symbols).item()
            predicted += int(symbols[:, 1:].count_nonzero())
        return from_main_process(nll / predicted)

    def save(self, path: Path, identity: dict[str, Any]) -> None:
        """Store everything that the next step depends on, and which run it belongs to."""
        parts = {prefix: network.state_dict() for prefix, network in self._networks.items()}
        for index, moments in self._optimiser.state_dict()["state"].items():
            parts[f"optimiser/{index}"] = moments
        tensors = {f"{at}/{name}": t for at, part in parts.items() for name, t in part.items()}
        description = {
            "identity": identity,
            "progress": {"step": self.steps, "surprise": self._epoch_nll, "history": self.records},
            "scaler": self._scaler.state_dict(),
        }
        if is_main_process():
            save_tensors(path, KIND, VERSION, tensors, description)

    def resume(self, path: Path) -> None:
        """Go on from a saved state."""
        tensors, description = load_tensors(path, KIND, VERSION)
        parts: dict[str, dict[str, Tensor]] = {}
        for key, tensor in tensors.items():
            prefix, _, name = key.rpartition("/")
            parts.setdefault(prefix, {})[name] = tensor
        for prefix, network in self._networks.items():
            network.load_state_dict(parts.pop(prefix, {}))
        moments = {int(prefix.removeprefix("optimiser/")): part for prefix, part in parts.items()}
        self._optimiser.load_state_dict({**self._optimiser.state_dict(), "state": moments})
        if description["scaler"]:
            self._scaler.load_state_dict(description["scaler"])
        progress = description["progress"]
        self.steps = progress["step"]
        self._epoch_nll = progress["surprise"]
        self.records = progress["history"]
        log.info("resuming at step %d of %d", self.steps, self._total_steps)

    def _batches(self, epoch: int) -> list[list[int]]:
        """Every caption's index once, in shuffled batches that need little padding."""
        size, lengths = self.config.batch_size, self._lengths
        generator = torch.Generator().manual_seed(self.config.seed * 1_009 + epoch)
        batches: list[list[int]] = []
        for pool in torch.randperm(len(lengths), generator=generator).split(size * BATCHES_IN_POOL):
            by_length = pool[lengths[pool].argsort(stable=True)]
            batches += [batch.tolist() for batch in by_length.split(size)]
        return [batches[index] for index in torch.randperm(len(batches), generator=generator)]

    def _schedule(self) -> float:
        rising = (self.steps + 1) / (WARM_UP * self._total_steps)
        falling = (self._total_steps - self.steps) / (COOL_DOWN * self._total_steps)
        return min(rising, 1.0, falling)
