"""An evaluation's results, and their JSON form."""

import json
import os
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import TypeAdapter, ValidationError

from rsa_caption.errors import InputError, check_choice, check_version
from rsa_caption.evaluation.statistics import Estimate
from rsa_caption.io.files import parse_json, read_text
from rsa_caption.io.ownership import save

if TYPE_CHECKING:
    from matplotlib.figure import Figure

VERSION = 1
FILES = JSON, MARKDOWN, LATEX, PLOT = "results.json", "results.md", "results.tex", "results.png"
HUMAN = "human"
HEADINGS = {  # by metric, in the order of the full table
    "true_and_found": "true and found %",
    "true": "true %",
    "found": "found %",
    "accuracy": "accuracy %",
    "mrr": "MRR",
    "chair": "CHAIR %",
    "invented": "invented text %",
    "attribute_named": "attribute named %",
    "attribute_picked": "attribute picked %",
    "review": "in review %",
    "false_in_review": "false in review %",
    "bleu4": "BLEU-4",
    "cider": "CIDEr-D",
    "length": "words",
    "distinct_words": "distinct words",
    "non_words": "non-word %",
    "unsupported": "unsupported %",
}
# What finding the photo may cost: truth, or else the best stand-in that the data allows.
COSTS = ("true", "attribute_named", "chair", "cider", "invented", "length")


@dataclass(frozen=True)
class SystemResult:
    """One system's results.

    Attributes:
        model: The speaker, the file of given captions, or "human".
        method: The decoding method.
        settings: The options that were changed from the model's defaults.
        signature: Everything that the scores depend on.
        scores: By metric, for those of `HEADINGS` that the data allows. A listener's metrics end
            in its name, as in "accuracy/siglip". Each has `value`, `low` and `high`.
        changes: Paired differences from the baseline, which also have `p`.
        captions: One for each of the report's `targets`.
        in_review: For each caption, whether its `review` held a reason. Empty for other tools'.
        chances: For each caption, its stated chance of being true. Empty where none is stated.
        verdicts: For each caption, its label, or None if it does not count. Empty without labels.
        defaults: The model's own options that set this row apart from the literal method, such as
            `lexicon_weight`, where they differ from `Options()` and are not among the `settings`.
    """

    model: str
    method: str
    settings: dict[str, Any]
    signature: str
    scores: dict[str, Estimate]
    changes: dict[str, Estimate]
    captions: list[str] = field(repr=False)
    in_review: list[bool] = field(default_factory=list, repr=False)
    chances: list[float] = field(default_factory=list, repr=False)
    verdicts: list[bool | None] = field(default_factory=list, repr=False)
    defaults: dict[str, Any] = field(default_factory=dict)

    def label(self, without: Collection[str] = ()) -> str:
        """The method and the settings. `without` names settings to leave out."""
        shown = {name: value for name, value in self.settings.items() if name not in without}
        return " ".join([self.method, *spelt(shown)])


@dataclass(frozen=True)
class Report:
    """What `evaluate` gives: a row for each system, on one test set.

    Attributes:
        signature: What all of the rows' scores depend on.
        listeners: The judges' names.
        targets: The image that each of a row's captions describes.
        rows: One for each system.
        baseline: The method that the rows' `changes` are measured from.
    """

    signature: str
    listeners: list[str]
    targets: list[str]
    rows: list[SystemResult]
    baseline: str = "literal"

    def __repr__(self) -> str:
        return f"<Report of {len(self.rows)} rows, with {len(self.targets):,} captions in each>"

    def _repr_html_(self) -> str:
        from rsa_caption.evaluation.tables import html

        return html(self)

    @property
    def metrics(self) -> set[str]:
        """Those that any row has."""
        return {metric for row in self.rows for metric in row.scores}

    @property
    def cost(self) -> str:
        """The metric that the short table and the plot set against finding the photo."""
        return next(metric for metric in COSTS if metric in self.metrics)

    @property
    def shared_settings(self) -> dict[str, Any]:
        """The settings of every row that has a baseline, if the rows can be told apart without."""
        first, *others = [row.settings for row in self.rows if row.changes] or [{}]
        shared = {
            name: value
            for name, value in first.items()
            if all((name, value) in other.items() for other in others)
        }
        labels = {(row.model, row.label(without=shared)) for row in self.rows}
        return shared if len(labels) == len(self.rows) else {}

    @property
    def shared_model(self) -> str | None:
        """The model, if there are several rows and it wrote all of them but the human one."""
        models = [row.model for row in self.rows if row.model != HUMAN]
        return models[0] if len(models) > 1 and len(set(models)) == 1 else None

    def name_of(self, row: SystemResult, without: Collection[str] = ()) -> str:
        """What tells a row from the others. `without` names more settings to leave out."""
        label = row.label(without=[*self.shared_settings, *without])
        return label if row.model == self.shared_model else f"{row.model} {label}"

    def to_markdown(self, all_scores: bool = False) -> str:
        """The main scores, or else all of them, with each row's signature."""
        from rsa_caption.evaluation.tables import markdown  # which imports this module

        return markdown(self, all_scores)

    def to_latex(self, all_scores: bool = False) -> str:
        """The main scores, or all, for the booktabs package. The signatures are comments."""
        from rsa_caption.evaluation.tables import latex

        return latex(self, all_scores)

    def plot(self, path: str | os.PathLike[str] | None = None) -> "Figure":
        """Draw true against found, with 95% intervals. Without labels, `cost` stands in for true.

        The matplotlib figure is returned, and also saved if `path` names a .png, .pdf or .svg.
        """
        from rsa_caption.evaluation.plot import as_file, draw  # matplotlib is slow to import

        if not self.listeners:
            raise InputError("a plot needs a listener")
        if path is None:
            return draw(self)
        file_type = Path(path).suffix[1:].lower()
        check_choice("a plot's file type", file_type, ("png", "pdf", "svg"))
        figure = draw(self)
        save(Path(path), as_file(figure, file_type), "evaluation")
        return figure

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write every score to results.json, results.md and results.tex, and plot results.png.

        A file of one of these names that is not as we wrote it is kept as NAME.old.
        """
        rows = [
            vars(row) | {"scores": _named(row.scores), "changes": _named(row.changes)}
            for row in self.rows
        ]
        stored = json.dumps({"version": VERSION, **vars(self), "rows": rows}, indent=1, default=str)
        texts = {JSON: stored, MARKDOWN: self.to_markdown(True), LATEX: self.to_latex(True)}
        for name, text in texts.items():
            save(Path(folder, name), text.encode(errors="replace"), "evaluation")
        if self.listeners:
            self.plot(Path(folder, PLOT))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Report":
        """Read a results.json, or the folder that holds one."""
        path = Path(path, JSON) if Path(path).is_dir() else Path(path)
        data = parse_json(read_text(path), str(path))
        check_version(str(path), data.get("version") if isinstance(data, dict) else None, VERSION)
        try:
            return TypeAdapter(cls).validate_python(data)
        except ValidationError:
            raise InputError(f"{path} does not hold an evaluation's results") from None


def spelt(settings: dict[str, Any]) -> list[str]:
    """Each setting as NAME=VALUE."""
    return [
        f"{name}={value:g}" if isinstance(value, float) else f"{name}={value}"
        for name, value in settings.items()
    ]


def _named(estimates: dict[str, Estimate]) -> dict[str, dict[str, float]]:
    return {
        metric: {key: value for key, value in estimate._asdict().items() if value is not None}
        for metric, estimate in estimates.items()
    }
