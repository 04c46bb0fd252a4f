"""An evaluation's results, and their JSON form."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from rsa_caption.errors import InputError, check_version
from rsa_caption.evaluation import tables
from rsa_caption.evaluation.statistics import Estimate
from rsa_caption.files import parse_json, read_text, write_atomically

VERSION = 1
FILES = ("results.json", "results.md", "results.tex", "results.png")


@dataclass(frozen=True)
class Row:
    """One system's results.

    Attributes:
        model: The speaker, the file of given captions, or "human".
        method: The decoding method.
        settings: The options that were changed from the model's defaults.
        signature: Everything that the scores depend on.
        scores: By metric: "accuracy/LISTENER", "mrr/LISTENER", "bleu4", "cider", "length",
            "distinct_words", "non_words" and "unsupported". Each has `value`, `low` and `high`.
        changes: Paired differences from the literal baseline, which also have `p`.
        captions: One for each of the report's `targets`.
    """

    model: str
    method: str
    settings: dict[str, Any]
    signature: str
    scores: dict[str, Estimate]
    changes: dict[str, Estimate]
    captions: list[str]


@dataclass(frozen=True)
class Report:
    """What `evaluate` gives: a row for each system, on one test set."""

    signature: str
    listeners: list[str]
    targets: list[str]
    rows: list[Row]

    def to_markdown(self) -> str:
        """A table, with each row's signature below it."""
        return tables.markdown(self)

    def to_latex(self) -> str:
        """A `tabular` for the booktabs package, with the signatures as comments."""
        return tables.latex(self)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write results.json, results.md, results.tex and, given a listener, results.png."""
        rows = [
            vars(row) | {part: _named(getattr(row, part)) for part in ("scores", "changes")}
            for row in self.rows
        ]
        text = json.dumps({"version": VERSION, **vars(self), "rows": rows}, indent=1, default=str)
        contents = [
            part.encode(errors="replace") for part in (text, self.to_markdown(), self.to_latex())
        ]
        if self.listeners:
            from rsa_caption.evaluation.plot import plot_tradeoff  # matplotlib is slow to import

            contents.append(plot_tradeoff(self))
        for name, content in zip(FILES, contents, strict=False):
            write_atomically(Path(folder, name), content)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Report":
        """Read a results.json, or the folder that holds one."""
        path = Path(path, "results.json") if Path(path).is_dir() else Path(path)
        data = parse_json(read_text(path), str(path))
        check_version(str(path), data.get("version") if isinstance(data, dict) else None, VERSION)
        try:
            return TypeAdapter(cls).validate_python(data)
        except ValidationError:
            raise InputError(f"{path} does not hold an evaluation's results") from None


def _named(estimates: dict[str, Estimate]) -> dict[str, dict[str, float]]:
    return {
        metric: {key: value for key, value in estimate._asdict().items() if value is not None}
        for metric, estimate in estimates.items()
    }
