"""A run's epochs: which is the best, when to stop, the log and the curves."""

import io
import json
import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rsa_caption.io.ownership import save
from rsa_caption.training.config import Config

LOG_VERSION = 1
CAPTION_SCORES = {"cider": "CIDEr-D", "retrieval": "retrieval", "reward": "reward"}

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class History:
    """The log's record of each finished epoch, and the config that judges them."""

    records: list[dict[str, Any]]
    config: Config

    @property
    def best_epoch(self) -> int:
        """The first epoch with the best dev score, counted from 1. Before any has ended, 0."""
        best_by = self.config.best_by
        scores = [record[f"dev_{best_by}"] for record in self.records]
        best = min if best_by == "loss" else max
        return scores.index(best(scores)) + 1 if scores else 0

    def reasons_to_stop(self) -> dict[str, str]:
        """Why the run is over, by the setting that ends it. Empty while it goes on."""
        settings = self.config.training
        reasons = {}
        if len(self.records) >= settings.epochs:
            reasons["training.epochs"] = "it was the last"
        if (waited := len(self.records) - self.best_epoch) >= settings.patience:
            reasons["training.patience"] = f"{waited} epoch(s) brought no better dev score"
        return reasons

    def add(self, **record: Any) -> None:
        """Note an epoch that has ended, and show its scores."""
        record = {"version": LOG_VERSION, "epoch": len(self.records) + 1, **record}
        self.records.append(record)
        losses = record["train_loss"], record["dev_loss"]
        log.info("epoch %d: train %.3f, dev %.3f nats a symbol", len(self.records), *losses)
        for score in self._caption_scores():
            log.info("  dev %s %.3f", score, record[f"dev_{score}"])
        for name, caption in record["samples"].items():
            log.info("  %s: %s", name, caption)

    def show_outcome(self) -> None:
        """Say why the run stopped, and which epoch it kept."""
        reasons = self.reasons_to_stop()
        why, settings = ", and ".join(reasons.values()), " and ".join(reasons)
        log.info("stopped after epoch %d: %s. To go on, raise %s", len(self.records), why, settings)
        best_by = self.config.best_by
        score = self.records[self.best_epoch - 1][f"dev_{best_by}"]
        log.info("kept epoch %d, which has the best dev %s: %.3f", self.best_epoch, best_by, score)

    def write_log(self, path: Path) -> None:
        """Write the records as JSON Lines."""
        lines = "".join(json.dumps(record) + "\n" for record in self.records)
        save(path, lines.encode(), "training log")

    def draw_curves(self, path: Path) -> None:
        """Write a PNG with a panel for the losses, and one for the captions' scores if any."""
        from matplotlib.figure import Figure  # slow to import

        panels = {"loss (nats a symbol)": {"train_loss": "train", "dev_loss": "dev"}}
        if scores := self._caption_scores():
            panels["dev score"] = {f"dev_{score}": CAPTION_SCORES[score] for score in scores}
        figure = Figure(figsize=(4.5 * len(panels), 3.2), layout="constrained")
        epochs = [record["epoch"] for record in self.records]
        for number, (quantity, curves) in enumerate(panels.items(), start=1):
            axes = figure.add_subplot(1, len(panels), number, xlabel="epoch", ylabel=quantity)
            for (key, label), style in zip(curves.items(), ["o--", "s-", "^:"], strict=False):
                values = [record[key] for record in self.records]
                axes.plot(epochs, values, style, markersize=3.5, label=label)
            kept = f"kept: epoch {self.best_epoch}"
            axes.axvline(self.best_epoch, color="grey", linewidth=0.8, label=kept, zorder=0)
            axes.locator_params(axis="x", integer=True, min_n_ticks=1)
            axes.spines[["top", "right"]].set_visible(False)
            axes.legend(edgecolor="none")
        png = io.BytesIO()
        figure.savefig(png, format="png", dpi=300)
        save(path, png.getvalue(), "training curves")

    def _caption_scores(self) -> list[str]:
        return [score for score in CAPTION_SCORES if f"dev_{score}" in self.records[-1]]
