"""The optimiser's steps, and the state that lets a killed run go on exactly where it stopped."""

import math
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from rsa_caption.devices import mixed_precision
from rsa_caption.errors import InputError
from rsa_caption.io.storage import load_tensors, save_tensors
from rsa_caption.parallel import add_up, from_main_process, is_main_process, world
from rsa_caption.speakers.checkpoint import Checkpoint, summed_nll
from rsa_caption.training.batches import Batch, Batches
from rsa_caption.training.config import TrainingConfig
from rsa_caption.training.corpus import Split
from rsa_caption.training.fine_tuning import TunedSplit
from rsa_caption.training.self_critical import SelfCritical
from rsa_caption.training.teacher import Teacher

KIND = "training state"
VERSION = 1
WARM_UP = 0.02  # the share of the run in which the learning rate rises
COOL_DOWN = 0.6  # and in which it falls
ENCODER_RATE = 0.02  # the share of the learning rate that pretrained weights get


class Trainer:
    """AdamW with a learning rate that rises, holds, and falls to zero at `total_steps`."""

    def __init__(
        self,
        model: Checkpoint,
        config: TrainingConfig,
        total_steps: int,
        device: torch.device,
        teacher: Teacher | None = None,
        self_critical: SelfCritical | None = None,
        tuned: TunedSplit | None = None,
    ) -> None:
        self.model = model
        self.config = config
        self.teacher = teacher
        self.self_critical = self_critical
        self.tuned = tuned
        self.total_steps = total_steps
        self.device = device
        self.steps = 0
        self.epoch_nll = 0.0  # summed over the current epoch
        self.records: list[dict[str, Any]] = []  # the log's, of each finished epoch

        decoder = model.decoder.to(device)
        encoder = tuned.stages.network if tuned else nn.Module()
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

    def step(self, batch: Batch, symbols_per_batch: float) -> None:
        """Learn from one batch, of which each process takes a share.

        The fixed divisor weighs short and long captions' symbols alike.
        """
        config = self.config
        torch.manual_seed((config.seed * 1_000_003 + self.steps) % 2**32)  # for dropout
        for group in self._optimiser.param_groups:
            group["lr"] = config.learning_rate * self._schedule() * group.get("share", 1)
        rank, ranks = world()
        size = len(batch.captions)
        # A process with no caption of its own repeats the last, so that it has gradients to sum
        # with the others', and gives it no weight.
        own = slice(min(rank, size - 1), None, ranks)
        weight = 1.0 if rank < size else 0.0
        batch = Batch._make(field[own] for field in batch)

        def drop(rate: float, values: Tensor) -> Tensor:
            """Masks are drawn for the whole batch, so that sharing it out changes nothing."""
            if not rate:
                return values
            kept = torch.rand(size, *values.shape[1:], device=self.device)[own] >= rate
            return values * kept / (1 - rate)

        with torch.autocast(self.device.type, self._dtype, enabled=self._dtype is not None):
            features = self.tuned.features(batch.images) if self.tuned else batch.features
            dropouts = partial(drop, config.feature_dropout), partial(drop, config.dropout)
            logits = self.model.logits(features, batch.symbols, *dropouts)
            loss = nll = summed_nll(logits, batch.symbols)
            if self.teacher:  # it reads the features that it was trained on, never tuned ones
                targets = self.teacher.targets(batch.features, batch.captions, batch.symbols[:, 1:])
                loss = cross_entropy(logits.flatten(0, 1), targets.flatten(0, 1), reduction="sum")
        if critic := self.self_critical:
            loss = critic.likelihood_weight * loss + critic.loss(features, batch.images)
        self._optimiser.zero_grad()
        self._scaler.scale(loss * weight / symbols_per_batch).backward()
        nll = nll.detach() * weight
        add_up([nll, *(p.grad for p in self._parameters if p.grad is not None)])
        self._scaler.unscale_(self._optimiser)
        torch.nn.utils.clip_grad_norm_(self._parameters, 1.0)
        self._scaler.step(self._optimiser)
        self._scaler.update()
        self.steps += 1
        self.epoch_nll += nll.item()
        if not math.isfinite(self.epoch_nll):
            raise InputError("training diverged: lower training.learning_rate")

    @torch.no_grad()
    def evaluate(self, split: Split) -> float:
        """The mean NLL of a symbol in nats, the end symbol included."""
        batches = Batches(split, self.model.vocabulary)
        total = 0.0
        for indices in batches.plan(self.config.batch_size, seed=0):
            batch = batches.take(indices, self.device)
            mean = self.model.loss(batch.features, batch.captions).item()
            total += mean * int(batches.lengths[indices].sum())
        return from_main_process(total / int(batches.lengths.sum()))

    def save(self, path: Path, identity: dict[str, Any]) -> None:
        """Store everything that the next step depends on, and which run it belongs to."""
        parts = {prefix: network.state_dict() for prefix, network in self._networks.items()}
        for index, moments in self._optimiser.state_dict()["state"].items():
            parts[f"optimiser/{index}"] = moments
        tensors = {f"{at}/{name}": t for at, part in parts.items() for name, t in part.items()}
        description = {
            "identity": identity,
            "progress": {"step": self.steps, "surprise": self.epoch_nll, "history": self.records},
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
        self.epoch_nll = progress["surprise"]
        self.records = progress["history"]

    def _schedule(self) -> float:
        rising = (self.steps + 1) / (WARM_UP * self.total_steps)
        falling = (self.total_steps - self.steps) / (COOL_DOWN * self.total_steps)
        return min(rising, 1.0, falling)
