"""The optimiser's steps, and the state that lets a killed run go on exactly where it stopped."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from rsa_caption.devices import mixed_precision
from rsa_caption.errors import InputError
from rsa_caption.io.storage import load_tensors, save_tensors
from rsa_caption.parallel import add_up, from_main_process, is_main_process, world
from rsa_caption.speakers.lstm import LSTMDecoder
from rsa_caption.speakers.vocabulary import TrainableVocabulary
from rsa_caption.training.batches import Batch, Batches
from rsa_caption.training.config import TrainingConfig
from rsa_caption.training.self_critical import SelfCritical
from rsa_caption.training.teacher import Teacher

KIND = "training state"
VERSION = 1
WARM_UP = 0.02  # the share of the run in which the learning rate rises
COOL_DOWN = 0.6  # and in which it falls


@dataclass
class Progress:
    """How far a run has come."""

    step: int = 0
    nll: float = 0.0  # summed over the current epoch
    history: list[dict[str, Any]] = field(default_factory=list)  # a record for each epoch

    def to_stored(self) -> dict[str, Any]:
        """As a training state holds it. There the NLL has the key "surprise"."""
        return {"step": self.step, "surprise": self.nll, "history": self.history}

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> Self:
        return cls(step=stored["step"], nll=stored["surprise"], history=stored["history"])


def _no_dropout(rate: float, values: Tensor) -> Tensor:
    return values


class Trainer:
    """AdamW with a learning rate that rises, holds, and falls to zero at `total_steps`."""

    def __init__(
        self,
        decoder: LSTMDecoder,
        config: TrainingConfig,
        total_steps: int,
        device: torch.device,
        teacher: Teacher | None = None,
        self_critical: SelfCritical | None = None,
    ) -> None:
        self.decoder = decoder.to(device)
        self.config = config
        self.teacher = teacher
        self.self_critical = self_critical
        self.total_steps = total_steps
        self.device = device
        self.progress = Progress()
        parameters = list(decoder.parameters())
        groups: list[dict[str, Any]] = [
            {"params": [p for p in parameters if p.ndim > 1]},
            {"params": [p for p in parameters if p.ndim == 1], "weight_decay": 0.0},
        ]
        self._optimiser = torch.optim.AdamW(
            groups, betas=(0.9, 0.98), weight_decay=self.config.weight_decay, fused=True
        )
        self._dtype = mixed_precision(device) if self.config.mixed_precision else None
        self._scaler = torch.amp.GradScaler(device.type, enabled=self._dtype == torch.float16)

    def step(self, batch: Batch, symbols_per_batch: float) -> None:
        """Learn from one batch, of which each process takes a share.

        The fixed divisor weighs short and long captions' symbols alike.
        """
        progress = self.progress
        torch.manual_seed((self.config.seed * 1_000_003 + progress.step) % 2**32)  # for dropout
        for group in self._optimiser.param_groups:
            group["lr"] = self.config.learning_rate * self._schedule(progress.step)
        self.decoder.train()
        rank, ranks = world()
        size = len(batch.captions)
        # A process with no caption of its own repeats the last, so that it has gradients to sum
        # with the others', and gives it no weight.
        own = slice(min(rank, size - 1), None, ranks)
        weight = 1.0 if rank < size else 0.0
        batch = batch.part(own)

        def drop(rate: float, values: Tensor) -> Tensor:
            """Masks are drawn for the whole batch, so that sharing it out changes nothing."""
            if not rate:
                return values
            kept = torch.rand(size, *values.shape[1:], device=self.device)[own] >= rate
            return values * kept / (1 - rate)

        with torch.autocast(self.device.type, self._dtype, enabled=self._dtype is not None):
            logits = self._logits(batch, drop)
            nll = _nll(logits, batch)
            loss = nll
            if self.teacher:
                targets = self.teacher.targets(batch.features, batch.captions, batch.symbols[:, 1:])
                loss = cross_entropy(logits, targets.flatten(0, 1), reduction="sum")
        if self.self_critical:
            loss = self.self_critical.likelihood_weight * loss + self.self_critical.loss(batch)
        self._optimiser.zero_grad()
        self._scaler.scale(loss * weight / symbols_per_batch).backward()
        nll = nll.detach() * weight
        gradients = [p.grad for p in self.decoder.parameters() if p.grad is not None]
        add_up([nll, *gradients])
        self._scaler.unscale_(self._optimiser)
        torch.nn.utils.clip_grad_norm_(self.decoder.parameters(), 1.0)
        self._scaler.step(self._optimiser)
        self._scaler.update()
        progress.step += 1
        progress.nll += nll.item()
        if not math.isfinite(progress.nll):
            raise InputError("training diverged: lower training.learning_rate")

    @torch.no_grad()
    def evaluate(self, batches: Batches) -> float:
        """The mean NLL of a symbol in nats, the end symbol included."""
        self.decoder.eval()
        plan = batches.plan(self.config.batch_size, seed=0)
        taken = (batches.take(indices, self.device) for indices in plan)
        total = sum(_nll(self._logits(batch), batch).item() for batch in taken)
        return from_main_process(float(total / batches.lengths.sum().item()))

    def save(self, path: Path, identity: dict[str, Any]) -> None:
        """Store everything that the next step depends on."""
        tensors = {f"weights/{name}": t for name, t in self.decoder.state_dict().items()}
        for index, moments in self._optimiser.state_dict()["state"].items():
            tensors |= {f"optimiser/{index}/{name}": t for name, t in moments.items()}
        description = {
            "identity": identity,
            "progress": self.progress.to_stored(),
            "scaler": self._scaler.state_dict(),
        }
        if is_main_process():
            save_tensors(path, KIND, VERSION, tensors, description)

    def resume(self, path: Path, identity: dict[str, Any]) -> None:
        """Go on from a saved state, if the same settings and data wrote it."""
        tensors, description = load_tensors(path, KIND, VERSION)
        stored_identity = {"objective": None} | description["identity"]  # older runs had none
        changed = [name for name, value in stored_identity.items() if identity.get(name) != value]
        if changed:
            raise InputError(
                f"{path.parent} holds a run with different {', '.join(changed)}: "
                "choose another output folder, or delete that one"
            )
        weights = {}
        moments: dict[int, dict[str, Tensor]] = {}  # by the parameter's index in the optimiser
        for key, tensor in tensors.items():
            if key.startswith("weights/"):
                weights[key.removeprefix("weights/")] = tensor
            else:
                _, index, name = key.split("/")
                moments.setdefault(int(index), {})[name] = tensor
        self.decoder.load_state_dict(weights)
        self._optimiser.load_state_dict({**self._optimiser.state_dict(), "state": moments})
        if description["scaler"]:
            self._scaler.load_state_dict(description["scaler"])
        self.progress = Progress.from_stored(description["progress"])

    def _logits(
        self, batch: Batch, drop: Callable[[float, Tensor], Tensor] = _no_dropout
    ) -> Tensor:
        summary = self.decoder.summarise(batch.features, partial(drop, self.config.feature_dropout))
        symbols = batch.symbols[:, :-1]
        logits: Tensor = self.decoder(summary, symbols, partial(drop, self.config.dropout))
        return logits.flatten(0, 1).float()

    def _schedule(self, step: int) -> float:
        rising = (step + 1) / (WARM_UP * self.total_steps)
        falling = (self.total_steps - step) / (COOL_DOWN * self.total_steps)
        return min(rising, 1.0, falling)


def _nll(logits: Tensor, batch: Batch) -> Tensor:
    """The captions' summed negative log-likelihood."""
    said = batch.symbols[:, 1:].flatten()
    return cross_entropy(logits, said, ignore_index=TrainableVocabulary.pad, reduction="sum")
